import { request } from "../server/http.js";
import { setToken } from "../server/token.js";
import { h } from "../ui/dom.js";
import { Action } from "../ui/remote.js";
import { redraw } from "../ui/screen.js";
import { caption, failure, field } from "../ui/widgets.js";

export function signInPage() {
  const action = new Action();
  const onsubmit = (event) => {
    event.preventDefault();
    const token = event.target.querySelector("input").value.trim();
    action.run(async () => {
      await request("api/session", { token });
      setToken(token);
    });
  };
  const oninput = () => {
    action.error = null;
    redraw();
  };
  // It has no name, so that no way of submitting the form can put it in an address.
  const input = h("input", {
    type: "password",
    required: true,
    pattern: "[ -~]+",
    autocomplete: "off",
    oninput,
  });
  const hint = caption(
    "It is the server's ",
    h("code", "SEPARATRIX_TOKEN"),
    ", or is in the file that ",
    h("code", "separatrix serve"),
    " named when it started. It is kept until you sign out or close the last of these tabs.",
  );
  return {
    title: () => "Sign in",
    view: () =>
      h(
        "form.card.alone",
        { onsubmit },
        h("h1", "Sign in"),
        field("Token", input),
        h("button.primary", "Sign in"),
        failure(action.error),
        hint,
      ),
  };
}
