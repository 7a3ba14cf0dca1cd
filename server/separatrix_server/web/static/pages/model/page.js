// A name's page. Each tab answers one question, and lasts as long as the page, so what was typed in
// it is kept.
//
// A tab is made from the Model, and is { load(signal, listing), view(data, version), everySeconds }.
// Only `view` is needed.

import { may } from "../../server/calls.js";
import { asResult } from "../../server/http.js";
import { h } from "../../ui/dom.js";
import { moment } from "../../ui/format.js";
import {
  MODELS_LINK,
  currentPath,
  currentQuery,
  jobsLink,
  modelLink,
  setQuery,
} from "../../ui/links.js";
import {
  aliasBadge,
  deadEnd,
  empty,
  failure,
  heading,
  link,
  notice,
  select,
} from "../../ui/widgets.js";
import { detailsTab } from "./details.js";
import { healthTab } from "./health.js";
import { Model } from "./model.js";
import { promoteButton, rollbackButton } from "./moves.js";
import { recordTab } from "./record.js";
import { rolloutSentence } from "./rollout.js";
import { thresholdTab } from "./threshold.js";
import { versionsTab } from "./versions.js";

// Each has its title and its maker. Those about one version have a question too.
const TABS = {
  health: ["Health", healthTab],
  versions: ["Versions", versionsTab],
  details: ["Details", detailsTab, "What is in this version?"],
  threshold: ["Threshold", thresholdTab, "Where should the threshold be?"],
  record: ["Try a record", recordTab, "Why this answer?"],
};

function currentTab() {
  const named = currentPath().split("/")[3];
  return Object.hasOwn(TABS, named) ? named : currentQuery().version ? "details" : "health";
}

function tabLinks({ name }) {
  const one = ([tab, [title]]) =>
    h(
      "a",
      {
        href: modelLink(name, tab, currentQuery().version),
        "aria-current": tab === currentTab() && "page",
      },
      title,
    );
  return h("nav.tabs", { "aria-label": "Questions" }, Object.entries(TABS).map(one));
}

function picker(model, shown) {
  const chosen = currentQuery().version ?? "";
  const newest = model.listing.versions.map(({ version }) => version);
  const numbers = new Set([...newest, ...model.pinned, shown, Number(chosen)].filter(Boolean));
  const options = [...numbers]
    .sort((a, b) => b - a)
    .map((number) => [number, model.titleOf(number)]);
  const following = [
    "",
    model.live ? `The live version (${model.live})` : `The newest version (${newest[0]})`,
  ];
  return select("Version", [following, ...options], chosen, (version) => setQuery({ version }));
}

function versionBar(model, question, version) {
  const about = version && [
    `Version ${version.version} · ${version.algorithm.name} · ${moment(version.create_time)}`,
    model.rolesOf(version.version).map((role) => aliasBadge(role)),
  ];
  return h(
    "div.heading",
    h("div", h("h2", question), h("p.row.faint", about)),
    h("div.row", version && promoteButton(model, version.version), picker(model, version?.version)),
  );
}

const missingVersion = (model, number) =>
  notice(
    "warn",
    `${model.name} has no version ${number}. It may have been deleted or pruned. `,
    link(modelLink(model.name, "versions"), "See the versions that it has"),
    ".",
  );

function modelHeading(model) {
  const { name, live, listing } = model;
  const subtitle = [
    live ? `Version ${live} is live. ` : "No version is live. ",
    rolloutSentence(listing.rollout),
  ];
  const actions = [may("ListJobs") && link(jobsLink({ name }), "Its jobs"), rollbackButton(model)];
  return heading(name, { subtitle, actions });
}

export function modelPage(name) {
  const model = new Model(name);
  const tabs = Object.fromEntries(
    Object.entries(TABS).map(([tab, [, make]]) => [tab, make(model)]),
  );

  let loadedTab;

  async function load(signal, show) {
    const tab = currentTab();
    const listing = await model.readListing(signal);
    const number = currentQuery().version || listing.aliases.live || listing.versions[0].version;
    const version = TABS[tab][2] && (await model.read(number, signal));
    // Where a tab is slow or fails, the others and Roll back are needed all the more.
    if (tab !== loadedTab && tabs[tab].load) {
      model.listing = listing;
      show({ tab, isLoading: true });
    }
    const { value: data, error } = await asResult(tabs[tab].load?.(signal, listing));
    [model.listing, loadedTab] = [listing, tab];
    return { tab, number, version, data, error };
  }

  function body({ tab, number, version, data, error, isLoading }) {
    if (isLoading) return empty("Loading…");
    if (error) return failure(error);
    const question = TABS[tab][2];
    if (!question) return tabs[tab].view(data);
    return [
      versionBar(model, question, version),
      version ? tabs[tab].view(data, version) : missingVersion(model, number),
    ];
  }

  return {
    load,
    view: (loaded) => [
      modelHeading(model),
      tabLinks(model),
      h("div.stack", { key: loaded.tab }, body(loaded)),
    ],
    title: ({ tab }) => `${name} · ${TABS[tab][0]}`,
    everySeconds: (loaded) => tabs[loaded?.tab]?.everySeconds?.(loaded.data) ?? Infinity,
    errorView: ({ status }) =>
      status === 404 &&
      deadEnd(
        `There is no model ${name}`,
        "It may have been deleted, or its first fit may not have finished.",
        link(MODELS_LINK, "All models"),
        may("ListJobs") && link(jobsLink({ name }), "Its jobs"),
      ),
  };
}
