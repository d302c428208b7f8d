// The map: its camera, its tools, and what the pointer is over.

import {
  button,
  clamp,
  dot,
  element,
  formatValue,
  freshPen,
  icon,
  menu,
  roundStep,
  FONT,
} from "./dom.js";
import {
  drawBars,
  drawLabels,
  drawLayer,
  drawTrails,
  lookOf,
  placeOf,
  radiusOf,
  rowOf,
  toScreen,
} from "./layers.js";

const FREE = -1;
const ACTOR = -2;
// How far the camera looks for a followed thing that is absent, in recorded frames.
const SEARCH_GROUPS = 2000;
// How near a small sprite the pointer or a finger must be, in pixels.
const POINTER_REACH = 7;
const FINGER_REACH = 22;

export class WorldView {
  constructor(viewer) {
    this.viewer = viewer;
    this.world = viewer.scene.world;
    this.layers = this.world.layers;
    this.sprites = this.layers.filter((layer) => layer.kind === "sprites");
    this.actorLayers = this.sprites.filter((layer) => layer.table.columns.has("actor"));
    this.hidden = new Set();
    this.trails = true;
    this.pointer = null;
    const [left, top, right, bottom] = this.world.bounds;
    this.centre = { x: (left + right) / 2, y: (top + bottom) / 2 };
    // `zoom` is null until the user sets one, so that the picture refits when its size changes.
    this.camera = { ...this.centre, zoom: null };
    this.target = this.world.follow && this.actorLayers.length ? ACTOR : FREE;

    this.canvas = element("canvas", "map");
    this.canvas.setAttribute("role", "img");
    this.canvas.setAttribute("aria-label", "The map");
    this.node = element("div", "map-area", this.canvas, this.buildTools(), this.buildLegend());
    this.listen();
  }

  buildTools() {
    this.targets = [[FREE, "Free camera"]];
    if (this.actorLayers.length) this.targets.push([ACTOR, "Follow actor"]);
    this.layers.forEach((layer, index) => {
      if (layer.follow) this.targets.push([index, `Follow ${layer.name}`]);
    });
    this.targetMenu = menu("follow", "Camera (C)", this.targets, (target) => this.follow(target));
    this.trailButton = button("trails", icon("trail"), "Trails (T)", () => this.toggleTrails());
    const fit = button("fit", icon("fit"), "Fit the whole map (F)", () => this.fit());
    return element("div", "tools", this.targetMenu, this.trailButton, fit);
  }

  buildLegend() {
    const chips = this.layers.map((layer) => {
      const color = layer.color ?? layer.table.get("color", 0) ?? layer.looks[0].color;
      const chip = button("chip", layer.name, "Show or hide", () => {
        if (!this.hidden.delete(layer)) this.hidden.add(layer);
        chip.setAttribute("aria-pressed", !this.hidden.has(layer));
        this.viewer.redraw();
      });
      chip.prepend(dot(layer.table?.columns.has("color") ? "grey" : color));
      chip.setAttribute("aria-pressed", true);
      return chip;
    });
    return element("div", "legend", ...chips);
  }

  listen() {
    const { canvas, viewer } = this;
    viewer.onGestures(canvas, {
      point: (at) => {
        Object.assign(this, { pointer: at, tapped: null });
        if (!at) viewer.tip(null);
        viewer.redraw();
      },
      tap: (at) => {
        const hit = this.hitAt(at);
        const actor = hit?.layer.table.get("actor", hit.row) ?? null;
        if (actor === null) return;
        viewer.choose(actor);
        if (at.touch) this.tapped = hit.layer;
      },
      drag: (_, dx, dy) => this.panBy(dx, dy),
      zoom: (factor, { x, y }, dx, dy) => {
        this.zoomBy(factor, x, y);
        if (this.target === FREE) this.panBy(dx, dy);
      },
    });
    canvas.addEventListener("dblclick", () => this.fit());
  }

  /** Move the map by so many pixels of the screen, which frees the camera. */
  panBy(dx, dy) {
    const zoom = (this.camera.zoom = this.zoom());
    this.target = FREE;
    this.camera.x -= dx / zoom;
    this.camera.y -= (dy / zoom) * this.view.ySign;
    this.viewer.redraw();
  }

  follow(target) {
    this.target = target;
    if (target === FREE) this.camera.zoom = this.view?.zoom ?? null;
    else if (this.view && this.view.zoom <= this.zoomToShow(null)) this.camera.zoom = null;
    this.viewer.redraw();
  }

  followNext() {
    const place = this.targets.findIndex(([target]) => target === this.target);
    this.follow(this.targets[(place + 1) % this.targets.length][0]);
  }

  fit() {
    this.target = FREE;
    this.camera = { ...this.centre, zoom: null };
    this.viewer.redraw();
  }

  toggleTrails() {
    this.trails = !this.trails;
    this.viewer.redraw();
  }

  /** Zoom, keeping the point under (x, y) in place unless the camera is following something. */
  zoomBy(factor, x = this.view.width / 2, y = this.view.height / 2) {
    const { view, camera } = this;
    const whole = this.zoomToShow(null);
    const before = this.zoom();
    camera.zoom = clamp(before * factor, whole / 4, Math.max(whole * 100, 16));
    if (this.target === FREE) {
      const shift = 1 / before - 1 / camera.zoom;
      camera.x += (x - view.width / 2) * shift;
      camera.y += (y - view.height / 2) * shift * view.ySign;
    }
    this.viewer.redraw();
  }

  zoom() {
    return this.camera.zoom ?? this.zoomToShow(this.target === FREE ? null : this.world.view);
  }

  /** The zoom at which a [width, height] of the world, or with null all of it, is in view. */
  zoomToShow(size) {
    const [left, top, right, bottom] = this.world.bounds;
    const [width, height] = size ?? [(right - left) * 1.03, (bottom - top) * 1.03];
    return Math.min(this.size.width / width, this.size.height / height);
  }

  /** Put the camera on what it follows, or else where that last was, or next will be. */
  track() {
    const actor = this.target === ACTOR ? this.viewer.actor : null;
    for (const { table } of actor === null ? [this.layers[this.target]] : this.actorLayers) {
      const now = table.groupAt(this.viewer.frame);
      for (const way of [-1, 1]) {
        for (let group = now; Math.abs(group - now) < SEARCH_GROUPS; group += way) {
          const row = rowOf(table, group, actor);
          if (row < 0) continue;
          Object.assign(this.camera, { x: table.get("x", row), y: table.get("y", row) });
          return;
        }
      }
    }
  }

  measure() {
    this.size = { width: this.node.clientWidth, height: this.node.clientHeight };
  }

  draw() {
    const { viewer, camera, size } = this;
    if (!size?.width || !size.height) return;
    if (this.target !== FREE) this.track();
    const pen = freshPen(this.canvas, size.width, size.height, viewer.colors.backdrop);
    const view = (this.view = {
      ...size,
      pen,
      colors: viewer.colors,
      ratio: window.devicePixelRatio || 1,
      x: camera.x,
      y: camera.y,
      zoom: this.zoom(),
      ySign: this.world.yUp ? -1 : 1,
    });
    if (this.world.walled) {
      const [left, top] = toScreen(view, ...this.world.bounds.slice(0, 2));
      const [right, bottom] = toScreen(view, ...this.world.bounds.slice(2));
      pen.fillStyle = view.colors.floor;
      pen.fillRect(left, top, right - left, bottom - top);
    }
    this.drawGrid(view);
    const shown = this.layers.filter((layer) => !this.hidden.has(layer));
    for (const layer of shown) {
      if (this.trails && (layer.follow || this.actorLayers.includes(layer))) {
        drawTrails(view, layer, viewer.frame, viewer.scene.rate);
      }
      drawLayer(view, layer, viewer.frame);
    }
    const labels = shown
      .filter((layer) => layer.kind === "sprites")
      .flatMap((layer) => drawBars(view, layer, viewer.frame));
    drawLabels(view, labels, viewer.actor);
    this.drawScale(view);
    if (this.pointer) this.describe(this.tapped ? this.chosenActor() : this.hitAt(this.pointer));
    if (this.targetMenu.value !== String(this.target)) this.targetMenu.value = this.target;
    this.trailButton.setAttribute("aria-pressed", this.trails);
  }

  /** Dots fixed to the world, without which a followed actor on bare ground would seem still. */
  drawGrid(view) {
    const spacing = roundStep(36 / view.zoom) * view.zoom;
    const [left, top] = toScreen(view, 0, 0).map((at) => ((at % spacing) + spacing) % spacing);
    view.pen.fillStyle = view.colors.terrain;
    for (let x = left; x < view.width; x += spacing) {
      for (let y = top; y < view.height; y += spacing)
        view.pen.fillRect(x - 0.6, y - 0.6, 1.2, 1.2);
    }
  }

  drawScale({ pen, colors, zoom }) {
    const length = roundStep(36 / zoom);
    pen.fillStyle = colors.muted;
    pen.fillRect(12, 26, length * zoom, 1.5);
    Object.assign(pen, { font: `10px ${FONT}`, textAlign: "left", textBaseline: "alphabetic" });
    pen.fillText(`${formatValue(length)} px`, 12, 21);
  }

  /** The smallest sprite under a point of the canvas. Tiles are background, and do not count. */
  hitAt({ x, y, touch }) {
    let best = null;
    for (const layer of this.view ? this.sprites : []) {
      const [first, end] = this.hidden.has(layer) ? [0, 0] : layer.table.rowsAt(this.viewer.frame);
      for (let row = first; row < end; row++) {
        if (lookOf(layer, row).style === "flat") continue;
        const [atX, atY] = placeOf(this.view, layer, row);
        const radius = Math.max(radiusOf(this.view, layer, row), POINTER_REACH);
        const distance = Math.hypot(atX - x, atY - y);
        const near = distance <= Math.max(radius, touch ? FINGER_REACH : 0);
        if (near && !(best?.rank < radius + distance)) {
          best = { layer, row, x: atX, y: atY, radius, rank: radius + distance };
        }
      }
    }
    return best;
  }

  /** A tapped actor's values go with them, since choosing them may move the camera. */
  chosenActor() {
    const { tapped: layer, viewer, view } = this;
    const row = rowOf(layer.table, layer.table.groupAt(viewer.frame), viewer.actor);
    if (row < 0) return null;
    const [x, y] = placeOf(view, layer, row);
    return { layer, row, x, y, radius: Math.max(radiusOf(view, layer, row), POINTER_REACH) };
  }

  describe(hit) {
    const { pen, colors } = this.view;
    this.canvas.style.cursor = hit ? "pointer" : "";
    if (!hit) {
      this.viewer.tip(null);
      return;
    }
    const { layer, row } = hit;
    const { table } = layer;
    Object.assign(pen, { strokeStyle: colors.ink, lineWidth: 1 });
    pen.beginPath();
    pen.arc(hit.x, hit.y, hit.radius + 3, 0, 2 * Math.PI);
    pen.stroke();
    const place = ["x", "y"].map((axis) => formatValue(table.get(axis, row))).join("  ");
    const lines = layer.details
      .map((name) => [name, table.get(`detail ${name}`, row)])
      .filter(([, value]) => value !== null);
    lines.push([lookOf(layer, row).style === "uncertain" ? "somewhere near" : "x  y", place]);
    const corner = this.canvas.getBoundingClientRect();
    const beside = this.pointer.touch ? hit : this.pointer;
    const [x, y] = [corner.left + beside.x, corner.top + beside.y];
    this.viewer.tip({ title: table.get("label", row) ?? layer.name, lines, x, y });
  }
}
