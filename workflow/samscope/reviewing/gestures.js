// Turns pointers on the photo into moving, zooming, and calls of `useTool` with a click or a stroke.
function watchPointers(viewer, useTool) {
  const { canvas } = viewer, touches = new Map();
  let drag = null;

  function spread() {
    const [[x0, y0], [x1, y1]] = touches.values();
    return { clientX: (x0 + x1) / 2, clientY: (y0 + y1) / 2, distance: Math.hypot(x1 - x0, y1 - y0) || 1 };
  }

  function moveTo(from, event) {
    const [x, y] = viewer.pointOf(event);
    viewer.x += from[0] - x;
    viewer.y += from[1] - y;
  }

  canvas.oncontextmenu = event => event.preventDefault();
  canvas.onpointerdown = event => {
    canvas.setPointerCapture(event.pointerId);
    touches.set(event.pointerId, [event.clientX, event.clientY]);
    // A second finger makes a pinch, and drops whatever the first had begun.
    drag = viewer.stroke = null;
    if (touches.size === 1) {
      drag = { from: viewer.pointOf(event), start: [event.clientX, event.clientY], moves: event.button !== 0 };
      if (viewer.radius && !drag.moves) viewer.stroke = [drag.from];
    }
    viewer.draw();
  };
  canvas.onpointermove = event => {
    const before = touches.size > 1 && spread();
    if (touches.has(event.pointerId)) touches.set(event.pointerId, [event.clientX, event.clientY]);
    viewer.cursor = viewer.pointOf(event);
    if (before) {
      const now = spread(), from = viewer.pointOf(before);
      viewer.zoom(now.distance / before.distance, from);
      moveTo(from, now);
    } else if (viewer.stroke) viewer.stroke.push(viewer.cursor);
    else if (drag && (drag.moves ||= Math.hypot(event.clientX - drag.start[0], event.clientY - drag.start[1]) > 4)) {
      moveTo(drag.from, event);
    }
    viewer.draw();
  };
  canvas.onpointerup = canvas.onpointercancel = event => {
    touches.delete(event.pointerId);
    if (event.type === "pointerup" && drag && !drag.moves) useTool(viewer.stroke ?? [drag.from]);
    drag = viewer.stroke = null;
    viewer.draw();
  };
  canvas.onwheel = event => {
    event.preventDefault();
    viewer.zoom(event.deltaY < 0 ? 1.2 : 1 / 1.2, viewer.pointOf(event));
  };
}
