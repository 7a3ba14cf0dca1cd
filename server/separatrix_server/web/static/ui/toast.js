// Says what an act did. It floats over the page, so that nothing moves under the pointer.

import { h } from "./dom.js";
import { redraw } from "./screen.js";
import { button } from "./widgets.js";

let shown = null;

/** It stays until it is closed, the page is left, or holds() is false. */
export function showToast(tone, text, holds = () => true) {
  shown = { tone, text, holds };
  redraw();
}

export function hideToast() {
  shown = null;
  redraw();
}

export function toast() {
  if (shown && !shown.holds()) shown = null;
  const close = button("×", hideToast, { classes: "plain", "aria-label": "Dismiss" });
  return h(
    "div.toasts",
    { role: "status" },
    shown && h(`div.toast.${shown.tone}`, h("p", shown.text), close),
  );
}
