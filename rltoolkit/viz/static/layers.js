// Draws a world's layers. A `view` is { pen, colors, ratio, width, height, x, y, zoom, ySign },
// where (x, y) is the point of the world in the middle, and ySign is -1 if y grows up the screen.

import { FONT, clamp, fitText } from "./dom.js";

const RADIANS = Math.PI / 180;
const TRAIL_SECONDS = 2;
const TRAIL_SHADES = 8;
// A longer move from one frame to the next, in the sprite's own radii, is a respawn or a teleport.
const TELEPORT_RADII = 4;

export function toScreen(view, x, y) {
  return [
    view.width / 2 + (x - view.x) * view.zoom,
    view.height / 2 + (y - view.y) * view.zoom * view.ySign,
  ];
}

function paint(view, color) {
  return view.colors[color] ?? color;
}

function outline(polygons) {
  const path = new Path2D();
  for (const corners of polygons) {
    corners.forEach(([x, y], index) => (index ? path.lineTo(x, y) : path.moveTo(x, y)));
    path.closePath();
  }
  return path;
}

function lookPath(look) {
  if (!look.round) return outline([look.corners]);
  const path = new Path2D();
  path.arc(0, 0, look.radius, 0, 2 * Math.PI);
  return path;
}

export function lookOf(layer, row) {
  return layer.looks[layer.table.get("look", row) ?? 0];
}

export function placeOf(view, layer, row) {
  return toScreen(view, layer.table.get("x", row), layer.table.get("y", row));
}

export function radiusOf(view, layer, row) {
  return lookOf(layer, row).radius * (layer.table.get("scale", row) ?? 1) * view.zoom;
}

function colorOf(view, layer, row) {
  return paint(view, layer.table.get("color", row) ?? lookOf(layer, row).color);
}

function resetTransform({ pen, ratio }) {
  pen.setTransform(ratio, 0, 0, ratio, 0, 0);
}

function drawPolygons(view, layer) {
  const { pen, zoom } = view;
  layer.paths ??= layer.polygons.map((corners) => outline([corners]));
  pen.translate(...toScreen(view, 0, 0));
  pen.scale(zoom, zoom * view.ySign);
  pen.fillStyle = paint(view, layer.color);
  for (const path of layer.paths) pen.fill(path);
  resetTransform(view);
}

function arrowHead(pen, x, y, dx, dy, size) {
  pen.moveTo(x - size * (dx + dy * 0.7), y - size * (dy - dx * 0.7));
  pen.lineTo(x, y);
  pen.lineTo(x - size * (dx - dy * 0.7), y - size * (dy + dx * 0.7));
}

function drawRays(view, layer, frame) {
  const { pen } = view;
  const { table } = layer;
  const [first, end] = table.rowsAt(frame);
  pen.strokeStyle = paint(view, layer.color);
  pen.lineCap = "round";
  for (let row = first; row < end; row++) {
    const [x, y] = placeOf(view, layer, row);
    const angle = table.get("angle", row) * RADIANS;
    const [dx, dy] = [Math.cos(angle), -Math.sin(angle)];
    const length = table.get("length", row) * view.zoom;
    const [tipX, tipY] = [x + dx * length, y + dy * length];
    pen.lineWidth = layer.dashed ? 1 : 2;
    pen.setLineDash(layer.dashed ? [2, 5] : []);
    pen.beginPath();
    pen.moveTo(x, y);
    pen.lineTo(tipX, tipY);
    pen.stroke();
    pen.setLineDash([]);
    pen.lineWidth = 2;
    pen.beginPath();
    if (layer.tip === "arrow") arrowHead(pen, tipX, tipY, dx, dy, 6);
    if (layer.tip === "bar") {
      pen.moveTo(tipX - dy * 7, tipY + dx * 7);
      pen.lineTo(tipX + dy * 7, tipY - dx * 7);
    }
    pen.stroke();
  }
}

/** Square tiles end on whole pixels of the screen, or seams would show between them. */
function drawTile({ pen, ratio }, x, y, half) {
  const snap = (value) => Math.round(value * ratio) / ratio;
  const [left, top] = [snap(x - half), snap(y - half)];
  pen.fillRect(left, top, snap(x + half) - left || 1, snap(y + half) - top || 1);
}

function drawSprite(view, layer, row, x, y) {
  const { pen } = view;
  const { table } = layer;
  const look = lookOf(layer, row);
  const angle = table.get("angle", row);
  const uncertain = look.style === "uncertain";
  let scale = (table.get("scale", row) ?? 1) * view.zoom;
  pen.fillStyle = pen.strokeStyle = colorOf(view, layer, row);
  if (look.style === "flat" && look.square && !angle) {
    drawTile(view, x, y, (look.radius / Math.SQRT2) * scale);
    return;
  }
  // However far out the camera is, a bullet stays visible.
  scale = Math.max(scale, 1.5 / (look.radius || 1));
  pen.translate(x, y);
  pen.scale(
    table.get("flip_x", row) ? -scale : scale,
    (table.get("flip_y", row) ? -scale : scale) * view.ySign,
  );
  if (angle && !uncertain) pen.rotate(-view.ySign * angle * RADIANS);
  look.path ??= lookPath(look);
  pen.globalAlpha = { solid: 0.75, outline: 0.12, uncertain: 0.07, flat: 1 }[look.style];
  pen.fill(look.path);
  if (look.style !== "flat") {
    pen.globalAlpha = uncertain ? 0.55 : 1;
    pen.lineWidth = (uncertain ? 1 : 1.5) / scale;
    if (uncertain) pen.setLineDash([4 / scale, 4 / scale]);
    pen.stroke(look.path);
    if (uncertain) pen.setLineDash([]);
  }
  resetTransform(view);
  if (uncertain && angle !== null) {
    const [dx, dy] = [Math.cos(angle * RADIANS), -Math.sin(angle * RADIANS)];
    const reach = clamp(look.radius * scale * 0.25, 3, 22);
    pen.lineWidth = 1.5;
    pen.beginPath();
    arrowHead(pen, x + dx * reach, y + dy * reach, dx, dy, reach / 3);
    pen.stroke();
  }
  pen.globalAlpha = 1;
}

function eachVisible(view, layer, frame, visit) {
  const [first, end] = layer.table.rowsAt(frame);
  for (let row = first; row < end; row++) {
    const [x, y] = placeOf(view, layer, row);
    const reach = radiusOf(view, layer, row) + 40;
    if (x > -reach && y > -reach && x < view.width + reach && y < view.height + reach) {
      visit(row, x, y);
    }
  }
}

export function drawLayer(view, layer, frame) {
  if (layer.kind === "polygons") drawPolygons(view, layer);
  else if (layer.kind === "rays") drawRays(view, layer, frame);
  else eachVisible(view, layer, frame, (row, x, y) => drawSprite(view, layer, row, x, y));
}

/** An actor's row in a group, or with `actor` null the group's first; -1 if there is none. */
export function rowOf(table, group, actor) {
  for (let row = table.starts[group]; row < table.starts[group + 1]; row++) {
    if (actor === null || table.get("actor", row) === actor) return row;
  }
  return -1;
}

export function drawTrails(view, layer, frame, rate) {
  const { pen } = view;
  const { table } = layer;
  const span = Math.max(TRAIL_SECONDS * rate, 20);
  pen.lineWidth = 2;
  pen.lineCap = "butt";
  const [first, end] = table.rowsAt(frame);
  for (let row = first; row < end; row++) {
    const actor = table.get("actor", row);
    if (actor === null && !(layer.follow && row === first)) continue;
    pen.strokeStyle = colorOf(view, layer, row);
    const longest = TELEPORT_RADII * radiusOf(view, layer, row);
    const points = [placeOf(view, layer, row)];
    for (let group = table.groupAt(frame) - 1; group >= 0; group--) {
      const earlier = frame - table.frames[group] < span ? rowOf(table, group, actor) : -1;
      if (earlier < 0 || table.endOf(group) < table.frames[group + 1]) break;
      const [from, to] = [points.at(-1), placeOf(view, layer, earlier)];
      if (Math.hypot(to[0] - from[0], to[1] - from[1]) > longest) break;
      points.push(to);
    }
    // It fades in a few strokes, since a stroke for each frame is most of the cost of a picture.
    const length = Math.ceil(span / TRAIL_SHADES);
    for (let start = 0; start + 1 < points.length; start += length) {
      pen.globalAlpha = 0.5 * Math.max(1 - start / span, 0);
      pen.beginPath();
      for (const point of points.slice(start, start + length + 1)) pen.lineTo(...point);
      pen.stroke();
    }
  }
  pen.globalAlpha = 1;
}

/** Draw the bars, which are readable at any zoom, and return the labels that go above them. */
export function drawBars(view, layer, frame) {
  const { pen, colors } = view;
  const { table } = layer;
  const labels = [];
  if (!layer.bars.length && !table.columns.has("label")) return labels;
  eachVisible(view, layer, frame, (row, x, y) => {
    const radius = radiusOf(view, layer, row);
    const width = clamp(radius * 2, 14, 36);
    const thickness = width > 20 ? 2.5 : 1.5;
    let top = y - radius - 2;
    for (const [name, color] of [...layer.bars].reverse()) {
      const share = table.get(name, row);
      if (share === null) continue;
      top -= thickness + 1;
      pen.fillStyle = colors.terrain;
      pen.fillRect(x - width / 2, top, width, thickness);
      pen.fillStyle = paint(view, color);
      pen.fillRect(x - width / 2, top, width * clamp(share, 0, 1), thickness);
    }
    const [text, actor] = [table.get("label", row), table.get("actor", row)];
    if (text) labels.push({ text, actor, x, y: top - 4, color: colorOf(view, layer, row) });
  });
  return labels;
}

/** In a crowd a label moves up to the first line that is free. The chosen actor's goes first. */
export function drawLabels({ pen, colors }, labels, chosen) {
  const placed = [];
  Object.assign(pen, { textAlign: "center", textBaseline: "alphabetic", lineWidth: 3 });
  pen.strokeStyle = colors.floor;
  labels.sort((a, b) => (b.actor === chosen) - (a.actor === chosen));
  for (const { text: whole, actor, x, y: lowest, color } of labels) {
    pen.font = `${actor === chosen ? "700 " : ""}11px ${FONT}`;
    const text = fitText(pen, whole, 140);
    const half = pen.measureText(text).width / 2;
    const isFree = (y) =>
      !placed.some(
        (other) => Math.abs(x - other.x) < half + other.half && Math.abs(y - other.y) < 11,
      );
    const y = [0, 1, 2, 3].map((line) => lowest - 11 * line).find(isFree);
    if (y === undefined) continue;
    placed.push({ x, y, half });
    pen.fillStyle = color;
    pen.strokeText(text, x, y);
    pen.fillText(text, x, y);
  }
}
