// The viewer: it holds the frame and the chosen actor, plays, and has its parts draw them.

import {
  button,
  clamp,
  element,
  formatTime,
  formatValue,
  icon,
  menu,
  setHidden,
  setText,
} from "./dom.js";
import { listenForGestures } from "./gestures.js";
import { InputStrip } from "./inputs.js";
import { KEY_HELP, handleKey } from "./keys.js";
import { PALETTE } from "./palette.js";
import { Cards, EventList, buildItem } from "./panels.js";
import { Timeline, spanStart } from "./timeline.js";
import { WorldView } from "./world.js";

const SPEEDS = [0.1, 0.25, 0.5, 1, 2, 4, 8, 16, 64];

function hostIsDark() {
  const { jpThemeLight, vscodeThemeKind } = document.body.dataset;
  if (jpThemeLight) return jpThemeLight === "false";
  if (vscodeThemeKind) return !vscodeThemeKind.endsWith("light");
  const colab = document.documentElement.getAttribute("theme");
  return colab ? colab === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
}

export class Viewer {
  /**
   * Options: `frame`, `actor` (a position in scene.actors), `theme`, `height` (px, or "fill"),
   * `onChange()` for when the user moves the frame or the actor, `extras` (elements for the header)
   * and `alone` (whether it has the window to itself, with nothing to hand the keys back to).
   */
  constructor(host, scene, options) {
    Object.assign(this, { scene, options, theme: options.theme, speed: 1, playing: false });
    this.frame = this.position = this.clamp(options.frame);
    this.actor = clamp(options.actor || 0, 0, Math.max(scene.actors.length - 1, 0));
    this.ended = new AbortController();
    this.stepLane = scene.lanes.find((lane) => lane.label === scene.stepBy);

    this.world = scene.world && new WorldView(this);
    this.cards = scene.cards.length ? new Cards(this) : null;
    this.events = scene.events?.table.length ? new EventList(this) : null;
    this.inputs = scene.inputs || scene.policy ? new InputStrip(this) : null;
    this.timeline = new Timeline(this);
    this.parts = [this.events, this.timeline, this.world, this.cards, this.inputs].filter(Boolean);
    this.build();
    host.append(this.node);
    this.listen();
    this.applyTheme();
  }

  build() {
    const { scene, world, cards, events, options } = this;
    this.notice = element("div", "notice");
    this.tooltip = Object.assign(element("div", "tooltip"), { hidden: true });
    this.sheet = Object.assign(element("div", "sheet"), { hidden: true });
    const side = cards || events ? element("div", "side", cards?.node, events?.node) : null;
    const body = element("div", "body", world?.node, side);
    (world?.node ?? body).append(this.notice);
    const rows = [this.buildHeader(), body, this.inputs?.node, this.buildTransport()];
    this.node = element("div", "viewer", ...rows, this.timeline.node, this.sheet, this.tooltip);
    this.node.classList.add(world ? "rl-spatial" : "rl-tabular");
    this.node.classList.toggle("rl-whole-page", options.height === "fill");
    this.node.classList.toggle("rl-no-events", !events);
    this.node.classList.toggle("rl-empty", scene.empty);
    if (options.height > 0) this.node.style.setProperty("--rl-height", `${options.height}px`);
    this.node.tabIndex = 0;
    this.node.setAttribute("role", "group");
    this.node.setAttribute("aria-label", `Replay of ${scene.name}`);
  }

  buildHeader() {
    const { scene, options } = this;
    this.headline = scene.headline.map(buildItem);
    const title = Object.assign(element("span", "title", scene.name), { title: scene.name });
    const header = element("div", "header", element("span", "game", scene.game), title);
    if (scene.problemCount) {
      const count = `${formatValue(scene.problemCount)} problem${scene.problemCount > 1 ? "s" : ""}`;
      const lines = scene.problems.map((problem) => ["⚠", problem]);
      const more = scene.problemCount - lines.length;
      if (more) lines.push(["", `and ${formatValue(more)} more in episode.problems`]);
      header.append(
        button("problems", `⚠ ${count}`, "What was lost in reading", () => this.toggleSheet(lines)),
      );
    }
    header.append(element("div", "headline", ...this.headline.map((item) => item.node)));
    if (scene.actors.length > 1) {
      this.actorMenu = menu("actor", "Actor", scene.actors.entries(), (actor) =>
        this.choose(actor),
      );
      header.append(this.actorMenu);
    }
    const flip = () => {
      this.theme = this.colors === PALETTE.dark ? "light" : "dark";
      this.applyTheme();
    };
    header.append(
      ...(options.extras ?? []),
      button("theme", icon("theme"), "Light or dark", flip),
      button("help", icon("help"), "Keys (?)", () => this.toggleSheet(KEY_HELP)),
    );
    return header;
  }

  buildTransport() {
    const { scene } = this;
    const stepName = this.stepLane?.label ?? scene.unit;
    this.playButton = button("play", icon("play"), "Play or pause (Space)", () =>
      this.play(!this.playing),
    );
    this.playButton.append(icon("pause"));
    const speeds = SPEEDS.map((speed) => [speed, `${speed}×`]);
    this.speedMenu = menu("speed", "Speed", speeds, (speed) => (this.speed = speed));
    this.speedMenu.value = 1;
    this.clock = element("span", "clock");
    this.counter = element("span", "counter");
    return element(
      "div",
      "transport",
      button("back", icon("back"), `Previous ${stepName} (←)`, () => this.step(-1)),
      this.playButton,
      button("forward", icon("forward"), `Next ${stepName} (→)`, () => this.step(1)),
      this.speedMenu,
      this.clock,
      this.counter,
    );
  }

  listen() {
    const { node } = this;
    const { signal } = this.ended;
    // After a button or a menu is used with the pointer, Space should play and not use it again.
    let byPointer = false;
    const takeKeys = () => byPointer && node.focus({ preventScroll: true });
    node.addEventListener("pointerdown", () => (byPointer = true));
    node.addEventListener("change", (event) => {
      this.usedMenu = event.target;
      takeKeys();
    });
    node.addEventListener("focusout", () => (this.usedMenu = null));
    node.addEventListener("keydown", (event) => {
      byPointer = false;
      handleKey(this, event);
    });
    node.addEventListener("click", (event) => {
      if (!event.target.closest("select")) takeKeys();
      if (!event.target.closest(".rl-sheet, .rl-help, .rl-problems")) this.sheet.hidden = true;
    });
    const resized = new ResizeObserver(() => this.measure());
    for (const part of [node, this.world?.node, this.events?.list]) if (part) resized.observe(part);
    const themed = new MutationObserver(() => this.applyTheme());
    themed.observe(document.body, {
      attributeFilter: ["data-jp-theme-light", "data-vscode-theme-kind"],
    });
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.applyTheme(), {
      signal,
    });
    // Moving to another screen changes the size of a pixel and of no element.
    const watchPixels = () => {
      const query = matchMedia(`(resolution: ${window.devicePixelRatio}dppx)`);
      query.addEventListener("change", () => (this.measure(), watchPixels()), {
        signal,
        once: true,
      });
    };
    watchPixels();
    signal.addEventListener("abort", () =>
      [resized, themed].forEach((watcher) => watcher.disconnect()),
    );
  }

  /** The viewer is active once it has been clicked or tabbed to. */
  onGestures(canvas, on) {
    listenForGestures(canvas, on, () => this.node.matches(":focus-within"), this.ended.signal);
  }

  clamp(frame) {
    return clamp(Math.floor(frame) || 0, this.scene.first, this.scene.last);
  }

  /** With `quiet`, the host is not told: it asked for this itself. */
  seek(frame, quiet = false) {
    this.frame = this.position = this.clamp(frame);
    this.redraw();
    if (!quiet) this.options.onChange?.();
  }

  jump(frame) {
    this.play(false);
    this.seek(frame);
  }

  step(count) {
    let frame = this.frame + (this.stepLane ? 0 : count);
    for (let taken = 0; this.stepLane && taken < Math.abs(count); taken++) {
      const end = count > 0 ? this.scene.last : this.scene.first;
      frame = spanStart(this.stepLane.table, frame, count) ?? end;
    }
    this.jump(frame);
  }

  choose(actor, quiet = false) {
    this.actor = actor;
    this.timeline.repaint();
    if (!quiet) this.options.onChange?.();
  }

  changeSpeed(way) {
    this.speed = SPEEDS[clamp(SPEEDS.indexOf(this.speed) + way, 0, SPEEDS.length - 1)];
    this.speedMenu.value = this.speed;
  }

  play(playing) {
    if (playing && this.frame >= this.scene.last) this.seek(this.scene.first);
    this.playing = playing && this.scene.last > this.scene.first;
    this.lastTime = null;
    this.node.classList.toggle("rl-playing", this.playing);
    this.redraw();
  }

  redraw() {
    this.stale = true;
    this.request ??= requestAnimationFrame((time) => this.tick(time));
  }

  tick(time) {
    if (this.playing) this.advance(time);
    if (this.stale) this.draw();
    this.stale = false;
    this.request = this.playing ? requestAnimationFrame((next) => this.tick(next)) : null;
  }

  advance(time) {
    // After the tab has been hidden, carry on from where it was.
    const seconds = Math.min((time - (this.lastTime ?? time)) / 1000, 0.25);
    this.lastTime = time;
    const position = this.position + seconds * this.scene.rate * this.speed;
    if (this.clamp(position) !== this.frame) this.seek(position);
    this.position = position;
    if (this.frame >= this.scene.last) this.play(false);
  }

  measure() {
    for (const part of this.parts) part.measure?.();
    this.redraw();
  }

  draw() {
    const { scene, frame } = this;
    for (const part of this.parts) part.draw();
    for (const item of this.headline) item.update(frame);
    const count = `${scene.unit} ${formatValue(frame)} / ${formatValue(scene.last)}`;
    const time = `${formatTime(scene, frame, 1)} / ${formatTime(scene, scene.last + 1)}`;
    const section = this.stepLane?.table.valueAt(frame, "text");
    setText(this.clock, scene.empty ? "" : scene.fps ? time : (section ?? count));
    setText(this.counter, !scene.empty && (scene.fps || section) ? count : "");
    const missing = scene.gaps?.rowsAt(frame)[1] > 0;
    setText(
      this.notice,
      scene.empty ? "This episode has no frames." : "Nothing was recorded here.",
    );
    this.node.classList.toggle("rl-in-gap", missing);
    setHidden(this.notice, !scene.empty && !missing);
    if (this.actorMenu && this.actorMenu.value !== String(this.actor))
      this.actorMenu.value = this.actor;
    this.node.dataset.frame = frame;
  }

  applyTheme() {
    const name = this.theme === "auto" ? (hostIsDark() ? "dark" : "light") : this.theme;
    this.colors = PALETTE[name];
    for (const [role, color] of Object.entries(this.colors))
      this.node.style.setProperty(`--rl-${role}`, color);
    this.node.style.colorScheme = this.node.dataset.theme = name;
    this.timeline.repaint();
  }

  static pairs(lines) {
    const cells = lines.flatMap(([name, value]) => [
      element("span", "label", name),
      element("span", "value", formatValue(value)),
    ]);
    return element("div", "pairs", ...cells);
  }

  toggleSheet(lines) {
    this.sheet.hidden = !this.sheet.hidden && this.sheetLines === lines;
    this.sheetLines = lines;
    this.sheet.replaceChildren(Viewer.pairs(lines));
  }

  /** Show { title, lines, x, y, above } at a point of the window, or with null hide it. */
  tip(content) {
    const { tooltip } = this;
    setHidden(tooltip, !content);
    if (!content) return;
    tooltip.replaceChildren(
      element("div", "card-title", content.title),
      Viewer.pairs(content.lines),
    );
    const box = this.node.getBoundingClientRect();
    const { offsetWidth: width, offsetHeight: height } = tooltip;
    const x = content.x - box.left + (content.above ? -width / 2 : 16);
    const y = content.y - box.top + (content.above ? -height - 6 : 16);
    const left = clamp(x, 4, box.width - width - 4);
    const top = clamp(y, 4, box.height - height - 4) + this.node.scrollTop;
    tooltip.style.transform = `translate(${Math.round(left)}px, ${Math.round(top)}px)`;
  }

  destroy() {
    this.playing = false;
    cancelAnimationFrame(this.request);
    this.ended.abort();
    this.node.remove();
  }
}
