// Fetch what a large page leaves out at first, such as its charts. It has a pace of its own, so the table keeps up.

import { drawCharts } from "./charts.js";
import { morph } from "./morph.js";
import { request } from "./service.js";

const MS_AT_LEAST = 5000;
let shown, due = 0;

export async function refreshDetails() {
  const [box, started] = [document.querySelector("[data-part]"), performance.now()];
  if (!box || started < due) return;
  due = Infinity;
  try {
    const html = await (await request(box.dataset.part + location.search)).text();
    if (shown?.box !== box || shown.html !== html) morph(box, html);
    shown = { box, html };
    await drawCharts();
  } catch (problem) {
    if (!problem.status) throw problem;
    // Where the service is down or refuses, the page's own refresh says so too.
    const status = box.querySelector(":scope > [role=status]");
    if (status) status.textContent = `${problem.message} This page will try again.`;
  } finally {
    // Drawing counts here: the page does not answer while it draws so much.
    due = performance.now() + Math.max(MS_AT_LEAST, 4 * (performance.now() - started));
  }
}
