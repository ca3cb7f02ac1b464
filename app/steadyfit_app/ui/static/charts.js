// Draw each chart's Vega-Lite spec, at the width that the window leaves it.

const OPTIONS = {
  ast: true, // Vega then interprets its expressions, which the Content-Security-Policy would not let it compile.
  renderer: "svg",
  actions: false,
  defaultStyle: false,
  tooltip: { disableDefaultStyle: true },
};
const AXIS_WIDTH = 72;
const drawn = new Map();
let drawing = Promise.resolve();
let spent = 0;

// How long drawing has kept this page busy so far, in milliseconds.
export const msSpentDrawing = () => spent;

// One pass at a time, so that an older chart never replaces a newer one.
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
    const [text, width, before] = [box.dataset.spec, box.clientWidth, drawn.get(box)];
    if (before?.text === text && before.width === width) continue;
    await import("./vega.js");
    await new Promise((resolve) => setTimeout(resolve)); // so that the page is painted, and answers, between charts
    const started = performance.now();
    const spec = JSON.parse(text);
    if (spec.width) {
      spec.width = Math.max(width - AXIS_WIDTH, 180);
      spec.height = Math.min(spec.height, Math.round(0.75 * spec.width));
    }
    const rendered = document.createElement("div");
    const { finalize } = await window.vegaEmbed(rendered, spec, OPTIONS);
    before?.finalize();
    box.replaceChildren(rendered);
    drawn.set(box, { text, width, finalize });
    spent += performance.now() - started;
  }
}
