// The list of queues, and one queue.

import { get, path, request } from "./api.js";
import { CONSUMERS } from "./connections.js";
import { h, update } from "./dom.js";
import { bytes, count, rate, settings, span } from "./format.js";
import { browser, publishDialog } from "./messages.js";
import { flowCharts } from "./overview.js";
import { listing, table } from "./table.js";
import { ask, badge, button, card, facts, heading, link, tiles, vhostField } from "./widgets.js";

const FEATURES = {
  "max-priority": "priorities",
  "message-ttl": "TTL",
  "max-length": "bounded",
  "dead-letter-exchange": "dead letters",
  "delayed-retry-type": "retries",
  "deduplication-window": "dedup",
};

function features(queue) {
  const has = (key) => `x-${key}` in queue.arguments || key in queue.effective_policy_definition;
  const names = Object.entries(FEATURES)
    .filter(([key]) => has(key))
    .map(([, name]) => name);
  return [queue.exclusive && "exclusive", queue.auto_delete && "auto-delete", ...names]
    .filter(Boolean)
    .map((name) => badge(name));
}

const figure = (title, key) => ({ title, sort: key, number: true, cell: (queue) => count(queue[key]) });
const flow = (title, name) => ({
  title,
  sort: `message_stats.${name}_details.rate`,
  number: true,
  cell: (queue) => count(rate(queue.message_stats, name)),
});

const COLUMNS = [
  { title: "Queue", sort: "name", cell: (queue) => link("queue", queue.vhost, queue.name) },
  { title: "Virtual host", cell: (queue) => queue.vhost },
  { title: "Features", cell: features },
  figure("Ready", "messages_ready"),
  figure("Unacked", "messages_unacknowledged"),
  figure("Consumers", "consumers"),
  flow("In/s", "publish"),
  flow("Out/s", "deliver_get"),
  { title: "Oldest", sort: "oldest_message_age_ms", number: true, cell: (queue) => span(queue.oldest_message_age_ms) },
];

const BINDINGS = [
  { title: "From exchange", cell: (binding) => link("exchange", binding.vhost, binding.source) },
  { title: "Routing key", cell: (binding) => h("code", {}, binding.routing_key) },
  { title: "Arguments", cell: (binding) => settings(binding.arguments) },
];

async function declare() {
  const fields = [
    await vhostField(),
    { name: "name", label: "Name" },
    { name: "arguments", label: "Arguments", json: true, placeholder: '{"x-max-priority": 10}' },
  ];
  async function act({ vhost, name, ...body }) {
    await request("PUT", path`queues/${vhost}/${name}`, body);
    return `Queue ${name} is declared.`;
  }
  ask({ title: "New queue", fields, verb: "Declare", act });
}

export function queuesPage(view) {
  const add = button("New queue", () => view.attempt(declare), "primary");
  return [
    heading("Queues", add),
    listing(view, "queues", COLUMNS, "No queues yet. They appear as clients declare them."),
  ];
}

function describe(queue) {
  const reasons = (counts) =>
    Object.entries(counts)
      .filter(([, n]) => n > 0)
      .map(([why, n]) => `${count(n)} ${why}`)
      .join(", ");
  const policies = [queue.policy, queue.operator_policy].filter(Boolean).join(", ");
  return facts([
    ["Virtual host", queue.vhost],
    ["Arguments", h("code", {}, settings(queue.arguments))],
    policies && ["Policy", [policies, " ", h("code", {}, settings(queue.effective_policy_definition))]],
    ["Dead-lettered", reasons(queue.messages_dead_lettered) || "none"],
    ["Dropped", reasons(queue.messages_dropped) || "none"],
    queue.messages_refused > 0 && ["Refused when full", count(queue.messages_refused)],
    queue.messages_waiting > 0 && ["Waiting for room", count(queue.messages_waiting)],
  ]);
}

export function queuePage(view, vhost, name) {
  const url = path`queues/${vhost}/${name}`;
  const [figures, details, consumers, bindings] = [h("div", { class: "tiles" }), h("div"), h("div"), h("div")];
  const charts = flowCharts();
  view.live(async () => {
    const [queue, bound] = await Promise.all([get(url), get(`${url}/bindings?page=1`)]);
    charts.add(queue.message_stats, queue);
    update(
      figures,
      tiles({
        Ready: count(queue.messages_ready),
        Unacked: count(queue.messages_unacknowledged),
        "Awaiting a retry": count(queue.messages_retrying),
        Consumers: count(queue.consumers),
        Oldest: span(queue.oldest_message_age_ms),
        Size: bytes(queue.message_bytes),
      }),
    );
    update(details, describe(queue));
    update(
      consumers,
      table(CONSUMERS.slice(1), queue.consumer_details.slice(0, 100), "Nobody consumes from this queue."),
    );
    update(bindings, table(BINDINGS, bound.items, ""));
  });
  const purge = () =>
    ask({
      title: `Purge ${name}?`,
      text: "Its ready messages are deleted for good. Those that consumers hold stay.",
      verb: "Purge",
      act: () => request("DELETE", `${url}/contents`).then(() => "The queue is purged."),
    });
  const remove = () =>
    ask({
      title: `Delete ${name}?`,
      text: "Its messages and bindings go with it, and its consumers are cancelled.",
      verb: "Delete",
      act: () => request("DELETE", url).then(() => `Queue ${name} is deleted.`),
      goTo: "#/queues",
    });
  const tools = [
    button("Publish", () => publishDialog(vhost, "amq.default", name)),
    button("Purge", purge),
    button("Delete", remove, "bad"),
  ];
  return [
    heading(name, tools),
    figures,
    browser(view, url, { canTake: true }),
    charts.element,
    h("div", { class: "pair" }, card("Details", null, details), card("Bindings", null, bindings)),
    card("Consumers", null, consumers),
  ];
}
