// Tables. A listing leaves searching, sorting and paging to the server, so its size does not matter.

import { get } from "./api.js";
import { h, update } from "./dom.js";
import { count } from "./format.js";
import { bar, button, empty } from "./widgets.js";

const PAGE_SIZE = 50;

// A column is {title, cell, number?, sort?}.
export function table(columns, rows, whenEmpty, head = ({ title }) => h("th", {}, title)) {
  if (rows.length === 0) return empty(whenEmpty);
  function aligned(element, { number }) {
    if (number) element.classList.add("number");
    return element;
  }
  const line = (row) =>
    h(
      "tr",
      {},
      columns.map((column) => aligned(h("td", {}, column.cell(row)), column)),
    );
  const titles = columns.map((column) => aligned(head(column), column));
  return h("table", {}, h("thead", {}, h("tr", {}, titles)), h("tbody", {}, rows.map(line)));
}

export function listing(view, url, columns, whenEmpty, searchLabel = "Search by name") {
  const query = { page: 1, page_size: PAGE_SIZE, name: "", sort: "", sort_reverse: false };
  const [body, pager] = [h("div"), h("div", { class: "bar" })];
  let latest = 0;

  function change(changes) {
    Object.assign(query, { page: 1 }, changes);
    view.attempt(load);
  }

  function head({ title, sort, number }) {
    if (!sort) return h("th", {}, title);
    const isCurrent = query.sort === sort;
    const order = isCurrent && (query.sort_reverse ? "descending" : "ascending");
    const click = () => change({ sort, sort_reverse: isCurrent ? !query.sort_reverse : Boolean(number) });
    return h("th", { "aria-sort": order }, button(title, click));
  }

  async function load() {
    const turn = ++latest;
    const page = await get(`${url}?${new URLSearchParams(query)}`).catch((error) => {
      if (!error.message.startsWith("page_out_of_range")) throw error;
      change({});
    });
    if (turn !== latest) return;
    update(body, table(columns, page.items, query.name ? "Nothing matches the search." : whenEmpty, head));
    const step = (label, to) =>
      h("button", { disabled: to < 1 || to > page.page_count, click: () => change({ page: to }) }, label);
    const where = page.page_count > 1 ? `, page ${count(page.page)} of ${count(page.page_count)}` : "";
    const steps = page.page_count > 1 && [step("Previous", page.page - 1), step("Next", page.page + 1)];
    update(pager, h("span", { class: "faint" }, `${count(page.filtered_count)} in all${where}`), steps);
  }

  const input = ({ target }) => change({ name: target.value });
  const search = h("input", { type: "search", placeholder: `${searchLabel}  ( / )`, "aria-label": searchLabel, input });
  view.live(load);
  return h("section", { class: "card" }, bar(search, pager), body);
}
