// Fill the shell with this address's part, and keep it up to date.

import { drawCharts, msSpentDrawing } from "./charts.js";
import { refreshDetails } from "./details.js";
import { main, showRefusal, updateHeader, warn } from "./frame.js";
import * as list from "./list.js";
import { morph } from "./morph.js";
import { request } from "./service.js";

const MS_WHILE_ACTIVE = 1000;
const MS_AT_REST = 5000;
let timer, shown, latest = 0, isUnreachable = false;

// Time that stands still while a chart is drawn, which is no work for the service.
const clock = () => performance.now() - msSpentDrawing();

export async function refresh() {
  clearTimeout(timer);
  const [sequence, started] = [++latest, clock()];
  let pause = MS_AT_REST;
  try {
    const html = await (await request(location.pathname.replace("/ui", "/ui/parts") + location.search)).text();
    if (sequence !== latest) return;
    if (isUnreachable) warn(null);
    isUnreachable = false;
    if (html !== shown) show(html);
    drawCharts().then(refreshDetails).catch((problem) => warn(problem.message));
    if (main.firstElementChild.dataset.isActive === "True") pause = MS_WHILE_ACTIVE;
  } catch (problem) {
    if (sequence !== latest) return;
    if (problem.status < 500) {
      shown = undefined;
      return showRefusal(problem);
    }
    isUnreachable = true;
    warn(`${problem.message} This page will try again.`);
  }
  // A large page asks less often, so that watching it leaves the service free for others.
  pause = Math.max(pause, 4 * (clock() - started));
  if (sequence === latest) timer = setTimeout(() => document.hidden || refresh(), pause);
}

function show(html) {
  if (!shown) {
    // For one frame, results.css lays out only the first rows of a long table, so that they are seen sooner.
    main.classList.add("first-frame");
    requestAnimationFrame(() => setTimeout(() => main.classList.remove("first-frame")));
  }
  morph(main, html);
  shown = html;
  list.showChosen();
  updateHeader();
}
