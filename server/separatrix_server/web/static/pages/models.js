import { poll } from "../api.js";
import { fill, h } from "../dom.js";
import { count, headline, moment } from "../format.js";
import { modelLink, modelsLink, withQuery } from "../links.js";
import { welcome } from "../views/welcome.js";
import { aliasBadge, empty, heading, pager, table } from "../widgets.js";

const aliases = (model) =>
  Object.entries(model.aliases).map(([alias, version]) =>
    aliasBadge(alias, `${alias}: ${version}`),
  );

const COLUMNS = [
  ["Name", ({ name }) => h("a", { href: modelLink(name) }, name)],
  ["Aliases", (model) => h("div.row", aliases(model))],
  ["Algorithm", ({ current }) => current.algorithm.name, "wide"],
  ["Result", ({ current }) => h("span.faint", headline(current)), "wide"],
  ["Versions", (model) => count(model.version_count), "number"],
  ["Trained", ({ current }) => h("span.faint", moment(current.create_time)), "number.wide"],
];

export function modelsPage({ main, signal, session, may, query: { page } }) {
  return poll(withQuery("models", { page }), signal, ({ models, next_page }) => {
    if (!models.length && !page && may("train"))
      return fill(main, heading("Models"), welcome(session));
    const list = models.length ? table(COLUMNS, models) : empty("There are no models here.");
    fill(main, heading("Models"), h("section.card.list", list, pager(page, next_page, modelsLink)));
  });
}
