// Starts the viewer in a page of its own.

import { unpack } from "./data.js";
import { Viewer } from "./viewer.js";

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

/** Put the address of this moment in the address bar, and on the clipboard if that is allowed. */
async function offerLink(viewer, anchor) {
  const address = new URL(location.href);
  address.searchParams.set("tick", viewer.frame);
  if (viewer.scene.actors.length > 1) address.searchParams.set("actor", viewer.actor);
  let title = "Link copied";
  try {
    history.replaceState(null, "", address);
    await navigator.clipboard.writeText(address.href);
  } catch {
    title = "Copy the link from the address bar";
  }
  const { left, bottom } = anchor.getBoundingClientRect();
  viewer.tip({ title, lines: [["", address.href]], x: left, y: bottom - 10 });
  setTimeout(() => viewer.tip(null), 2500);
}

async function start() {
  const host = document.querySelector("main");
  const holder = document.getElementById("packed");
  const packed = bytesOf(holder.textContent);
  holder.remove();
  const parameters = new URLSearchParams(location.search);
  const viewer = new Viewer(host, await unpack(packed), {
    frame: wholeNumberIn(parameters, "tick", host.dataset.frame),
    actor: wholeNumberIn(parameters, "actor", host.dataset.actor),
    theme: host.dataset.theme,
    height: "fill",
    onLink: (event) => offerLink(viewer, event.currentTarget),
  });
  viewer.node.focus({ preventScroll: true });
}

start();
