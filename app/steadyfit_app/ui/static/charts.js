// Draw each chart's Vega-Lite spec, at the width that the window leaves it.

const OPTIONS = {
  ast: true, // Vega then interprets its expressions, which the Content-Security-Policy would not let it compile.
  renderer: "svg",
  actions: false,
  defaultStyle: false,
  tooltip: { disableDefaultStyle: true },
};
const ROOM_FOR_THE_AXIS = 72;
const drawn = new Map();
let drawing = Promise.resolve();

// One pass at a time, so that an older picture never replaces a newer one.
export function drawCharts() {
  drawing = drawing.catch(() => {}).then(drawChanged);
  return drawing;
}

async function drawChanged() {
  for (const [box, { finalize }] of drawn) {
    if (box.isConnected) continue;
    finalize();
    drawn.delete(box);
  }
  for (const box of document.querySelectorAll(".chart")) {
    const [text, room, before] = [box.dataset.spec, box.clientWidth, drawn.get(box)];
    if (before?.text === text && before.room === room) continue;
    await import("./vega.js");
    const spec = JSON.parse(text);
    if (spec.width) {
      spec.width = Math.max(room - ROOM_FOR_THE_AXIS, 180);
      spec.height = Math.min(spec.height, Math.round(0.75 * spec.width));
    }
    const picture = document.createElement("div");
    const { finalize } = await window.vegaEmbed(picture, spec, OPTIONS);
    before?.finalize();
    box.replaceChildren(picture);
    drawn.set(box, { text, room, finalize });
  }
}
