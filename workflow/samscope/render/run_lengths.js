// COCO's run lengths go down each column, and start with the background. A character holds five bits
// of a run, and from the fourth on, a run is stored as its difference from the one before the last.
function runLengths(text) {
  const runs = [];
  for (let at = 0; at < text.length; ) {
    let [value, shift, bits] = [0, 0, 32];
    for (; bits & 32; shift += 5) {
      bits = text.charCodeAt(at++) - 48;
      value += (bits & 31) * 2 ** shift;
    }
    if (bits & 16) value -= 2 ** shift;
    runs.push(value + (runs.length > 2 ? runs.at(-2) : 0));
  }
  return runs;
}
