// The scrubber, and the lanes and charts that share its time axis.

import {
  button,
  clamp,
  element,
  fitText,
  formatTime,
  formatValue,
  freshPen,
  icon,
  menu,
  roundStep,
  setHidden,
  setText,
  FONT,
} from "./dom.js";

const CLOCK_STEPS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600];

/** The start of the span before or after `frame`; undefined if there is none. */
export function spanStart(table, frame, way) {
  return way > 0 ? table.frames[table.groupAt(frame) + 1] : table.frames[table.groupAt(frame - 1)];
}

/** "Turn 12" is still worth showing as "12"; a few letters of a word are not. */
function shortened(pen, text, room) {
  if (room > 50) return fitText(pen, text, room);
  const versions = [text, text.match(/(?<= )\d+$/)?.[0] ?? ""];
  return versions.find((version) => pen.measureText(version).width <= room) ?? "";
}

export class Timeline {
  constructor(viewer) {
    this.viewer = viewer;
    const { scene } = viewer;
    this.whole = [scene.first, scene.last + 1];
    this.window = this.whole;
    this.rows = [];
    this.cursor = element("div", "cursor");
    this.node = element("div", "timeline");
    this.addScrubber();
    for (const lane of scene.lanes) this.addLane(lane.label, lane.color, () => lane.table);
    if (scene.policy) this.addDisagreements();
    for (const chart of scene.charts) this.addChart(chart);
    this.node.append(element("div", "cursor-track", this.cursor));
  }

  addRow(classes, gutter, row) {
    const { viewer } = this;
    const canvas = element("canvas", "strip");
    const frameAt = ({ x }) =>
      viewer.clamp(this.window[0] + clamp(x / this.width, 0, 1) * this.span());
    // The frames on show before the last two clicks. A double click takes both of its seeks back.
    let before = [];
    viewer.onGestures(canvas, {
      point: (at) => viewer.tip(at && this.tipAt(row, canvas, at.x, frameAt(at))),
      tap: (at) => {
        before = [before.at(-1), viewer.frame];
        viewer.seek(frameAt(at));
      },
      drag: (at) => viewer.seek(frameAt(at)),
      zoom: (factor, at, dx) => {
        this.zoomBy(factor, this.window[0] + (at.x / this.width) * this.span());
        this.slide(this.window[0] - (dx / this.width) * this.span(), this.span());
      },
    });
    canvas.addEventListener("dblclick", () => {
      viewer.seek(before[0] ?? viewer.frame);
      this.show(this.whole);
    });
    const node = element("div", `row ${classes}`, element("div", "gutter", ...gutter), canvas);
    this.rows.push({ ...row, node, canvas });
    this.node.append(node);
    return canvas;
  }

  tipAt(row, canvas, x, frame) {
    const { scene } = this.viewer;
    const { left, top } = canvas.getBoundingClientRect();
    const title = `${scene.unit} ${formatValue(frame)}`;
    return {
      title: scene.fps ? `${formatTime(scene, frame, 1)} · ${title}` : title,
      lines: row.describe(frame).filter(([, value]) => value !== null),
      x: left + x,
      y: top,
      above: true,
    };
  }

  jumpButtons(name, jump) {
    return [
      button("small", icon("previous"), `Previous ${name}`, () => jump(-1)),
      button("small", icon("next"), `Next ${name}`, () => jump(1)),
    ];
  }

  addScrubber() {
    const { viewer } = this;
    const { events, scene } = viewer;
    const gutter = events
      ? [element("span", "name", "events"), ...this.jumpButtons("event", (way) => events.jump(way))]
      : [];
    this.scrubber = this.addRow("scrubber", gutter, {
      paint: (pen, height) => this.paintScrubber(pen, height),
      describe: (frame) => events?.near(frame, (3 * this.span()) / this.width) ?? [],
    });
    this.scrubber.setAttribute("role", "slider");
    this.scrubber.setAttribute("aria-label", scene.unit);
    this.scrubber.setAttribute("aria-valuemin", scene.first);
    this.scrubber.setAttribute("aria-valuemax", scene.last);
  }

  addLane(label, color, tableOf, name = element("span", "name", label)) {
    const jump = (way) => {
      const frame = tableOf() ? spanStart(tableOf(), this.viewer.frame, way) : undefined;
      if (frame !== undefined) this.viewer.jump(frame);
    };
    name.title ||= label;
    this.addRow("lane", [name, ...this.jumpButtons(label, jump)], {
      paint: (pen, height) => tableOf() && this.paintLane(pen, height, tableOf(), color),
      describe: (frame) => [[label, tableOf()?.valueAt(frame, "text") ?? null]],
    });
    return jump;
  }

  addDisagreements() {
    const { viewer } = this;
    const { heads, moments, below } = viewer.scene.policy;
    const choices = [[-1, "disagree: any"], ...heads.map(({ name }, at) => [at, `on ${name}`])];
    const title = `The worst moments at which the policy gave the recorded action under ${below * 100}%`;
    const which = menu("name", title, choices, () => this.repaint());
    const tableOf = () => moments[viewer.actor]?.[Number(which.value) + 1];
    this.jumpToDisagreement = this.addLane("disagreement", "purple", tableOf, which);
  }

  addChart(chart) {
    const withUnit = (value) => (value === null ? "–" : `${formatValue(value)} ${chart.unit}`);
    const reading = element("span", "reading");
    const name = element("span", "name", chart.label);
    name.title = chart.label;
    this.addRow("chart", [name, reading], {
      actor: chart.actor,
      paint: (pen, height) => this.paintChart(pen, height, chart),
      describe: (frame) => [[chart.label, withUnit(chart.table.valueAt(frame))]],
      update: (frame) => setText(reading, withUnit(chart.table.valueAt(frame))),
    });
  }

  span() {
    return this.window[1] - this.window[0];
  }

  xOf(frame) {
    return ((frame - this.window[0]) / this.span()) * this.width;
  }

  show(range) {
    this.window = range;
    this.repaint();
  }

  /** Show `span` frames from `low`, as nearly as the episode's ends allow. */
  slide(low, span) {
    const start = clamp(low, this.whole[0], this.whole[1] - span);
    this.show([start, start + span]);
  }

  zoomBy(factor, frame) {
    const all = this.whole[1] - this.whole[0];
    const span = clamp(this.span() / factor, Math.min(20, all), all);
    this.slide(frame - ((frame - this.window[0]) * span) / this.span(), span);
  }

  repaint() {
    this.painted = false;
    this.viewer.redraw();
  }

  measure() {
    this.width = this.scrubber.clientWidth;
    this.painted = false;
  }

  draw() {
    if (!this.width) return;
    const { frame, actor } = this.viewer;
    const outside = frame + 1 <= this.window[0] || frame >= this.window[1];
    if (outside && frame !== this.drawnFrame) this.slide(frame - this.span() / 10, this.span());
    this.drawnFrame = frame;
    for (const row of this.rows) {
      setHidden(row.node, (row.actor ?? actor) !== actor);
      if (row.node.hidden) continue;
      row.update?.(frame);
      if (!this.painted) {
        const height = row.canvas.clientHeight;
        row.paint(freshPen(row.canvas, this.width, height), height);
      }
    }
    this.painted = true;
    const x = this.xOf(frame + 0.5);
    setHidden(this.cursor, x < 0 || x > this.width);
    this.cursor.style.transform = `translateX(${x}px)`;
    this.scrubber.setAttribute("aria-valuenow", frame);
  }

  /** Visit the groups of a table that reach into the window, with their left and right edges. */
  eachSpan(table, visit) {
    const last = table.groupAt(this.window[1]);
    for (let group = Math.max(table.groupAt(this.window[0]), 0); group <= last; group++) {
      const left = Math.max(this.xOf(table.frames[group]), 0);
      const right = Math.min(this.xOf(table.endOf(group)), this.width);
      if (right > left) visit(table.starts[group + 1] - 1, left, right, group);
    }
  }

  paintScrubber(pen, height) {
    const { scene, colors, events } = this.viewer;
    const [top, thickness] = [4, height - 19];
    pen.fillStyle = colors.line;
    pen.beginPath();
    pen.roundRect(0, top, this.width, thickness, 3);
    pen.fill();
    if (scene.gaps) {
      this.eachSpan(scene.gaps, (_, left, right) => {
        const width = Math.max(right - left, 1);
        pen.clearRect(left, top, width, thickness);
        pen.fillStyle = colors.orange;
        for (let x = left; x < left + width; x += 5) {
          pen.fillRect(x, top + thickness / 2 - 1, Math.min(3, left + width - x), 2);
        }
      });
    }
    // Each mark is the rarest event at its pixel, so that a goal is not buried under kills.
    const marks = new Map();
    events?.each((frame, color, count) => {
      const x = Math.floor(this.xOf(frame + 0.5));
      if (x >= 0 && x < this.width && !(marks.get(x)?.count <= count))
        marks.set(x, { color, count });
    });
    for (const [x, { color, count }] of [...marks].sort((a, b) => b[1].count - a[1].count)) {
      const inset = count > 30 ? 4 : 0;
      pen.fillStyle = colors[color] ?? color;
      pen.fillRect(x - 0.5, top + inset, inset ? 1.5 : 2.5, thickness - 2 * inset);
    }
    this.paintAxis(pen, height);
  }

  paintAxis(pen, height) {
    const { scene, colors } = this.viewer;
    const perUnit = scene.fps ?? 1;
    const least = Math.max((this.span() / perUnit) * (80 / this.width), 1);
    let step = roundStep(least);
    if (scene.fps) step = CLOCK_STEPS.find((s) => s >= least) ?? roundStep(least / 3600) * 3600;
    const origin = scene.fps ? scene.first : 0;
    Object.assign(pen, { fillStyle: colors.muted, font: `10px ${FONT}`, textAlign: "left" });
    const from = Math.ceil((this.window[0] - origin) / perUnit / step);
    for (let count = from; origin + count * step * perUnit < this.window[1]; count++) {
      const frame = origin + count * step * perUnit;
      const [x, text] = [this.xOf(frame), formatTime(scene, frame)];
      pen.fillRect(x, height - 14, 1, 4);
      if (x + pen.measureText(text).width + 3 < this.width) pen.fillText(text, x + 3, height - 3);
    }
  }

  paintLane(pen, height, table, laneColor) {
    const { colors } = this.viewer;
    const named = table.columns.has("text");
    Object.assign(pen, { fillStyle: colors.panel, textBaseline: "middle", textAlign: "left" });
    pen.fillRect(0, 1, this.width, height - 2);
    // Spans thinner than a pixel add up, so that a crowded lane shows where they are densest.
    const cover = new Float32Array(Math.ceil(this.width) + 1);
    const coverColors = [];
    this.eachSpan(table, (row, left, right, group) => {
      const color = table.get("color", row) ?? laneColor;
      if (right - left < 2) {
        cover[Math.floor(left)] += right - left;
        coverColors[Math.floor(left)] = color;
        return;
      }
      pen.fillStyle = colors[color] ?? color;
      pen.globalAlpha = !named || right - left < 6 ? 0.8 : group % 2 ? 0.4 : 0.25;
      pen.fillRect(left, 1, right - left - (named ? 1 : 0), height - 2);
      pen.globalAlpha = 1;
      if (named && right - left > 16) {
        pen.fillStyle = colors.ink;
        const text = shortened(pen, table.get("text", row) ?? "", right - left - 6);
        pen.fillText(text, left + 3, height / 2 + 0.5);
      }
    });
    coverColors.forEach((color, x) => {
      pen.fillStyle = colors[color] ?? color;
      pen.globalAlpha = clamp(0.35 + cover[x] * 0.55, 0, 0.9);
      pen.fillRect(x, 1, coverColors[x + 1] ? 1 : 1.5, height - 2);
    });
  }

  paintChart(pen, height, { table, color, limit }) {
    const { colors } = this.viewer;
    const columns = Math.ceil(this.width);
    const lows = new Float64Array(columns).fill(Infinity);
    const highs = new Float64Array(columns).fill(-Infinity);
    this.eachSpan(table, (row, left, right) => {
      const value = table.get("value", row);
      if (value === null) return;
      for (let x = Math.floor(left); x <= Math.min(right, columns - 1); x++) {
        lows[x] = Math.min(lows[x], value);
        highs[x] = Math.max(highs[x], value);
      }
    });
    pen.fillStyle = colors.panel;
    pen.fillRect(0, 2, this.width, height - 4);
    const [least, most] = [Math.min(...lows), Math.max(...highs)];
    if (least > most) return;
    // The axis includes zero, unless the line would then look flat.
    const narrow = least > 0.8 * most && least < most && limit === null;
    const low = narrow ? least : Math.min(least, limit ?? 0, 0);
    const high = Math.max(most, limit ?? 0, 0);
    const yOf = (value) => height - 4 - ((value - low) / (high - low || 1)) * (height - 10);
    const base = yOf(clamp(0, low, high));
    pen.fillStyle = colors[color] ?? color;
    for (let x = 0; x < columns; x++) {
      if (lows[x] > highs[x]) continue;
      pen.globalAlpha = 0.14;
      pen.fillRect(x, base, 1, yOf(lows[x]) - base);
      pen.globalAlpha = 1;
      pen.fillRect(x, yOf(highs[x]) - 0.75, 1, yOf(lows[x]) - yOf(highs[x]) + 1.5);
    }
    if (limit !== null) {
      pen.fillStyle = colors.red;
      for (let x = 0; x < columns; x += 8) pen.fillRect(x, Math.round(yOf(limit)), 4, 1);
    }
    Object.assign(pen, { font: `10px ${FONT}`, textAlign: "right", textBaseline: "alphabetic" });
    Object.assign(pen, { fillStyle: colors.muted, strokeStyle: colors.panel, lineWidth: 3 });
    for (const [value, y] of [
      [high, 13],
      [low, height - 6],
    ]) {
      pen.strokeText(formatValue(value), this.width - 4, y);
      pen.fillText(formatValue(value), this.width - 4, y);
    }
  }
}
