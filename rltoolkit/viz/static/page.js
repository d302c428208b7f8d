// Starts the viewer in a page of its own.

import { unpack } from "./data.js";
import { button, element, icon } from "./dom.js";
import { handleKey } from "./keys.js";
import { Viewer } from "./viewer.js";

// Safari refuses more than 100 changes of the address in 30 seconds.
const HISTORY_MILLISECONDS = 350;

function wholeNumberIn(parameters, name, otherwise) {
  const text = parameters.get(name) ?? "";
  return Number(/^-?\d+$/.test(text) ? text : otherwise);
}

function bytesOf(base64) {
  const binary = atob(base64);
  const bytes = new Uint8Array(binary.length);
  for (let at = 0; at < binary.length; at++) bytes[at] = binary.charCodeAt(at);
  return bytes;
}

/** An address with the frame and the actor on show. */
function atThisMoment(viewer, address) {
  const url = new URL(address, location.href);
  url.searchParams.set("tick", viewer.frame);
  if (viewer.scene.actors.length > 1) url.searchParams.set("actor", viewer.actor);
  return url;
}

/** Put this moment in the address of each of `windows`, so that Reload and Back return to it. */
function keepInHistory(viewer, windows) {
  try {
    for (const each of windows) {
      each.history.replaceState(null, "", atThisMoment(viewer, each.location.href));
    }
  } catch {
    // A sandboxed page has no address of its own to change.
  }
}

/** Put the address of this moment on the clipboard, if that is allowed. */
async function offerLink(viewer, anchor, windows) {
  keepInHistory(viewer, windows);
  const address = atThisMoment(viewer, windows.at(-1).location.href);
  let title = "Link copied";
  try {
    await navigator.clipboard.writeText(address.href);
  } catch {
    title = windows.includes(top) ? "Copy the link from the address bar" : "Copy this link";
  }
  const { left, bottom } = anchor.getBoundingClientRect();
  viewer.tip({ title, lines: [["", address.href]], x: left, y: bottom - 10 });
  setTimeout(() => viewer.tip(null), 2500);
}

/** The page that embeds it runs no scripts, so its links to moments are served from here. */
function serveLinks(viewer) {
  top.document.addEventListener("click", (event) => {
    const link = event.target.closest("a[data-tick]");
    if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    viewer.jump(Number(link.dataset.tick));
    frameElement.scrollIntoView({ block: "nearest" });
    viewer.node.focus({ preventScroll: true });
  });
}

async function start() {
  const host = document.querySelector("main");
  const holder = document.getElementById("packed");
  const packed = bytesOf(holder.textContent);
  holder.remove();
  const parameters = new URLSearchParams(location.search);
  const scene = await unpack(packed);
  const alone = window.top === window;
  const { home } = host.dataset;
  const windows = home && !alone ? [window, top] : [window];
  const link = button("link", icon("link"), `Copy a link to this ${scene.unit}`, () =>
    offerLink(viewer, link, windows),
  );
  // From the page that embeds it to the whole window, and back, at the same moment.
  const way = Object.assign(element("a", "button way", alone ? "Back" : "Full window"), {
    target: "_top",
  });
  let pending = null;
  const keepPlace = () => {
    way.href = atThisMoment(viewer, alone ? home : location.href);
    pending ??= setTimeout(() => {
      pending = null;
      keepInHistory(viewer, windows);
    }, HISTORY_MILLISECONDS);
  };
  const viewer = new Viewer(host, scene, {
    frame: wholeNumberIn(parameters, "tick", host.dataset.frame),
    actor: wholeNumberIn(parameters, "actor", host.dataset.actor),
    theme: host.dataset.theme,
    height: "fill",
    alone,
    extras: home ? [way, link] : [link],
    onChange: home ? keepPlace : null,
  });
  if (home) way.href = atThisMoment(viewer, alone ? home : location.href);
  if (windows.length > 1) serveLinks(viewer);
  // A click may leave the page before the address has caught up.
  for (const each of windows) {
    each.addEventListener("click", () => pending && keepInHistory(viewer, windows), true);
  }
  document.addEventListener("keydown", (event) => {
    if (event.target === document.body) handleKey(viewer, event);
  });
  // Inside another page it waits for a click, or it would take that page's wheel.
  if (alone) viewer.node.focus({ preventScroll: true });
}

start();
