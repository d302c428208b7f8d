// The headline, the cards and the list of events.

import { countUpTo } from "./data.js";
import {
  button,
  clamp,
  cssColor,
  dot,
  element,
  formatTime,
  formatValue,
  setHidden,
  setText,
} from "./dom.js";

const EVENT_HEIGHT = 22;
// At a goal or a kill the map has already lost what was worth seeing, so a jump lands before it.
const LEAD_SECONDS = 1;
// Browsers cap an element's height, so a longer list scrolls by more than a row per row's height.
const TALLEST_LIST = 8e6;

/** A text or a bar. Its `update(frame)` says whether it has a value then. */
export function buildItem({ label, color, table, peak }) {
  const value = element("span", "value");
  const name = element("span", "label", label);
  const node = element("div", "item", name, value);
  name.title = label;
  const fill = peak ? element("div", "fill") : null;
  if (fill) node.append(element("div", "gauge", fill));
  (fill ?? value).style[fill ? "background" : "color"] = cssColor(color);
  let drawn;
  const update = (frame) => {
    const group = table.groupAt(frame);
    if (group === drawn) return !node.hidden;
    drawn = group;
    const [now, maximum] = [table.valueAt(frame), table.valueAt(frame, "maximum")];
    setHidden(node, now === null);
    setText(value, formatValue(now) + (maximum === null ? "" : ` / ${formatValue(maximum)}`));
    if (fill) fill.style.width = `${clamp(now / (maximum || peak), 0, 1) * 100}%`;
    return now !== null;
  };
  return { node, update };
}

export class Cards {
  constructor(viewer) {
    this.viewer = viewer;
    this.cards = viewer.scene.cards.map(({ title, color, actor, items: facts }) => {
      const items = facts.map(buildItem);
      const heading = element("div", "card-title", color === "ink" ? null : dot(color), title);
      const node = element(
        "div",
        "card",
        title ? heading : null,
        ...items.map((item) => item.node),
      );
      return { node, items, actor };
    });
    this.node = element("div", "cards", ...this.cards.map((card) => card.node));
  }

  draw() {
    const { frame, actor } = this.viewer;
    for (const card of this.cards) {
      const own = (card.actor ?? actor) === actor;
      setHidden(card.node, !own || !card.items.filter((item) => item.update(frame)).length);
    }
  }
}

/** Only the rows in view exist as elements, so the list can be any length. */
export class EventList {
  constructor(viewer) {
    this.viewer = viewer;
    ({ table: this.table, types: this.types } = viewer.scene.events);
    this.typeCodes = this.table.columns.get("type").codes;
    const { world, fps } = viewer.scene;
    this.lead = world ? Math.ceil(LEAD_SECONDS * (fps ?? 1)) : 0;
    this.pool = [];
    this.sheet = element("div", "event-sheet");
    this.list = element("div", "event-list", this.sheet);
    this.list.addEventListener("scroll", () => {
      this.scrolled = true;
      viewer.redraw();
    });
    const chips = this.types.map((type) => {
      const chip = button("chip", type.name, "Show or hide", () => {
        type.shown = !type.shown;
        chip.setAttribute("aria-pressed", type.shown);
        this.filter();
        viewer.timeline.repaint();
      });
      chip.prepend(dot(type.color));
      chip.append(element("span", "count", formatValue(type.count)));
      chip.setAttribute("aria-pressed", type.shown);
      return chip;
    });
    this.node = element("div", "events", element("div", "chips", ...chips), this.list);
    this.filter();
  }

  filter() {
    const { table } = this;
    this.rows = [];
    this.frames = [];
    table.frames.forEach((frame, group) => {
      for (let row = table.starts[group]; row < table.starts[group + 1]; row++) {
        if (!this.typeOf(row).shown) continue;
        this.rows.push(row);
        this.frames.push(frame);
      }
    });
    this.sheetHeight = Math.min(this.rows.length * EVENT_HEIGHT, TALLEST_LIST);
    this.sheet.style.height = `${this.sheetHeight}px`;
    this.passed = null;
    this.picked = undefined;
  }

  typeOf(row) {
    return this.types[this.typeCodes[row]];
  }

  colorOf(row) {
    return this.table.get("color", row) ?? this.typeOf(row).color;
  }

  textOf(row) {
    return this.table.get("text", row) ?? this.typeOf(row).name;
  }

  /** Visit each listed event with its frame, its colour and the number of its type. */
  each(visit) {
    this.rows.forEach((row, at) =>
      visit(this.frames[at], this.colorOf(row), this.typeOf(row).count),
    );
  }

  /** The first few listed events within `reach` frames, as [type, text]. */
  near(frame, reach) {
    const first = countUpTo(this.frames, frame - reach - 0.5);
    const end = Math.min(countUpTo(this.frames, frame + reach), first + 5);
    return this.rows.slice(first, end).map((row) => [this.typeOf(row).name, this.textOf(row)]);
  }

  /** Go to the listed event at a position, or on a map to just before it. */
  goTo(at) {
    this.picked = this.rows[at];
    this.passed = null;
    this.viewer.jump(this.frames[at] - this.lead);
  }

  /** The position of the event that was gone to, while its lead-in is on show; otherwise -1. */
  awaited() {
    const { frame } = this.viewer;
    const ahead = this.picked === undefined ? 0 : this.table.frameOf(this.picked) - frame;
    return ahead > 0 && ahead <= this.lead ? countUpTo(this.rows, this.picked) - 1 : -1;
  }

  jump(way) {
    const now = this.frames[this.awaited()] ?? this.viewer.frame;
    const at = way > 0 ? countUpTo(this.frames, now) : countUpTo(this.frames, now - 1) - 1;
    if (at in this.frames) this.goTo(at);
  }

  measure() {
    this.height = this.list.clientHeight;
    this.passed = null;
  }

  newLine() {
    const line = { time: element("span", "time"), dot: dot("grey"), text: element("span", "text") };
    line.node = element("div", "event", line.time, line.dot, line.text);
    line.node.addEventListener("click", () => {
      this.goTo(line.at);
      // On a phone the list is far below what it moves.
      this.viewer.node.scrollTo({ top: 0 });
    });
    this.sheet.append(line.node);
    return line;
  }

  draw() {
    const { viewer, list, height, rows } = this;
    if (!height) return;
    const passed = countUpTo(this.frames, this.frames[this.awaited()] ?? viewer.frame);
    if (passed === this.passed && !this.scrolled) return;
    this.scrolled = false;
    const hiddenHeight = rows.length * EVENT_HEIGHT - height;
    const stretch = hiddenHeight > 0 ? hiddenHeight / (this.sheetHeight - height) : 1;
    // The list keeps up with the replay, except under the pointer, where it is being read.
    if (passed !== this.passed && !list.matches(":hover")) {
      const above = Math.ceil((height * 0.6) / EVENT_HEIGHT);
      list.scrollTop = ((passed - above) * EVENT_HEIGHT) / stretch;
    }
    this.passed = passed;
    const { scrollTop } = list;
    const first = Math.floor((scrollTop * stretch) / EVENT_HEIGHT);
    while (this.pool.length < height / EVENT_HEIGHT + 1) this.pool.push(this.newLine());
    this.pool.forEach((line, offset) => {
      const at = first + offset;
      setHidden(line.node, !(at in rows));
      if (line.node.hidden) return;
      line.node.style.top = `${at * EVENT_HEIGHT - scrollTop * (stretch - 1)}px`;
      line.node.classList.toggle("rl-future", at >= passed);
      line.node.classList.toggle("rl-latest", this.frames[at] === this.frames[passed - 1]);
      line.at = at;
      if (line.row === rows[at]) return;
      line.row = rows[at];
      setText(line.time, formatTime(viewer.scene, this.frames[at]));
      setText(line.text, (line.node.title = this.textOf(line.row)));
      line.dot.style.background = cssColor(this.colorOf(line.row));
    });
  }
}
