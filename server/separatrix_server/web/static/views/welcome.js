// What an empty server shows.

import { call, session } from "../server/calls.js";
import { codeBlock } from "../ui/code.js";
import { h } from "../ui/dom.js";
import { jobsLink } from "../ui/links.js";
import { Action } from "../ui/remote.js";
import { button, caption, card, failure } from "../ui/widgets.js";
import { grpcAddress, python } from "./snippets.js";
import { TEXTBOOK } from "./textbook.js";

const fromPython = () =>
  python(
    "X, y = [[3, 3], [4, 3], [1, 1]], [1, 1, -1]",
    'client.train("first", X, y, algorithm="perceptron")',
    'print(client.predict("first", [[4, 4]]))',
  );

function fromAShell() {
  const variables = [
    `ADDRESS=${grpcAddress()}`,
    !session.open && "TOKEN=…",
    session.tls && "TLS=true",
  ];
  return [
    ...variables.filter(Boolean).map((variable) => `export SEPARATRIX_${variable}`),
    "",
    "printf 'a,b,kind\\n3,3,big\\n4,3,big\\n1,1,small\\n' > first.csv",
    "separatrix train first first.csv --target kind",
    "separatrix predict first first.csv",
  ].join("\n");
}

async function trainTextbook() {
  for (const request of TEXTBOOK) await call("Train", request);
  location.hash = jobsLink();
}

export class Welcome {
  #action = new Action();

  view() {
    const train = () => this.#action.run(trainTextbook);
    return [
      card(
        "Nothing has been trained yet",
        h(
          "p",
          "Start a fit from anywhere, and it appears here. Or begin with the classics: the perceptron on three points, four classifiers on nine, and a least-squares line.",
        ),
        h(
          "div.row",
          button("Train the textbook examples", train, { classes: "primary" }),
          caption("Seven small models, named textbook-…"),
        ),
        failure(this.#action.error),
      ),
      h(
        "div.columns",
        h("section.card", codeBlock("From Python", fromPython())),
        h("section.card", codeBlock("From a shell", fromAShell())),
      ),
    ];
  }
}
