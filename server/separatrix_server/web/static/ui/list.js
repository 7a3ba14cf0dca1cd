// A list that is searched, sorted and paged. All three choices live in the address.

import { h } from "./dom.js";
import { count } from "./format.js";
import { currentQuery, setQuery } from "./links.js";
import { clamp } from "./numbers.js";
import { table } from "./table.js";
import { empty } from "./widgets.js";

export class List {
  /** `noun` is plural. `prefix` tells the query's values from those of another list on the page. */
  constructor(noun, size, prefix = "") {
    Object.assign(this, { noun, size, prefix });
  }

  /** The choices, as a Selection. */
  get selection() {
    const chosen = (name) => currentQuery()[this.prefix + name] ?? "";
    return {
      search: chosen("search"),
      order_by: chosen("order"),
      ascending: Boolean(chosen("ascending")),
      skip: Math.max(0, parseInt(chosen("skip")) || 0),
    };
  }

  /** The fields that ask a List RPC for the chosen page. */
  get request() {
    return { page_size: this.size, selection: this.selection };
  }

  choose(values, typing = false) {
    const named = Object.entries({ skip: 0, ...values }).map(([k, v]) => [this.prefix + k, v]);
    setQuery(Object.fromEntries(named), typing);
  }

  searchBox(placeholder) {
    return h("input.search", {
      type: "search",
      "aria-label": `Search ${this.noun}`,
      placeholder,
      maxlength: 200,
      value: this.selection.search,
      oninput: ({ target }) => this.choose({ search: target.value }, true),
    });
  }

  /** A column sorts if it has an `order`: from the greatest, unless it is `ascending`. */
  #sortable(column) {
    if (column?.order === undefined) return column;
    const { order_by, ascending } = this.selection;
    const chosen = column.order === order_by;
    const next = chosen ? !ascending : column.ascending;
    const onclick = () => this.choose({ order: column.order, ascending: next && "yes" });
    const attributes = { "aria-sort": chosen && (ascending ? "ascending" : "descending") };
    return {
      ...column,
      head: { attributes, content: h("button.sort", { onclick }, column.title) },
    };
  }

  /** It sticks to the window's foot, and its buttons are never disabled, so they keep the focus. */
  #pager(total) {
    const [{ skip }, last] = [this.selection, this.size * Math.floor((total - 1) / this.size)];
    if (total <= this.size && !skip) return null;
    const turn = (text, label, to, possible) => {
      const onclick = ({ currentTarget }) => {
        if (!possible) return;
        const card = currentTarget.closest(".card");
        if (card.getBoundingClientRect().top < 0) card.scrollIntoView();
        this.choose({ skip: clamp(to, 0, last) });
      };
      return h(
        "button",
        { onclick, "aria-label": label, "aria-disabled": String(!possible) },
        text,
      );
    };
    const range = `${count(Math.min(skip + 1, total))}–${count(Math.min(skip + this.size, total))}`;
    return h(
      "nav.pager",
      { "aria-label": `Pages of ${this.noun}` },
      h("span.faint", { role: "status" }, `${range} of ${count(total)}`),
      turn("«", "First page", 0, skip > 0),
      turn("‹", "Previous page", skip - this.size, skip > 0),
      turn("›", "Next page", skip + this.size, skip < last),
      turn("»", "Last page", last, skip < last),
    );
  }

  /** The columns and the options are a table's. `total` counts all that match. */
  view(columns, rows, total, options) {
    const absence = this.selection.search
      ? `No ${this.noun} match.`
      : `There are no ${this.noun} here.`;
    return [
      rows.length > 0 &&
        table(
          columns.map((each) => this.#sortable(each)),
          rows,
          options,
        ),
      !total && empty(absence),
      this.#pager(total),
    ];
  }
}
