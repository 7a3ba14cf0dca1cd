import { fill, h } from "../dom.js";
import { bars, caption, card, empty } from "../widgets.js";

const MEANINGS = {
  weight: "A weight is for one unit of its feature, so features compare best when they are scaled.",
  importance: "Each feature's share of what the trees' splits gained.",
};

/** `rankings` has one { part, measure, features } for each plane. */
export function heaviestCard(rankings) {
  const title = "Heaviest features";
  if (!rankings.length)
    return card(title, empty("This kind of model has no weight for each feature."));
  const chart = h("div");
  const show = ({ features }) =>
    fill(chart, features.length ? bars(features) : empty("Every weight is zero."));
  show(rankings[0]);
  const onchange = ({ target }) => show(rankings[target.selectedIndex]);
  const choice =
    rankings.length > 1
      ? h(
          "select",
          { "aria-label": "Plane", onchange },
          rankings.map(({ part }) => h("option", part)),
        )
      : caption(rankings[0].part);
  return h(
    "section.card",
    h("div.heading", h("h2", title), choice),
    chart,
    caption(MEANINGS[rankings[0].measure]),
  );
}
