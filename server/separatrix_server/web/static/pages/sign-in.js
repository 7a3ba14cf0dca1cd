import { get } from "../api.js";
import { fill, h } from "../dom.js";
import { setToken } from "../token.js";
import { attempt, caption, field } from "../widgets.js";

export function signInPage(main) {
  document.title = "Sign in · Separatrix";
  // It has no name, so that no way of submitting the form can put it in an address.
  const input = h("input", {
    type: "password",
    required: true,
    pattern: "[ -~]+",
    autocomplete: "off",
  });
  const outlet = h("div.stack");
  const onsubmit = attempt(outlet, async () => {
    const token = input.value.trim();
    await get("session", { token });
    setToken(token);
  });
  const hint = caption(
    "It is the server's ",
    h("code", "SEPARATRIX_TOKEN"),
    ", or is in the file that ",
    h("code", "separatrix serve"),
    " named when it started. It is kept until the last of these tabs is closed.",
  );
  fill(
    main,
    h(
      "form.card.alone",
      { onsubmit },
      h("h1", "Sign in"),
      field("Token", input),
      h("button.primary", "Sign in"),
      outlet,
      hint,
    ),
  );
  input.focus();
}
