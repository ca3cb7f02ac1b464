// Bring a page up to date in place, so that focus, scrolling and half-typed text survive.

import { Idiomorph } from "./idiomorph.esm.js";

const callbacks = {
  beforeNodeMorphed(old, fresh) {
    // A script or the user owns what is in it. It needs an id, by which it is found when its neighbours change.
    if (old.matches?.("[data-keep]") && fresh.matches("[data-keep]")) return false;
    if (old.matches?.("input:not([type=checkbox]), textarea")) {
      // A field shows its new default, unless someone has typed in it. Cancel goes back to that default.
      if (old.defaultValue !== fresh.defaultValue) old.defaultValue = fresh.defaultValue;
      return false;
    }
    return true;
  },
  // The service sends a chart's box empty, and charts.js draws in it.
  beforeNodeRemoved: (node) => !node.parentElement?.matches(".chart"),
  beforeAttributeUpdated: (name) => !["open", "aria-busy"].includes(name),
};

// Make the children of `parent` those that `html` describes.
export const morph = (parent, html) => Idiomorph.morph(parent, html, { morphStyle: "innerHTML", callbacks });
