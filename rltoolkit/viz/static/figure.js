// Shows a drawn figure, and moves a cursor over its axes.

function render({ model, el }) {
  const holder = document.createElement("div");
  const image = document.createElement("img");
  const cursor = document.createElement("div");
  holder.className = "rl-picture";
  holder.style.cssText = "position: relative; max-width: 100%";
  image.style.cssText = "display: block; width: 100%; max-width: none; margin: 0; user-select: none";
  image.draggable = false;
  cursor.className = "rl-cursor";
  cursor.style.cssText =
    "position: absolute; width: 2px; margin-left: -1px; background: #1d232b;" +
    "box-shadow: 0 0 0 1px #fffc; pointer-events: none";
  holder.append(image, cursor);
  el.append(holder);
  el.classList.add("rl-live");
  const followedAxes = () => (model.get("_following") ? model.get("_geometry").axes : null);

  const move = () => {
    const axes = followedAxes();
    const share = axes ? (model.get("frame") - axes.frames[0]) / (axes.frames[1] - axes.frames[0]) : -1;
    cursor.hidden = !(share >= 0 && share <= 1);
    image.style.cursor = axes ? "pointer" : "";
    cursor.dataset.frame = model.get("frame");
    if (cursor.hidden) return;
    cursor.style.left = `${100 * (axes.left + share * (axes.right - axes.left))}%`;
    cursor.style.top = `${100 * axes.top}%`;
    cursor.style.height = `${100 * (axes.bottom - axes.top)}%`;
  };
  const draw = () => {
    const { width, title } = model.get("_geometry");
    URL.revokeObjectURL(image.src);
    holder.hidden = !width;
    if (!width) return;
    image.src = URL.createObjectURL(new Blob([model.get("_png")], { type: "image/png" }));
    image.alt = title;
    holder.style.width = `${width}px`;
    move();
  };
  image.addEventListener("click", ({ offsetX }) => {
    const axes = followedAxes();
    const share = axes ? (offsetX / image.clientWidth - axes.left) / (axes.right - axes.left) : -1;
    if (share < 0 || share > 1) return;
    model.send({ frame: Math.round(axes.frames[0] + share * (axes.frames[1] - axes.frames[0])) });
  });
  model.on("change:frame", move);
  model.on("change:_following", move);
  model.on("change:_png", draw);
  model.on("change:_geometry", draw);
  draw();
  return () => URL.revokeObjectURL(image.src);
}

export default { render };
