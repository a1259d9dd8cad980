const byId = id => document.getElementById(id);
const token = new URLSearchParams(location.search).get("token");
const viewer = new Viewer(byId("view"), byId("overview"));
const LISTED = 40;
// `mask` is null while the mask at `position` can't be read.
let position = 0, mask = null, progress = null, tool = "include", turns = Promise.resolve();

async function ask(path, parameters = [], body = undefined) {
  const query = new URLSearchParams([["token", token], ...parameters]);
  if (byId("spot").checked) query.set("spot", "");
  const post = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(`${path}?${query}`, body && post).catch(() => {
    throw new Error("The server isn't answering, so your last change may not be saved. Start `samscope review` again.");
  });
  if (!response.ok) throw Object.assign(new Error((await response.json()).error), { status: response.status });
  return path.endsWith("photo") ? createImageBitmap(await response.blob()) : response.json();
}

function say(text, isProblem = false) {
  byId("message").textContent = text;
  byId("message").classList.toggle("problem", isProblem);
}

// Actions take turns, so that each starts from the mask that the one before it left.
function inTurn(action) {
  turns = turns.then(action).catch(async error => {
    if (error.status === 409) await open(position).catch(() => {});
    say(error.message, true);
  });
}

// An action is for the mask on the screen, and is dropped if another is there by its turn.
function onShownMask(action) {
  const meant = mask?.position;
  inTurn(() => meant === position && action());
}

async function open(next) {
  const [photo, shown] = [viewer.photo, mask?.image];
  [position, mask, viewer.photo] = [next, null, null];
  viewer.draw();
  say("");
  await list();
  const opened = await ask(`/masks/${position}`);
  viewer.photo = opened.image === shown ? photo : await ask(`/masks/${position}/photo`);
  show(opened);
  viewer.fit(false);
}

function show(shown) {
  mask = shown;
  viewer.setMask(mask);
  byId("title").textContent = `${position + 1}. ${mask.image}, object ${mask.object} (${mask.category}): ${mask.status}`;
  byId("about").textContent = `Risk ${mask.risk.toFixed(2)}. ${mask.shape[1]} × ${mask.shape[0]} pixels. Saved in ${mask.file}`;
  byId("undo").disabled = !mask.can_undo;
}

function order() {
  return byId("spot").checked ? progress.spot_check.positions : Array.from(Array(progress?.total ?? LISTED).keys());
}

async function list() {
  const start = Math.max(order().indexOf(position) - 8, 0);
  const answer = await ask("/list", order().slice(start, start + LISTED).map(each => ["position", each]));
  byId("list").replaceChildren(...answer.rows.map(row => {
    const [item, button, name, status] = ["li", "button", "span", "span"].map(tag => document.createElement(tag));
    name.textContent = `${row.position + 1}. ${row.image}, ${row.object}`;
    status.textContent = status.className = row.status;
    button.append(name, status);
    button.setAttribute("aria-current", row.position === position);
    button.onclick = () => inTurn(() => open(row.position));
    item.append(button);
    return item;
  }));
  showProgress(answer.progress);
}

function showProgress(latest) {
  const { total, counts, spot_check: check } = progress = latest;
  byId("counts").textContent = `${total - counts.unchecked} of ${total} masks are checked: ` +
    `${counts.accepted} accepted, ${counts.edited} edited and ${counts.rejected} rejected.`;
  byId("order").textContent = byId("spot").checked ? "The spot check, in random order" : "Riskiest first";
  byId("only").hidden = !check;
  byId("draw").disabled = Boolean(check?.left) || !counts.unchecked;
  if (!check) return;
  const share = Math.ceil(100 * check.most_bad / check.others);
  const bound = check.others
    ? `With 95% confidence, at most ${check.most_bad} of the other ${check.others} (${share}%) are bad.`
    : "There are no others.";
  byId("outcome").textContent = check.left
    ? `${check.left} of the spot check's ${check.size} masks are still to check.`
    : `You edited or rejected ${check.bad} of ${check.size} random masks. ${bound}`;
}

async function change(action, details = {}) {
  if (!mask) return;
  const before = mask.version;
  if (action === "click") say("SAM is answering. A photo's first click may wait for it to be encoded.");
  show(await ask(`/masks/${position}`, [], { version: before, action, ...details }));
  const isIdle = action === "click" && mask.version === before;
  say(isIdle ? "SAM changes nothing for that click. Try the brush or the eraser." : "Saved.", isIdle);
  await list();
}

async function judge(action) {
  if (!mask) return;
  await change(action);
  const [next] = await ask("/next", [["after", position]]);
  if (next === undefined) say(byId("spot").checked ? "The spot check is done." : "Every mask is checked.");
  else await open(next);
}

async function step(by) {
  const next = order()[order().indexOf(position) + by];
  if (next !== undefined) await open(next);
}

function setTool(name) {
  tool = name;
  viewer.radius = ["paint", "erase"].includes(tool) ? Number(byId("radius").value) : 0;
  document.querySelectorAll("[data-tool]").forEach(each => each.setAttribute("aria-pressed", each.dataset.tool === tool));
  viewer.draw();
}

function useTool(points) {
  const [x, y] = points[0].map(Math.floor);
  const [action, details] = viewer.radius
    ? ["brush", { points, radius: viewer.radius / viewer.scale, erases: tool === "erase" }]
    : ["click", { x, y, includes: tool === "include" }];
  onShownMask(() => change(action, details));
}

let drag = null;
viewer.canvas.oncontextmenu = event => event.preventDefault();
viewer.canvas.onpointerdown = event => {
  viewer.canvas.setPointerCapture(event.pointerId);
  drag = { from: viewer.pointOf(event), start: [event.clientX, event.clientY], moves: event.button !== 0 };
  if (viewer.radius && !drag.moves) viewer.stroke = [drag.from];
};
viewer.canvas.onpointermove = event => {
  const [x, y] = viewer.cursor = viewer.pointOf(event);
  if (viewer.stroke) viewer.stroke.push([x, y]);
  else if (drag && (drag.moves ||= Math.hypot(event.clientX - drag.start[0], event.clientY - drag.start[1]) > 4)) {
    viewer.x += drag.from[0] - x;
    viewer.y += drag.from[1] - y;
  }
  viewer.draw();
};
viewer.canvas.onpointerup = () => {
  if (drag && !drag.moves) useTool(viewer.stroke ?? [drag.from]);
  drag = viewer.stroke = null;
};
viewer.canvas.onwheel = event => {
  event.preventDefault();
  viewer.zoom(event.deltaY < 0 ? 1.2 : 1 / 1.2, viewer.pointOf(event));
};

const BUTTONS = {
  accept: () => onShownMask(() => judge("accept")),
  reject: () => onShownMask(() => judge("reject")),
  undo: () => onShownMask(() => change("undo")),
  previous: () => inTurn(() => step(-1)),
  next: () => inTurn(() => step(1)),
  in: () => viewer.zoom(1.5),
  out: () => viewer.zoom(1 / 1.5),
  fit: () => viewer.fit(true),
  draw: () => inTurn(async () => {
    progress = await ask("/spot_check", [], { size: byId("size").value });
    byId("spot").checked = true;
    await open(order()[0]);
  }),
};
for (const [id, action] of Object.entries(BUTTONS)) byId(id).onclick = action;
document.querySelectorAll("[data-tool]").forEach(each => each.onclick = () => setTool(each.dataset.tool));
byId("radius").oninput = () => setTool(tool);
byId("shown").onchange = event => Object.assign(viewer, { hidesMask: !event.target.checked }).draw();
byId("spot").onchange = () => inTurn(async () => open((await ask("/next"))[0] ?? order()[0]));

const KEYS = {
  a: "accept", r: "reject", z: "undo", ArrowLeft: "previous", ArrowRight: "next",
  "+": "in", "=": "in", "-": "out", f: "fit", m: "shown",
};
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
document.onkeydown = event => {
  const { key, target } = event, name = KEYS[key] ?? KEYS[key.toLowerCase()];
  const isBrowsers = (event.ctrlKey || event.metaKey || event.altKey) && key !== "z";
  if (isBrowsers || (key in ARROWS && target.matches("select, [type=range]"))) return;
  if (event.shiftKey && key in ARROWS) {
    viewer.cursor = viewer.cursor.map((at, axis) => at + 6 * ARROWS[key][axis] / viewer.scale);
    viewer.canvas.focus();
    viewer.draw();
  } else if (key === "Enter" && target.matches("body, canvas")) useTool([viewer.cursor]);
  else if (/^[1-4]$/.test(key)) document.querySelectorAll("[data-tool]")[key - 1].click();
  // A held key must not accept each mask as soon as it is shown.
  else if (name && !(event.repeat && ["accept", "reject"].includes(name))) byId(name).click();
  else return;
  event.preventDefault();
};

setInterval(() => mask && ask(`/masks/${position}/state`).then(state => {
  byId("exports").textContent = (state.is_exported ? "The exports hold all of your changes. " : "The exports will follow when you pause. ") +
    (state.is_ready ? "SAM is ready for clicks." : "SAM is encoding this photo.");
}, () => byId("exports").textContent = ""), 1000);

setTool(tool);
inTurn(async () => open((await ask("/next"))[0] ?? 0));
