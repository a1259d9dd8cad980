const data = JSON.parse(document.querySelector("#data").textContent);
const objects = data.objects.map((values, index) => ({
  ...Object.fromEntries(data.columns.map((name, column) => [name, values[column]])),
  picture: data.pictures[index],
}));
const median = objects.map((each) => each.iou).sort((a, b) => a - b)[objects.length >> 1];
const ORDERS = {
  worst: (each) => each.iou,
  typical: (each) => Math.abs(each.iou - median),
  best: (each) => -each.iou,
  overrated: (each) => each.iou - each.predicted_iou,
  thinnest: (each) => -(each.cpr ?? -1),
  faintest: (each) => each.separability ?? 2,
  smallest: (each) => each.area,
};
const PAGE = 24;
const [RIGHT, ADDED, MISSED] = [[255, 255, 255, 150], [255, 130, 0, 205], [40, 150, 255, 205]];
const DIMMED = [0, 0, 0, 90];
const $ = (selector) => document.querySelector(selector);
const fixed = (value) => (value === null ? "n/a" : value.toFixed(2));
let matches = [];
let browsed = [];
let opened = 0;
let isLeaving = false;
const selects = document.querySelectorAll(".sides select");

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function decode(text, width, height) {
  const mask = new Uint8Array(width * height);
  let start = 0;
  runLengths(text).forEach((length, index) => mask.fill(index % 2, start, (start += length)));
  return mask;
}

function masksLayer(truth, predicted, width, height) {
  const pixels = new ImageData(width, height);
  for (let at = 0; at < width * height; at++) {
    const colour = [DIMMED, MISSED, ADDED, RIGHT][(truth?.[at] ?? 0) + 2 * (predicted?.[at] ?? 0)];
    pixels.data.set(colour, 4 * ((at % height) * width + Math.floor(at / height)));
  }
  const layer = element("canvas", { width, height });
  layer.getContext("2d").putImageData(pixels, 0, 0);
  return layer;
}

function drawPrompt(pen, points, box, unit) {
  pen.lineWidth = unit;
  pen.strokeStyle = "#ffe000";
  if (box.length) pen.strokeRect(...box[0], box[1][0] - box[0][0], box[1][1] - box[0][1]);
  pen.strokeStyle = "#000";
  for (const [x, y, isInside] of points) {
    pen.beginPath();
    if (isInside) pen.arc(x, y, 3 * unit, 0, 2 * Math.PI);
    else pen.rect(x - 2.5 * unit, y - 2.5 * unit, 5 * unit, 5 * unit);
    pen.fillStyle = isInside ? "#2ee66b" : "#ff4fa0";
    pen.fill();
    pen.stroke();
  }
}

function view(picture, setting, layers, side, ariaLabel) {
  const canvas = element("canvas", { role: "img", ariaLabel, ariaBusy: "true" });
  const [place, , points, box] = picture.results[setting];
  const onload = ({ target: photo }) => {
    const { naturalWidth: width, naturalHeight: height } = photo;
    const scale = side / Math.max(width, height);
    [canvas.width, canvas.height] = [width, height].map((length) => Math.ceil(length * scale));
    const pen = canvas.getContext("2d");
    pen.fillRect(0, 0, canvas.width, canvas.height);
    pen.scale(scale, scale);
    pen.imageSmoothingEnabled = scale < 2;
    if (layers.includes("photo")) pen.drawImage(photo, 0, 0);
    const [truth, predicted] = [["truth", picture.truth], ["mask", picture.masks[place]]].map(
      ([name, runs]) => (layers.includes(name) ? decode(runs, width, height) : null),
    );
    if (truth || predicted) pen.drawImage(masksLayer(truth, predicted, width, height), 0, 0);
    if (layers.includes("prompt")) drawPrompt(pen, points, box, Math.max(side / 320, 2) / scale);
    canvas.ariaBusy = null;
  };
  element("img", { onload, src: picture.photo });
  return canvas;
}

const title = (each) => `${each.image}, object ${each.object}${each.category && ` (${each.category})`}`;

function card(each, among) {
  const layers = ["photo", "truth", "mask"];
  const shown = each.picture
    ? element(
        "button",
        { ariaLabel: `Enlarge ${title(each)}`, onclick: () => open(each, among) },
        view(each.picture, data.shown[0], layers, 400, "SAM's errors"),
      )
    : element("div", { className: "absent" }, "No picture, to keep this file small.");
  const figures = `tolerant F ${fixed(each.tolerant_f)}, predicted IoU ${fixed(each.predicted_iou)}`;
  const caption = [element("b", {}, `IoU ${fixed(each.iou)}`), " ", element("small", {}, figures)];
  caption.push(element("br"), element("span", { className: "name" }, title(each)));
  return element("figure", {}, shown, element("figcaption", {}, ...caption));
}

function showMore() {
  const cards = $("#cards");
  const start = cards.children.length;
  cards.append(...matches.slice(start, start + PAGE).map((each) => card(each, matches)));
  $("#more").hidden = cards.children.length === matches.length;
  $("#count").textContent = `Showing ${cards.children.length} of ${matches.length} objects.`;
  return cards.children[start];
}

const chosen = () => JSON.stringify([...document.querySelectorAll("#filters :is(input, select)")].map((each) => each.value));
let applied = "";

function filter() {
  applied = chosen();
  const [text, tag, order] = ["#search", "#kind", "#order"].map((id) => $(id).value);
  // A number matches only from its first digit or its leading zeros, so 1.png finds 001.png but not 11.png.
  const words = text.split(/\s+/).map((word) => {
    const escaped = word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
    return new RegExp(/^\d/.test(word) ? `(?<!\\d)0*${escaped}` : escaped, "i");
  });
  const category = $("#class")?.selectedIndex ? $("#class").value : null;
  matches = objects
    .filter((each) => words.every((word) => word.test(title(each))))
    .filter((each) => (!tag || each.tags.includes(tag)) && (category ?? each.category) === each.category)
    .sort((a, b) => ORDERS[order](a) - ORDERS[order](b));
  $("#cards").replaceChildren();
  showMore();
}

// Each card opens at the setting that it shows itself.
function open(each, among) {
  browsed = among;
  selects.forEach((select, side) => (select.selectedIndex = data.shown[side]));
  enlarge(among.indexOf(each));
  if (!isLeaving && history.state !== "viewer") history.pushState("viewer", "");
}

// The viewer has an entry in the history for as long as it is open, so that Back closes it.
function leaveHistory() {
  if ($("dialog").open || isLeaving || history.state !== "viewer") return;
  isLeaving = true;
  history.back();
}

function followHistory() {
  if (isLeaving) {
    isLeaving = false;
    if ($("dialog").open) history.pushState("viewer", ""); // It was opened again meanwhile.
  } else if (history.state === "viewer" && browsed.length) enlarge(opened);
  else $("dialog").close();
}

function enlarge(index) {
  const each = browsed[(opened = index)];
  const ticked = [...document.querySelectorAll("[name=layer]:checked")];
  const isApart = $("#apart").checked;
  const isOverlaid = !isApart && ticked.filter((box) => ["truth", "mask"].includes(box.value)).length === 2;
  $("#title").textContent = title(each);
  $("#second").hidden = !$("#compare").checked;
  [$("#overlaid").hidden, $("#separate").hidden] = [!isOverlaid, isOverlaid];
  const sides = [...document.querySelectorAll(".sides > div:not([hidden])")];
  const settings = sides.map((side) => side.querySelector("select").selectedIndex);
  const picture = settings.some((setting) => each.picture.cut?.includes(setting)) ? each.picture.wide : each.picture;
  sides.forEach((side, place) => {
    const views = (isApart ? ticked.map((box) => [box]) : [ticked]).map((boxes) => {
      const layers = boxes.map((box) => box.value);
      const name = boxes.map((box) => box.parentNode.textContent.trim()).join(", ");
      // Points mean nothing without the photo under them.
      if (isApart && layers[0] === "prompt") layers.push("photo");
      const canvas = view(picture, settings[place], layers, 1000, name);
      return element("figure", {}, canvas, element("figcaption", {}, name));
    });
    side.querySelector("b").textContent = `IoU ${fixed(picture.results[settings[place]][1])}`;
    side.querySelector(".views").replaceChildren(...views);
    side.querySelector(".views").classList.toggle("apart", isApart);
  });
  if (!$("dialog").open) $("dialog").showModal();
}

function step(direction) {
  let index = opened;
  do index = (index + direction + browsed.length) % browsed.length;
  while (!browsed[index].picture);
  enlarge(index);
}

function showExamples() {
  const first = (order) => objects.filter((each) => each.picture).sort((a, b) => ORDERS[order](a) - ORDERS[order](b))[0];
  const examples = new Map(["typical", "worst", "best"].map((order) => [first(order), order]));
  const ordered = [...examples.keys()].sort((a, b) => a.iou - b.iou);
  $("#examples").append(...ordered.map((each) => {
    const figure = card(each, ordered);
    const name = { worst: "The worst", typical: "The median", best: "The best" }[examples.get(each)];
    figure.lastChild.replaceChildren(element("b", {}, name), `: IoU ${fixed(each.iou)}`);
    return figure;
  }));
}

for (const select of selects) select.append(...data.settings.map((name) => element("option", {}, name)));
$("#filters").oninput = filter;
$("#more").onclick = () => showMore().querySelector("button")?.focus();
$("dialog").onchange = () => enlarge(opened);
$("#previous").onclick = () => step(-1);
$("#next").onclick = () => step(1);
$("#close").onclick = () => $("dialog").close();
$("dialog").onkeydown = ({ key, target }) => {
  if (!target.matches("select") && ["ArrowLeft", "ArrowRight"].includes(key)) step(key === "ArrowLeft" ? -1 : 1);
};
$("dialog").onclose = leaveHistory;
addEventListener("popstate", followHistory);
addEventListener("beforeprint", () => $("dialog").close());
// After Back, the browser restores the filters' values only once this script has run.
addEventListener("pageshow", () => setTimeout(() => chosen() === applied || filter()));
showExamples();
filter();
