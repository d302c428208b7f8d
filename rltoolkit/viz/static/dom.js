// Elements, canvases and formatting. Text only ever enters the page as text nodes.

export const FONT = 'system-ui, -apple-system, "Segoe UI", "Liberation Sans", sans-serif';

/** An element whose classes are `classes` with the viewer's prefix. */
export function element(tag, classes, ...children) {
  const node = document.createElement(tag);
  if (classes) node.className = classes.replace(/\S+/g, "rl-$&");
  node.append(...children.filter((child) => child !== null && child !== undefined));
  return node;
}

export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

export function setHidden(node, hidden) {
  if (node.hidden !== hidden) node.hidden = hidden;
}

const ICONS = {
  play: "M5 3l8 5-8 5z",
  pause: "M5 3.5v9M11 3.5v9",
  back: "M4 4v8M12 4L6.5 8l5.5 4z",
  forward: "M12 4v8M4 4l5.5 4L4 12z",
  previous: "M10 4L6 8l4 4",
  next: "M6 4l4 4-4 4",
  fit: "M2.5 6V2.5H6M10 2.5h3.5V6M13.5 10v3.5H10M6 13.5H2.5V10",
  trail: "M2 13c5 0 2-7 8-8M12.5 3a1.5 1.5 0 100 3 1.5 1.5 0 000-3",
  theme: "M13.5 9.5A6 6 0 016.5 2.5a6 6 0 107 7z",
  link: "M6.5 9.5l3-3M7 4.5l1-1a3.2 3.2 0 014.5 4.5l-1 1M9 11.5l-1 1A3.2 3.2 0 013.5 8l1-1",
  help: "M5.5 5.8a2.5 2.5 0 113.8 2.1C8.5 8.4 8 8.8 8 9.8M8 12.6v.1",
};

export function icon(name) {
  const namespace = "http://www.w3.org/2000/svg";
  const svg = document.createElementNS(namespace, "svg");
  svg.setAttribute("viewBox", "0 0 16 16");
  svg.setAttribute("class", `rl-icon rl-icon-${name}`);
  svg.appendChild(document.createElementNS(namespace, "path")).setAttribute("d", ICONS[name]);
  return svg;
}

export function button(classes, content, title, onClick) {
  const node = element("button", `button ${classes}`, content);
  node.type = "button";
  node.title = title;
  if (typeof content !== "string") node.setAttribute("aria-label", title);
  node.addEventListener("click", onClick);
  return node;
}

/** A drop-down of [value, text] pairs, whose values are numbers. */
export function menu(classes, title, choices, onChange) {
  const node = element("select", `menu ${classes}`);
  for (const [value, text] of choices) node.append(new Option(text, value));
  node.title = title;
  node.setAttribute("aria-label", title);
  node.addEventListener("change", () => onChange(Number(node.value)));
  return node;
}

/** A colour of the scene, for a style: a name follows the theme. */
export function cssColor(color) {
  return color.startsWith("#") ? color : `var(--rl-${color})`;
}

export function dot(color) {
  const node = element("span", "dot");
  node.style.background = cssColor(color);
  return node;
}

/**
 * Clear a canvas that has a pixel for each of the screen's, and return a pen in CSS pixels.
 * With a `background` the canvas is opaque, which is quicker to put on the screen.
 */
export function freshPen(canvas, width, height, background = null) {
  const ratio = window.devicePixelRatio || 1;
  const [across, down] = [Math.round(width * ratio), Math.round(height * ratio)];
  if (canvas.width !== across || canvas.height !== down) {
    canvas.width = across;
    canvas.height = down;
  }
  const pen = canvas.getContext("2d", { alpha: !background });
  pen.setTransform(ratio, 0, 0, ratio, 0, 0);
  Object.assign(pen, { globalAlpha: 1, lineWidth: 1, lineJoin: "round", font: `11px ${FONT}` });
  pen.fillStyle = background ?? "transparent";
  pen[background ? "fillRect" : "clearRect"](0, 0, width + 1, height + 1);
  return pen;
}

/** `text`, cut with an ellipsis if it is wider than `width`. */
export function fitText(pen, text, width) {
  const whole = text.slice(0, 200);
  const share = width / pen.measureText(whole).width;
  if (share >= 1) return whole;
  const length = Math.floor(whole.length * share) - 2;
  return length > 1 ? `${whole.slice(0, length)}…` : "";
}

export function clamp(value, low, high) {
  return Math.min(Math.max(value, low), high);
}

/** The least of 1, 2, 5, 10, 20… (and their tenths) that is at least `size`. */
export function roundStep(size) {
  const power = 10 ** Math.floor(Math.log10(size));
  return power * [1, 2, 5, 10].find((factor) => power * factor >= size);
}

const LARGE_NUMBERS = new Intl.NumberFormat("en", { maximumFractionDigits: 2 });
const SMALL_NUMBERS = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });

export function formatValue(value) {
  if (typeof value !== "number") return value ?? "–";
  return (Math.abs(value) < 1 ? SMALL_NUMBERS : LARGE_NUMBERS).format(value || 0);
}

/** A frame as time since the start where frames are evenly spaced, and else as its number. */
export function formatTime(scene, frame, decimals = 0) {
  if (!scene.fps) return formatValue(frame);
  const parts = 10 ** decimals;
  const total = Math.floor((Math.max(frame - scene.first, 0) / scene.fps) * parts + 1e-6) / parts;
  const seconds = (total % 60).toFixed(decimals).padStart(decimals ? decimals + 3 : 2, "0");
  const minutes = Math.floor(total / 60);
  if (minutes < 60) return `${minutes}:${seconds}`;
  return `${Math.floor(minutes / 60)}:${String(minutes % 60).padStart(2, "0")}:${seconds}`;
}
