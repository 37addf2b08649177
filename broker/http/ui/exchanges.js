// The list of exchanges, and one exchange with a picture of where a routing key would go.

import { get, path, request } from "./api.js";
import { h, svg, update } from "./dom.js";
import { count, rate, settings } from "./format.js";
import { browser, publishDialog } from "./messages.js";
import { listing } from "./table.js";
import { ask, badge, button, card, heading, link, tiles, vhostField } from "./widgets.js";

const TYPES = ["direct", "fanout", "topic", "headers", "x-consistent-hash", "x-delayed-message"];
const [DRAWN_MAX, ROW, BOX] = [12, 44, 220];

const COLUMNS = [
  { title: "Exchange", sort: "name", cell: (exchange) => link("exchange", exchange.vhost, exchange.name) },
  { title: "Virtual host", cell: (exchange) => exchange.vhost },
  { title: "Type", sort: "type", cell: (exchange) => [exchange.type, " ", exchange.internal && badge("internal")] },
  {
    title: "Bindings",
    sort: "bindings",
    number: true,
    cell: (exchange) => (exchange.name ? count(exchange.bindings) : "every queue"),
  },
  { title: "In/s", number: true, cell: (exchange) => count(rate(exchange.message_stats, "publish_in")) },
  { title: "Out/s", number: true, cell: (exchange) => count(rate(exchange.message_stats, "publish_out")) },
];

async function declare() {
  const fields = [
    await vhostField(),
    { name: "name", label: "Name" },
    { name: "type", label: "Type", options: TYPES },
    { name: "arguments", label: "Arguments", json: true, placeholder: '{"alternate-exchange": "unrouted"}' },
  ];
  const act = ({ vhost, name, ...body }) =>
    request("PUT", path`exchanges/${vhost}/${name}`, body).then(() => `Exchange ${name} is declared.`);
  ask({ title: "New exchange", fields, verb: "Declare", act });
}

export function exchangesPage(view) {
  return [
    heading(
      "Exchanges",
      button("New exchange", () => view.attempt(declare), "primary"),
    ),
    listing(view, "exchanges", COLUMNS, ""),
  ];
}

const place = ({ destination_type, destination }) => `${destination_type} ${destination}`;
const clipped = (text, length) => (text.length > length ? `${text.slice(0, length - 1)}…` : text);

function box(x, y, label) {
  const text = svg("text", { x: x + 14, y: y + 4.5 }, clipped(label, 27), svg("title", {}, label));
  return [svg("rect", { x, y: y - 16, width: BOX, height: 32, rx: 8 }), text];
}

function picture(name, bindings, hits) {
  const keys = Map.groupBy(bindings, place);
  const places = [...new Set([...hits, ...keys.keys()])]
    .slice(0, Math.max(DRAWN_MAX, Math.min(hits.length, 50)))
    .sort();
  if (places.length === 0) return null;
  const [height, middle] = [places.length * ROW, (places.length * ROW) / 2];
  const branches = places.map((to, row) => {
    const y = (row + 0.5) * ROW;
    const label = (keys.get(to) ?? []).map((binding) => settings(binding.arguments) || binding.routing_key).join(", ");
    return svg(
      "g",
      { class: hits.includes(to) && "hit" },
      svg("path", { d: `M${BOX + 2},${middle} C300,${middle} 300,${y} 380,${y} H640` }),
      svg("text", { x: 390, y: y - 7 }, clipped(label, 34)),
      box(640, y, to),
    );
  });
  const source = svg("g", { class: "hit" }, box(2, middle, name));
  return svg(
    "svg",
    { class: "routes", viewBox: `0 0 864 ${height}`, role: "img", "aria-label": "Bindings" },
    branches,
    source,
  );
}

function routing(view, url, vhost, name) {
  const [drawing, verdict] = [h("div"), h("p", { class: "empty", role: "status" })];
  const input = (label, example) =>
    h("input", {
      placeholder: `${label}, like ${example}`,
      "aria-label": label,
      size: 28,
      input: () => view.attempt(draw),
    });
  const [key, headers] = [input("Routing key", "eu.order.paid"), input("Headers", '{"a": 1}')];
  async function draw() {
    let message;
    try {
      message = { routing_key: key.value, headers: JSON.parse(headers.value || "{}") };
    } catch {
      return update(verdict, "The headers are not JSON yet.");
    }
    const [bound, route] = await Promise.all([
      get(`${url}/bindings/source?page=1&page_size=500`),
      request("POST", `${url}/route`, message),
    ]);
    if (message.routing_key !== key.value) return;
    const ends = route.stored_in
      .slice(0, 50)
      .map((end, n) => [n > 0 && ", ", link(end.destination_type, vhost, end.destination)]);
    update(drawing, picture(name, bound.items, (name === "amq.default" ? route.stored_in : route.next).map(place)));
    update(
      verdict,
      ends.length > 0 ? ["Such a message would be stored in ", ends, "."] : "Such a message would reach no queue.",
    );
  }
  view.live(draw);
  return card("Where would a message go?", [key, headers], drawing, verdict);
}

function bindingColumns(vhost, name) {
  function unbind({ destination_type, destination, properties_key }) {
    const url = path`bindings/${vhost}/e/${name}/${destination_type[0]}/${destination}/${properties_key}`;
    ask({
      title: `Unbind ${destination}?`,
      verb: "Unbind",
      act: () => request("DELETE", url).then(() => "The binding is removed."),
    });
  }
  return [
    {
      title: "Bound to",
      cell: (binding) => [
        link(binding.destination_type, vhost, binding.destination),
        " ",
        badge(binding.destination_type),
      ],
    },
    { title: "Routing key", cell: (binding) => h("code", {}, binding.routing_key) },
    { title: "Arguments", cell: (binding) => settings(binding.arguments) },
    { title: "", number: true, cell: (binding) => binding.source !== "" && button("Unbind", () => unbind(binding)) },
  ];
}

function bind(vhost, name) {
  const fields = [
    { name: "kind", label: "To", options: ["queue", "exchange"] },
    { name: "destination", label: "Name" },
    { name: "routing_key", label: "Routing key", optional: true },
    { name: "arguments", label: "Arguments", json: true },
  ];
  const act = ({ kind, destination, ...body }) =>
    request("POST", path`bindings/${vhost}/e/${name}/${kind[0]}/${destination}`, body).then(
      () => "The binding is added.",
    );
  ask({ title: `Bind ${name}`, fields, verb: "Bind", act });
}

export function exchangePage(view, vhost, name) {
  const url = path`exchanges/${vhost}/${name}`;
  const [figures, delayed] = [h("div", { class: "tiles" }), h("div", { hidden: true })];
  view.live(async () => {
    const exchange = await get(url);
    update(
      figures,
      tiles({
        Type: exchange.type.replace(/^x-|-message$/g, ""),
        "Virtual host": vhost,
        "In/s": count(rate(exchange.message_stats, "publish_in")),
        "Out/s": count(rate(exchange.message_stats, "publish_out")),
        ...("messages_delayed" in exchange && { Delayed: count(exchange.messages_delayed) }),
      }),
    );
    if ("messages_delayed" in exchange && delayed.hidden) {
      delayed.hidden = false;
      delayed.append(browser(view, url, { canTake: false }));
    }
  });
  const remove = () =>
    ask({
      title: `Delete ${name}?`,
      text: "Its bindings go with it, and so do any messages that it delays.",
      verb: "Delete",
      act: () => request("DELETE", url).then(() => `Exchange ${name} is deleted.`),
      goTo: "#/exchanges",
    });
  const tools = [
    button("Publish", () => publishDialog(vhost, name)),
    name !== "amq.default" && button("Bind", () => bind(vhost, name)),
    !name.startsWith("amq.") && button("Delete", remove, "bad"),
  ];
  const bindings = listing(
    view,
    `${url}/bindings/source`,
    bindingColumns(vhost, name),
    "No bindings.",
    "Search bindings",
  );
  return [heading(name, tools), figures, routing(view, url, vhost, name), delayed, bindings];
}
