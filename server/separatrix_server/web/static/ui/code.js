// Lines to paste elsewhere.

import { h } from "./dom.js";
import { showToast } from "./toast.js";
import { button } from "./widgets.js";

/** Only a page on HTTPS or loopback has the clipboard. Elsewhere the text is left selected. */
async function copy(block) {
  const text = block.textContent;
  const holds = () => block.isConnected && block.textContent === text;
  try {
    await navigator.clipboard.writeText(text);
    showToast("good", "Copied.", holds);
  } catch {
    getSelection().selectAllChildren(block);
    showToast("", "The text is selected. Copy it with the keyboard or the menu.", holds);
  }
}

export function codeBlock(label, text) {
  const action = ({ target }) => copy(target.closest(".code").querySelector("pre"));
  return h(
    "div.code",
    h(
      "div.heading",
      h("h4", label),
      button("Copy", action, { "aria-label": `Copy: ${label}`, classes: "plain" }),
    ),
    h("pre", { tabindex: 0, "aria-label": label }, text),
  );
}
