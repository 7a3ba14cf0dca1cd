// Promoting and rolling back. Each asks first, and is refused if the live version has changed since.

import { call, may } from "../../server/calls.js";
import { refresh } from "../../server/follow.js";
import { ask } from "../../ui/dialog.js";
import { h } from "../../ui/dom.js";
import { sentence } from "../../ui/format.js";
import { showToast } from "../../ui/toast.js";
import { button } from "../../ui/widgets.js";

/** Whatever comes of the call, the page is up to date when this returns. */
export async function callAndRefresh(method, message) {
  try {
    return await call(method, message);
  } finally {
    await refresh();
  }
}

/** A question's `outdated`: it says so once the live version or the candidate has changed. */
export function watchVersions(model) {
  const { live, candidate } = model;
  const advice = "Look again before you decide.";
  return () =>
    (model.live !== live && `Meanwhile, version ${model.live} has been made live. ${advice}`) ||
    (model.candidate !== candidate && `Meanwhile, a rollout has started or ended. ${advice}`);
}

function effect(model, version, before) {
  const instead = before ? `, in place of version ${before}` : "";
  return [
    h("p", `Version ${version} will answer every call to ${model.name} at once${instead}.`),
    model.candidate > 0 && h("p", `This ends the rollout of version ${model.candidate}.`),
  ];
}

function announceLive(model, { move, warning }) {
  const text = `Version ${move.to_version} is now live. ${warning ? sentence(warning) : ""}`;
  showToast(warning ? "warn" : "good", text, () => model.live === move.to_version);
}

function askToPromote(model, version) {
  const expected_version = model.live;
  ask({
    title: `Make version ${version} live?`,
    effect: () => effect(model, version, expected_version),
    action: `Make version ${version} live`,
    regardless: "Make it live regardless",
    outdated: watchVersions(model),
    async run(force) {
      const request = { model: model.reference(version), expected_version, force };
      announceLive(model, await callAndRefresh("Promote", request));
    },
  });
}

export function promoteButton(model, version, classes = "") {
  const attributes = { "aria-label": `Promote version ${version}`, classes, key: version };
  return (
    may("Promote") &&
    version !== model.live &&
    button("Promote", () => askToPromote(model, version), attributes)
  );
}

function askToRollBack(model) {
  const expected_version = model.live;
  const target = model.listing.rollback_version;
  const changed = watchVersions(model);
  ask({
    title: `Roll back to version ${target}?`,
    effect: () => effect(model, target, expected_version),
    action: `Make version ${target} live`,
    outdated: () =>
      changed() ||
      (model.listing.rollback_version !== target &&
        `A rollback no longer leads to version ${target}.`),
    run: async () =>
      announceLive(model, await callAndRefresh("Rollback", { name: model.name, expected_version })),
  });
}

export function rollbackButton(model) {
  const target = model.listing.rollback_version;
  return (
    may("Rollback") &&
    target > 0 &&
    button(`Roll back to version ${target}`, () => askToRollBack(model))
  );
}
