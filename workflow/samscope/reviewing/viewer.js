// Draws a photo with its mask and box, at any zoom. Points are in the photo's own pixels.
class Viewer {
  constructor(canvas, overview) {
    Object.assign(this, { canvas, overview, scale: 1, x: 0, y: 0, cursor: [0, 0], stroke: null });
    new ResizeObserver(() => this.draw()).observe(canvas);
  }

  setMask({ mask, shape: [height, width], box, clicks, status }) {
    Object.assign(this, { width, height, box, clicks, isRejected: status === "rejected" });
    // Runs go down the columns. A path of them stays sharp at any zoom, and small for any photo.
    this.path = new Path2D();
    this.outline = new Path2D();
    this.bounds = box ? [...box] : [width, height, 0, 0];
    // Where a run begins or ends, in each column and in the one to its left.
    const ends = new Map();
    let start = 0;
    runLengths(mask).forEach((length, index) => {
      for (let at = start; index % 2 && at < start + length; ) {
        const x = Math.floor(at / height), y = at % height;
        const run = Math.min(start + length - at, height - y);
        this.path.rect(x, y, 1, run);
        for (const end of [y, y + run]) {
          this.outline.moveTo(x, end);
          this.outline.lineTo(x + 1, end);
        }
        for (const side of [x, x + 1]) (ends.get(side) ?? ends.set(side, []).get(side)).push(y, y + run);
        const [x0, y0, x1, y1] = this.bounds;
        this.bounds = [Math.min(x0, x), Math.min(y0, y), Math.max(x1, x), Math.max(y1, y + run - 1)];
        at += run;
      }
      start += length;
    });
    // Between each pair of those ends, only one of the two columns is in the mask.
    for (const [x, rows] of ends) {
      rows.sort((a, b) => a - b);
      for (let n = 0; n < rows.length; n += 2) {
        if (rows[n] === rows[n + 1]) continue;
        this.outline.moveTo(x, rows[n]);
        this.outline.lineTo(x, rows[n + 1]);
      }
    }
    if (this.bounds[0] > this.bounds[2]) this.bounds = [0, 0, width, height];
    this.draw();
  }

  fit(isWhole) {
    if (!this.photo) return;
    const [x0, y0, x1, y1] = isWhole ? [0, 0, this.width, this.height] : this.bounds;
    const margin = isWhole || !this.box ? 1 : 1.5;
    const { clientWidth, clientHeight } = this.canvas;
    this.scale = Math.min(clientWidth / (x1 - x0 + 1), clientHeight / (y1 - y0 + 1), 24) / margin;
    this.cursor = [this.x, this.y] = [(x0 + x1) / 2, (y0 + y1) / 2];
    this.draw();
  }

  // Gives the object's middle if that is in view, and otherwise the view's.
  focus() {
    const [x0, y0, x1, y1] = this.bounds, [x, y] = [(x0 + x1) / 2, (y0 + y1) / 2];
    const [across, down] = [this.canvas.clientWidth, this.canvas.clientHeight].map(n => n / this.scale / 2);
    return Math.abs(x - this.x) < across && Math.abs(y - this.y) < down ? [x, y] : [this.x, this.y];
  }

  zoom(factor, point) {
    if (!this.photo) return;
    const [x, y] = point ?? this.focus();
    const scale = Math.min(Math.max(this.scale * factor, 0.02), 64), kept = this.scale / scale;
    Object.assign(this, { scale, x: x + (this.x - x) * kept, y: y + (this.y - y) * kept });
    this.draw();
  }

  pointOf(event) {
    const { left, top, width, height } = this.canvas.getBoundingClientRect();
    return [
      this.x + (event.clientX - left - width / 2) / this.scale,
      this.y + (event.clientY - top - height / 2) / this.scale,
    ];
  }

  draw() {
    const { canvas, scale, photo } = this, pen = canvas.getContext("2d");
    [canvas.width, canvas.height] = [canvas.clientWidth, canvas.clientHeight].map(n => n * devicePixelRatio);
    if (!photo || !this.path) return void (this.overview.hidden = true);
    const zoom = scale * devicePixelRatio;
    pen.setTransform(zoom, 0, 0, zoom, canvas.width / 2 - this.x * zoom, canvas.height / 2 - this.y * zoom);
    pen.imageSmoothingEnabled = scale < 2;
    pen.drawImage(photo, 0, 0);
    if (!this.hidesMask) this.drawMask(pen);
    pen.lineWidth = 1.5 / scale;
    pen.strokeStyle = "#00c8ff";
    if (this.box) {
      const [x0, y0, x1, y1] = this.box;
      pen.strokeRect(x0, y0, x1 - x0 + 1, y1 - y0 + 1);
    }
    for (const [x, y, includes] of this.clicks) {
      pen.fillStyle = includes ? "#00c85a" : "#dc0000";
      pen.beginPath();
      pen.arc(x + 0.5, y + 0.5, 4 / scale, 0, 7);
      pen.fill();
    }
    this.drawTool(pen);
    this.drawOverview();
  }

  // A light line within a dark one can be seen on a photo of any colour.
  drawMask(pen) {
    pen.fillStyle = this.isRejected ? "#ff403060" : "#ff30e050";
    pen.fill(this.path);
    pen.lineCap = "square";
    for (const [colour, width] of [["#000", 3], [this.isRejected ? "#ff4030" : "#fff", 1.25]]) {
      Object.assign(pen, { strokeStyle: colour, lineWidth: width / this.scale }).stroke(this.outline);
    }
  }

  drawTool(pen) {
    const [x, y] = this.cursor, arm = 8 / this.scale;
    pen.beginPath();
    if (this.radius) pen.arc(x, y, this.radius / this.scale, 0, 7);
    for (const [across, down] of [[arm, 0], [0, arm]]) {
      pen.moveTo(x - across, y - down);
      pen.lineTo(x + across, y + down);
    }
    pen.stroke();
    if (!this.stroke) return;
    Object.assign(pen, { lineCap: "round", lineJoin: "round", strokeStyle: "#00c8ff80" });
    pen.lineWidth = 2 * this.radius / this.scale;
    pen.beginPath();
    for (const point of [this.stroke[0], ...this.stroke]) pen.lineTo(...point);
    pen.stroke();
  }

  drawOverview() {
    const { overview, canvas, scale } = this, shrink = 130 / Math.max(this.width, this.height);
    const [across, down] = [canvas.clientWidth / scale, canvas.clientHeight / scale];
    overview.hidden = across >= this.width && down >= this.height;
    [overview.width, overview.height] = [this.width, this.height].map(n => Math.ceil(n * shrink));
    const pen = overview.getContext("2d");
    pen.scale(shrink, shrink);
    pen.drawImage(this.photo, 0, 0);
    Object.assign(pen, { strokeStyle: "#ffe119", lineWidth: 2 / shrink });
    pen.strokeRect(this.x - across / 2, this.y - down / 2, across, down);
  }
}
