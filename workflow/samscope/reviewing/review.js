const byId = id => document.getElementById(id);
const token = new URLSearchParams(location.search).get("token");
const viewer = new Viewer(byId("view"), byId("overview"));
const PREPARED_AHEAD = 3, DOUBLE_CLICK_MS = 500;
// `mask` is null while the mask at `position` can't be read.
let position = null, mask = null, list = null, progress = null, tool = "include", turns = Promise.resolve();
// The changes since the reviewer last chose a mask, so that Undo can go back past Accept and Reject.
let trail = [];

async function ask(path, parameters = [], body = undefined) {
  const query = new URLSearchParams([["token", token], ...parameters]);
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
    if (error.status === 409) await choose(position).catch(() => {});
    say(error.message, true);
  });
}

// An action is for the mask on the screen, and is dropped if another is there by its turn.
function onShownMask(action) {
  const meant = mask?.position;
  inTurn(() => mask && meant === position && action());
}

async function open(next) {
  const [photo, shown] = [viewer.photo, mask?.image];
  [position, mask, viewer.photo, viewer.hidesMask, byId("shown").checked] = [next, null, null, false, true];
  history.replaceState(null, "", `#${position + 1}`);
  list.choose(position);
  if (!list.order.includes(position)) filterList();
  viewer.draw();
  say("");
  try {
    const opened = await ask(`/masks/${position}`, list.unchecked().slice(0, PREPARED_AHEAD).map(each => ["ahead", each]));
    viewer.photo = opened.image === shown && photo ? photo : await ask(`/masks/${position}/photo`);
    viewer.setMask(mask = opened);
    viewer.fit(false);
  } finally {
    describe();
  }
  await update();
}

function choose(next) {
  trail = [];
  return open(next);
}

function describe() {
  const { image, object, category, status } = mask ?? list.rows[position];
  byId("title").textContent = `${position + 1}. ${image}, object ${object} (${category}): ${status}`;
  byId("about").textContent = mask ? `Risk ${mask.risk.toFixed(2)}. ${mask.shape[1]} × ${mask.shape[0]} pixels. Saved in ${mask.file}` : "";
  byId("accept").disabled = byId("reject").disabled = !mask;
  byId("undo").disabled = !trail.length && !mask?.can_undo;
  byId("reset").disabled = !mask?.can_reset;
}

function filterList() {
  const { selectedIndex, value } = byId("class");
  const filters = { text: byId("search").value, status: byId("status").value, category: selectedIndex ? value : null };
  list.filter(byId("spot").checked ? progress.spot_check.positions : [...list.rows.keys()], filters);
  const matching = list.order.filter(list.matches).length;
  byId("order").textContent = byId("spot").checked ? "The spot check, in random order" : "Riskiest first";
  byId("listed").textContent = matching < list.positions.length ? `${matching} of ${list.positions.length} masks match.` : "";
}

// Fetches what has changed, in this tab or any other.
async function update() {
  const latest = await ask("/progress", [["since", progress.revision]]);
  if (latest.revision < progress.revision) return;
  const { total, counts, statuses, spot_check: check } = progress = latest;
  for (const [each, status] of Object.entries(statuses)) list.setStatus(Number(each), status);
  byId("counts").textContent = `${total - counts.unchecked} of ${total} masks are checked: ` +
    `${counts.accepted} accepted, ${counts.edited} edited and ${counts.rejected} rejected.`;
  byId("only").hidden = !check;
  byId("draw").disabled = Boolean(check?.left && !check.is_outdated) || !counts.unchecked;
  byId("outcome").textContent = check ? outcome(check, counts.unchecked) : "";
}

function outcome({ size, left, bad, others, found_since: found, most_bad: most, is_outdated: isOutdated }, unchecked) {
  if (isOutdated) return "The last spot check may not be of these masks, so it gives no bound. Start a new one.";
  if (left) return `${left} of the spot check's ${size} masks are still to check.`;
  const result = `You edited or rejected ${bad} of ${size} random masks.`;
  if (most === null) return `${result} You have since found ${found} more, which is past the bound that it gave. Start a new spot check.`;
  const outside = unchecked > others ? ` ${unchecked - others} more are unchecked now, and weren't drawn from.` : "";
  if (!others) return `${result} ${outside || "There are no others."}`;
  return `${result} With 95% confidence, at most ${most} of the other ${others} (${Math.ceil(100 * most / others)}%) are bad.${outside}`;
}

async function send(action, details = {}, version = mask.version) {
  viewer.setMask(mask = await ask(`/masks/${position}`, [], { version, action, ...details }));
  return mask.version !== version;
}

async function change(action, details = {}) {
  if (action === "click") say("SAM is answering. A photo's first click may wait for it to be encoded.");
  const hasChanged = await send(action, details);
  if (hasChanged || ["accept", "reject"].includes(action)) trail.push({ position, version: mask.version, hasChanged });
  if (!hasChanged && action === "click") say("SAM changes nothing for that click. Try the brush or the eraser.", true);
  else say("Saved.");
  describe();
  await update();
}

async function judge(action) {
  await change(action);
  const [next] = list.unchecked();
  if (next !== undefined) await open(next);
  else if (!progress.counts.unchecked) say("Every mask is checked.");
  else say(byId("spot").checked && !progress.spot_check.left ? "The spot check is done." : "Every listed mask is checked.");
}

async function undo() {
  let last = trail.pop();
  // Accepting an edited mask changes nothing. To undo that is only to go back to the mask.
  while (last && !last.hasChanged && last.position === position) last = trail.pop();
  if (last && last.position !== position) await open(last.position);
  if (mask && (last?.hasChanged ?? mask.can_undo)) {
    await send("undo", {}, last?.version);
    say("Undone.");
  }
  describe();
  await update();
}

async function step(by) {
  const next = list.order[list.order.indexOf(position) + by];
  if (next !== undefined) await choose(next);
}

// The list is made with no current mask, which might not belong in it.
function openFirst() {
  list.choose(null);
  filterList();
  return choose(list.unchecked()[0] ?? list.order[0] ?? position);
}

function positionInAddress() {
  const named = Number(location.hash.slice(1)) - 1;
  return named in list.rows ? named : null;
}

function setTool(name) {
  tool = name;
  viewer.radius = ["paint", "erase"].includes(tool) ? Number(byId("radius").value) : 0;
  document.querySelectorAll("[data-tool]").forEach(each => each.setAttribute("aria-pressed", each.dataset.tool === tool));
  viewer.draw();
}

function useTool(points) {
  if (viewer.hidesMask) return say("The mask is hidden, so nothing was changed. Show it first.", true);
  const [x, y] = points[0].map(Math.floor);
  const [action, details] = viewer.radius
    ? ["brush", { points, radius: viewer.radius / viewer.scale, erases: tool === "erase" }]
    : ["click", { x, y, includes: tool === "include" }];
  onShownMask(() => change(action, details));
}

// The second half of a double click or a double tap would judge the next mask unseen.
function judgeOnce(action) {
  let clickedAt = -Infinity;
  return ({ detail, timeStamp }) => {
    if (detail > 1 || (detail && timeStamp - clickedAt < DOUBLE_CLICK_MS)) return;
    if (detail) clickedAt = timeStamp;
    onShownMask(() => judge(action));
  };
}

const BUTTONS = {
  accept: judgeOnce("accept"),
  reject: judgeOnce("reject"),
  undo: () => inTurn(undo),
  reset: () => onShownMask(() => change("reset")),
  previous: () => inTurn(() => step(-1)),
  next: () => inTurn(() => step(1)),
  in: () => viewer.zoom(1.5),
  out: () => viewer.zoom(1 / 1.5),
  close: () => viewer.fit(false),
  fit: () => viewer.fit(true),
  draw: () => inTurn(async () => {
    await ask("/spot_check", [], { size: byId("size").value });
    await update();
    byId("filters").reset();
    byId("spot").checked = true;
    await openFirst();
  }),
};
for (const [id, action] of Object.entries(BUTTONS)) byId(id).onclick = action;
document.querySelectorAll("[data-tool]").forEach(each => each.onclick = () => setTool(each.dataset.tool));
byId("radius").oninput = () => setTool(tool);
byId("shown").onchange = event => Object.assign(viewer, { hidesMask: !event.target.checked }).draw();
byId("spot").onchange = () => inTurn(openFirst);
byId("filters").oninput = () => inTurn(filterList);
byId("filters").onsubmit = event => {
  event.preventDefault();
  document.activeElement.blur();
  inTurn(openFirst);
};
onhashchange = () => {
  const named = positionInAddress();
  if (named !== null) inTurn(() => choose(named));
};
watchPointers(viewer, useTool);

const KEYS = {
  a: "accept", r: "reject", z: "undo", ArrowLeft: "previous", ArrowRight: "next",
  "+": "in", "=": "in", "-": "out", o: "close", f: "fit", m: "shown",
};
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
document.onkeydown = event => {
  const { key, target } = event, name = KEYS[key] ?? KEYS[key.toLowerCase()];
  const isBrowsers = (event.ctrlKey || event.metaKey || event.altKey) && key !== "z";
  // Letters that are typed into the search or a menu must not accept or reject.
  if (isBrowsers || target.matches("select, [type=search]") || (key in ARROWS && target.matches("[type=range]"))) return;
  // A held key must not accept each mask as soon as it is shown.
  if (event.repeat && (key === "Enter" || ["accept", "reject"].includes(name))) return event.preventDefault();
  if (event.shiftKey && key in ARROWS) {
    viewer.cursor = viewer.cursor.map((at, axis) => at + 6 * ARROWS[key][axis] / viewer.scale);
    viewer.canvas.focus();
    viewer.draw();
  } else if (key === "Enter" && target === viewer.canvas) useTool([viewer.cursor]);
  else if (/^[1-4]$/.test(key)) document.querySelectorAll("[data-tool]")[key - 1].click();
  // Its button may still be disabled while an earlier change waits for its turn.
  else if (name === "undo") inTurn(undo);
  else if (name) byId(name).click();
  else return;
  event.preventDefault();
};

async function poll() {
  try {
    const [state] = await Promise.all([mask && ask(`/masks/${position}/state`).catch(() => null), update()]);
    byId("exports").textContent = (progress.is_exported ? "The exports hold all of your changes. " : "The exports will follow when you pause. ") +
      (!state ? "" : state.is_ready ? "SAM is ready for clicks." : "SAM is encoding this photo.");
  } catch {
    byId("exports").textContent = "";
  }
  setTimeout(poll, 1000);
}

setTool(tool);
inTurn(async () => {
  const answer = await ask("/list");
  progress = answer.progress;
  list = new MaskList(byId("list"), answer.rows, chosen => inTurn(() => choose(chosen)));
  byId("class").append(...[...new Set(list.rows.map(row => row.category))].sort().map(name => new Option(name, name)));
  filterList();
  setTimeout(poll, 1000);
  await update();
  await choose(positionInAddress() ?? list.unchecked()[0] ?? 0);
});
