// The chosen actor's inputs, with a policy's probabilities beside them.
// Each painter gets a `now`: { human, chances, choice }, any of which may be null.

import { element, fitText, formatValue, freshPen, setText, FONT } from "./dom.js";

const TILE_HEIGHT = 52;
const POINTS = ["→", "↗", "↑", "↖", "←", "↙", "↓", "↘", "·"];
const COMPASS = [
  "right",
  "up right",
  "up",
  "up left",
  "left",
  "down left",
  "down",
  "down right",
  "none",
];
const COMPASS_CELLS = [
  [2, 1],
  [2, 0],
  [1, 0],
  [0, 0],
  [0, 1],
  [0, 2],
  [1, 2],
  [2, 2],
  [1, 1],
];
const MOST_KEYS = 5;

/** A key, lit if the human pressed it, over a bar as long as the policy's probability. */
function paintKey(pen, colors, [x, y, width, height], text, lit, chance) {
  const capHeight = chance === null ? height : height - 8;
  pen.fillStyle = lit ? colors.accent : colors.line;
  pen.beginPath();
  pen.roundRect(x, y, width, capHeight, 4);
  pen.fill();
  pen.fillStyle = lit ? colors.paper : colors.muted;
  pen.fillText(fitText(pen, text, width - 2), x + width / 2, y + capHeight / 2 + 0.5);
  if (chance === null) return;
  pen.fillStyle = colors.line;
  pen.fillRect(x, y + height - 5, width, 5);
  pen.fillStyle = colors.purple;
  pen.fillRect(x, y + height - 5, width * chance, 5);
}

function paintButton(pen, colors, { width, name }, { human, chances }) {
  paintKey(pen, colors, [0, 9, width, 34], name, Boolean(human), chances?.[1] ?? null);
}

function paintKeys(pen, colors, { width, labels }, { human, chances }) {
  const each = (width + 3) / labels.length;
  labels.forEach((label, at) => {
    const lit = human === at || human === label;
    paintKey(pen, colors, [at * each, 9, each - 3, 34], label, lit, chances?.[at] ?? null);
  });
}

function paintCompass(pen, colors, { width }, { human, chances }) {
  COMPASS_CELLS.forEach(([column, row], at) => {
    const box = (left) => [left + column * 17.5, row * 17.5, 16, 16];
    paintKey(pen, colors, box(0), POINTS[at], human === at, null);
    if (width < 100) return;
    const [x, y] = box(width - 52);
    pen.fillStyle = colors.line;
    pen.fillRect(x, y, 16, 16);
    const side = 16 * Math.sqrt(chances?.[at] ?? 0);
    pen.fillStyle = colors.purple;
    pen.fillRect(x + 8 - side / 2, y + 8 - side / 2, side, side);
  });
}

function paintDial(pen, colors, { width }, { human, chances, choice }) {
  const [x, y, radius] = [width / 2, TILE_HEIGHT / 2, TILE_HEIGHT / 2 - 1];
  const wedge = (from, to, reach, color) => {
    pen.fillStyle = color;
    pen.beginPath();
    pen.moveTo(x, y);
    pen.arc(x, y, reach, -to, -from);
    pen.fill();
  };
  const needle = (degrees, color) => {
    const angle = (degrees * Math.PI) / 180;
    Object.assign(pen, { strokeStyle: color, lineWidth: 2.5, lineCap: "round" });
    pen.beginPath();
    pen.moveTo(x, y);
    pen.lineTo(x + Math.cos(angle) * (radius - 2), y - Math.sin(angle) * (radius - 2));
    pen.stroke();
  };
  wedge(0, 2 * Math.PI, radius, colors.line);
  const likeliest = chances ? Math.max(...chances) : 0;
  chances?.forEach((chance, at) => {
    const bin = (2 * Math.PI) / chances.length;
    const reach = radius * Math.sqrt(chance / (likeliest || 1));
    wedge((at - 0.5) * bin, (at + 0.5) * bin, reach, colors.purple);
  });
  if (!chances && choice !== null) needle(choice, colors.purple);
  if (human !== null) needle(human, colors.accent);
}

/** Many classes, or a number: the human's input as text, or else the policy's likeliest three. */
function paintList(pen, colors, tile, now) {
  const { human, chances } = now;
  if (!chances) {
    paintKey(pen, colors, [0, 9, tile.width, 34], saidOf(tile, now), human !== null, null);
    return;
  }
  const ranked = [...chances.keys()].sort((a, b) => chances[b] - chances[a]).slice(0, 3);
  ranked.forEach((at, place) => {
    const [y, name] = [place * 17.5, tile.head.labels[at] ?? String(at)];
    pen.fillStyle = colors.line;
    pen.fillRect(0, y, tile.width, 16);
    Object.assign(pen, { fillStyle: colors.purple, globalAlpha: 0.45 });
    pen.fillRect(0, y, tile.width * chances[at], 16);
    Object.assign(pen, { fillStyle: colors.ink, globalAlpha: 1, textAlign: "left" });
    pen.fillText(fitText(pen, name, tile.width - 40), 4, y + 8.5);
    pen.textAlign = "right";
    pen.fillText(`${Math.round(chances[at] * 100)}%`, tile.width - 4, y + 8.5);
  });
}

function nameOf({ kind, labels }, value) {
  if (value === null) return "unknown";
  if (kind === "angle") return `${((Math.round(value) % 360) + 360) % 360}°`;
  if (kind === "button") return (labels.length ? labels : ["off", "on"])[Number(Boolean(value))];
  if (typeof value !== "number") return value;
  return (kind === "compass" && !labels.length ? COMPASS : labels)[value] ?? formatValue(value);
}

function saidOf(tile, { human, absent }) {
  return human === null && absent ? "–" : nameOf(tile, human);
}

function layOut({ kind, labels }, head) {
  if (kind === "button") return [paintButton, 64];
  if (kind === "angle") return [paintDial, 52];
  if (kind === "compass") return [paintCompass, head ? 112 : 52];
  const longest = Math.max(0, ...labels.map((label) => label.length));
  if (labels.length && labels.length <= MOST_KEYS && longest <= 12) {
    return [paintKeys, labels.length * Math.max(longest * 6 + 12, 30)];
  }
  return [paintList, kind === "number" && !(head?.size > 1) ? 90 : 220];
}

/** How to show a head for which the scene has no control. */
function controlFor({ name, kind, size, labels }) {
  if (kind === "circular" || kind === "angle") return { name, kind: "angle", labels: [] };
  if (kind === "continuous") return { name, kind: "number", labels: [] };
  return {
    name,
    kind: "choice",
    labels: labels.length ? labels : [...Array(size).keys()].map(String),
  };
}

/**
 * Whose action is shown, and its frame. In a game of turns it is always one of this turn's, from
 * the turn's start: the chosen actor's if they act in it, and otherwise that of whoever does.
 */
function actionOnShow({ scene: { turns }, actor, frame }) {
  if (!turns) return { actor, frame };
  const [first, end] = turns.rowsAt(frame);
  const all = Array.from({ length: end - first }, (_, at) => ({
    actor: turns.get("actor", first + at),
    frame: turns.get("frame", first + at),
  }));
  const own = all.filter((action) => action.actor === actor);
  const actions = own.length ? own : all;
  const latest = actions.findLast((action) => action.frame <= frame);
  return latest ?? actions[0] ?? { actor, frame: -Infinity };
}

export class InputStrip {
  constructor(viewer) {
    this.viewer = viewer;
    const { inputs, policy, actors } = viewer.scene;
    const heads = policy?.heads ?? [];
    const controls = [...(inputs?.controls ?? [])];
    for (const head of heads) {
      if (!controls.some(({ name }) => name === head.name)) controls.push(controlFor(head));
    }
    this.tiles = controls.map((control) => {
      const head = heads.find(({ name }) => name === control.name);
      // The probabilities come in the order of the policy's classes.
      const labels =
        control.kind === "choice" && head?.labels.length ? head.labels : control.labels;
      const tile = { ...control, labels, head, recordedLabels: control.labels };
      [tile.paint, tile.width] = layOut(tile, head);
      tile.canvas = element("canvas");
      tile.canvas.style.cssText = `width: ${tile.width}px; height: ${TILE_HEIGHT}px`;
      tile.said = element("div", "said");
      tile.guessed = head ? element("div", "guessed") : null;
      tile.node = element("div", "input", tile.canvas, tile.said, tile.guessed);
      tile.node.style.width = `${Math.max(tile.width, control.kind === "button" ? 0 : 100)}px`;
      return tile;
    });
    this.who = element("div", "who", actors[0] ?? "");
    const key = element("div", "input-key", this.who);
    if (policy)
      key.append(element("div", "said", "● recorded"), element("div", "guessed", "● policy"));
    if (inputs?.note)
      key.append(Object.assign(element("div", "note", inputs.note), { title: inputs.note }));
    const tiles = element("div", "input-tiles", ...this.tiles.map((tile) => tile.node));
    this.node = element("div", "inputs", key, tiles);
  }

  /** What the human did and what the policy would, with a circular head's classes as degrees. */
  read({ name, head, kind, recordedLabels }, { actor, frame }) {
    const { scene } = this.viewer;
    const own = scene.policy?.actors[actor]?.heads[name];
    const decoded = (column) => {
      const value = own?.choices.valueAt(frame, column) ?? null;
      return value !== null && head.kind === "circular" ? (value * 360) / head.size : value;
    };
    let human = scene.inputs?.tables[actor]?.valueAt(frame, name) ?? null;
    if (kind === "choice" && typeof human === "number") human = recordedLabels[human] ?? human;
    const [first, end] = own?.probabilities?.rowsAt(frame) ?? [0, 0];
    const chances = Array.from({ length: end - first }, (_, at) =>
      own.probabilities.get("value", first + at),
    );
    return {
      // An actor who is dead or has left gives no input, which is not the same as an unknown one.
      absent: !scene.inputs?.tables[actor]?.rowsAt(frame)[1],
      human: human ?? decoded("human"),
      choice: decoded("policy"),
      chances: chances.length ? chances : null,
      likelihood: own?.choices.valueAt(frame, "likelihood") ?? null,
      disagrees: own?.disagreements.rowsAt(frame)[1] > 0,
    };
  }

  draw() {
    const { colors, scene } = this.viewer;
    const action = actionOnShow(this.viewer);
    setText(this.who, scene.actors.length > 1 ? scene.actors[action.actor] : "actions");
    for (const tile of this.tiles) {
      const now = this.read(tile, action);
      const state = JSON.stringify([now, colors.paper, window.devicePixelRatio]);
      if (state === tile.drawn) continue;
      tile.drawn = state;
      const pen = freshPen(tile.canvas, tile.width, TILE_HEIGHT);
      Object.assign(pen, { textAlign: "center", textBaseline: "middle", font: `11px ${FONT}` });
      tile.paint(pen, colors, tile, now);
      const said = saidOf(tile, now);
      const repeats = tile.paint === paintList && !now.chances;
      setText(
        tile.said,
        tile.kind === "button" ? said : repeats ? tile.name : `${tile.name}: ${said}`,
      );
      tile.node.classList.toggle("rl-unknown", now.human === null);
      tile.node.classList.toggle("rl-disagrees", now.disagrees);
      tile.node.title = `${tile.name}: ${said}`;
      if (!tile.head) continue;
      const sure = now.chances ? ` ${Math.round(Math.max(...now.chances) * 100)}%` : "";
      setText(tile.guessed, now.choice === null ? "–" : nameOf(tile, now.choice) + sure);
      if (now.likelihood !== null) {
        tile.node.title += `, to which the policy gave ${Math.round(now.likelihood * 100)}%`;
      }
    }
  }
}
