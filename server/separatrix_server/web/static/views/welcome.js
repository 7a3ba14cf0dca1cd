// What an empty server shows.

import { post } from "../api.js";
import { h } from "../dom.js";
import { jobsLink } from "../links.js";
import { attempt, caption, card } from "../widgets.js";

function snippets({ grpc_port, open, tls }) {
  const address = `${location.hostname}:${grpc_port}`;
  const python = `from separatrix import Client

X, y = [[3, 3], [4, 3], [1, 1]], [1, 1, -1]
with Client("${address}"${open ? "" : ', token="…"'}${tls ? ", tls=True" : ""}) as client:
    client.train("first", X, y, algorithm="perceptron")
    print(client.predict("first", [[4, 4]]))`;
  const variables = [`ADDRESS=${address}`, !open && "TOKEN=…", tls && "TLS=true"].filter(Boolean);
  const shell = `${variables.map((variable) => `export SEPARATRIX_${variable}\n`).join("")}
printf 'a,b,kind\\n3,3,big\\n4,3,big\\n1,1,small\\n' > first.csv
separatrix train first first.csv --target kind
separatrix predict first first.csv`;
  return [card("From Python", h("pre", python)), card("From a shell", h("pre", shell))];
}

function textbookCard() {
  const outlet = h("div.stack");
  const onclick = attempt(outlet, async () => {
    await post("textbook");
    location.hash = jobsLink({});
  });
  return card(
    "Nothing has been trained yet",
    h(
      "p",
      "Start a fit from anywhere, and it appears here as it runs. Or begin with the classics: the perceptron on three points, four classifiers on nine, and a least-squares line.",
    ),
    h(
      "div.row",
      h("button.primary", { onclick }, "Train the textbook examples"),
      caption("Seven small models, named textbook-…"),
    ),
    outlet,
  );
}

export const welcome = (session) => [textbookCard(), h("div.columns", snippets(session))];
