// Why this answer?

import { answerView, reasonsView } from "../../record/answer.js";
import { RecordForm } from "../../record/form.js";
import { call, may } from "../../server/calls.js";
import { codeBlock } from "../../ui/code.js";
import { h } from "../../ui/dom.js";
import { Action, remote } from "../../ui/remote.js";
import { awaited, caption, card, controlledCard, empty, failure } from "../../ui/widgets.js";
import { readFeatures } from "../../views/heaviest.js";
import { curl, python, pythonLiteral } from "../../views/snippets.js";

const TOP = 5;

function requestFor(reference, version, features) {
  const isClassifier = version.classes?.length > 0;
  return {
    model: reference,
    features,
    ...(isClassifier && { top: TOP }),
    ...(isClassifier && !version.has_probabilities && { scores: true }),
  };
}

function sameCall(request) {
  const { model, features, top } = request;
  const lines = [
    `rows = ${pythonLiteral(features.records ?? features.rows)}`,
    top
      ? `print(client.classify("${model}", rows, top=${top}).labels[0])`
      : `print(client.predict("${model}", rows)[0])`,
    may("Explain") && `print(client.explain("${model}", rows).contributions[0])`,
  ];
  return card(
    "The same call",
    h(
      "div.columns",
      codeBlock("With curl", curl("Predict", request)),
      codeBlock("In Python", python(...lines.filter(Boolean))),
    ),
    caption("Leave out the colon and the number to ask whichever version is live."),
  );
}

export function recordTab(model) {
  const [form, action] = [new RecordForm(), new Action()];
  const known = remote(readFeatures);
  const explained = remote(({ model, features }) => call("Explain", { model, features }));
  /** The last question, and the request and the reply that it came to. */
  let last = {};

  const questionOf = (version) => `${version.version} ${form.content}`;

  async function predict(version) {
    const own = (last = { question: questionOf(version) });
    own.request = requestFor(model.reference(version.version), version, form.read(version));
    own.reply = await call("Predict", { ...own.request, unmonitored: true });
  }

  function reasons(version) {
    if (!may("Explain")) return caption("Reasons need a token with the explain scope.");
    return awaited(explained(last.request), (reply) =>
      reasonsView(reply, version, last.request.features),
    );
  }

  function view(_, version) {
    const choices =
      (may("GetArrays") && known(model.reference(version.version)).value?.choices) || [];
    const onsubmit = (event) => {
      event.preventDefault();
      action.run(() => predict(version));
    };
    // An answer is shown only beside the record and the version that it is for.
    const isCurrent = last.question === questionOf(version);
    const answered = isCurrent && last.reply;
    const waiting = empty(action.busy ? "Asking…" : "Give a record and press Predict.");
    return [
      h(
        "div.columns",
        controlledCard(
          "The record",
          form.chooser(version),
          h(
            "form.stack",
            { onsubmit },
            form.view(version, choices),
            h("div", h("button.primary", "Predict")),
          ),
        ),
        card(
          "The answer",
          h(
            "div.stack.close",
            { "aria-live": "polite" },
            answered
              ? answerView(last.reply, version)
              : (isCurrent && failure(action.error)) || waiting,
          ),
          answered && reasons(version),
        ),
      ),
      answered && sameCall(last.request),
    ];
  }

  return { view };
}
