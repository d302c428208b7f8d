// The keyboard.

import { keepFromNotebook } from "./shortcuts.js";

const PAN_PIXELS = 60;

export const KEY_HELP = [
  ["Space, K", "play or pause"],
  ["← →", "step; ten steps with Shift, one frame with Ctrl"],
  ["J L", "a second back or on; ten with Shift, one frame with Ctrl"],
  ["Home End", "the start, the end"],
  ["↑ ↓", "the previous or next event"],
  ["P N", "the previous or next disagreement with the policy"],
  ["< >", "slower, faster"],
  ["W A S D", "pan the map, as a drag does"],
  ["+ −", "zoom the map, as the wheel or a pinch does"],
  ["F C T", "fit the map, change the camera, trails"],
  ["I O 0", "zoom the timeline in, out, or to the whole"],
  ["Esc", "close this; give the wheel and a notebook's keys back"],
];

/** A button or a menu keeps the keys that work it. A menu that has been used gives up Space. */
function worksControl({ target, key }, usedMenu) {
  if (target.matches("button, a")) return key === "Enter" || (key === " " && target.matches("button"));
  if (!target.matches("select")) return false;
  return ["ArrowUp", "ArrowDown", "Enter"].includes(key) || (key === " " && target !== usedMenu);
}

export function handleKey(viewer, event) {
  const { world, timeline, scene } = viewer;
  keepFromNotebook(event);
  if (event.altKey || event.metaKey || worksControl(event, viewer.usedMenu)) return;
  const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
  const way = { ArrowLeft: -1, j: -1, ArrowRight: 1, l: 1 }[key];
  const many = event.shiftKey ? 10 : 1;
  const zoomTime = (factor) => timeline.zoomBy(factor, viewer.frame);
  const zoom = (factor) => (world ? world.zoomBy(factor) : zoomTime(factor));
  const stepping = () => {
    if (event.ctrlKey) viewer.jump(viewer.frame + way);
    else if (key.length > 1 || viewer.stepLane) viewer.step(way * many);
    else viewer.seek(viewer.frame + way * many * Math.max(Math.round(scene.rate), 1));
  };
  const actions = {
    " ": () => viewer.play(!viewer.playing),
    k: () => viewer.play(!viewer.playing),
    Home: () => viewer.seek(scene.first),
    End: () => viewer.seek(scene.last),
    ArrowUp: () => viewer.events?.jump(-1),
    ArrowDown: () => viewer.events?.jump(1),
    p: () => timeline.jumpToDisagreement?.(-1),
    n: () => timeline.jumpToDisagreement?.(1),
    "<": () => viewer.changeSpeed(-1),
    ">": () => viewer.changeSpeed(1),
    w: () => world?.panBy(0, PAN_PIXELS),
    a: () => world?.panBy(PAN_PIXELS, 0),
    s: () => world?.panBy(0, -PAN_PIXELS),
    d: () => world?.panBy(-PAN_PIXELS, 0),
    f: () => (world ? world.fit() : timeline.show(timeline.whole)),
    c: () => world?.followNext(),
    t: () => world?.toggleTrails(),
    "+": () => zoom(1.25),
    "=": () => zoom(1.25),
    "-": () => zoom(0.8),
    i: () => zoomTime(2),
    o: () => zoomTime(0.5),
    0: () => timeline.show(timeline.whole),
    "?": () => viewer.toggleSheet(KEY_HELP),
    Escape: () => (viewer.sheet.hidden ? leave(viewer) : (viewer.sheet.hidden = true)),
  };
  const action = way ? stepping : !event.ctrlKey && actions[key];
  if (!action) return;
  event.preventDefault();
  event.stopPropagation();
  action();
}

function leave(viewer) {
  if (viewer.options.alone) return;
  document.activeElement.blur();
  viewer.node.parentElement.closest("[tabindex]")?.focus({ preventScroll: true });
}
