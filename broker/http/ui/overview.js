// The cluster at a glance.

import { get, session } from "./api.js";
import { chart } from "./chart.js";
import { h, update } from "./dom.js";
import { bytes, count, rate, span } from "./format.js";
import { table } from "./table.js";
import { badge, card, heading, tiles } from "./widgets.js";

function state(node) {
  if (!node.running) return badge("down", "bad");
  return node.caught_up ? badge("up", "good") : badge("catching up", "warn");
}

const NODES = [
  { title: "Node", cell: (node) => node.name },
  { title: "Role", cell: (node) => (node.raft_role === "leader" ? h("b", {}, "leader") : node.raft_role) },
  { title: "State", cell: state },
  { title: "Lag (entries)", number: true, cell: (node) => (node.raft_lag == null ? "" : count(node.raft_lag)) },
  { title: "Memory", number: true, cell: (node) => `${bytes(node.mem_used)} of ${bytes(node.mem_limit)}` },
  { title: "Disk free", number: true, cell: (node) => bytes(node.disk_free) },
  { title: "Up for", number: true, cell: (node) => span(node.running ? node.uptime : null) },
  { title: "Version", cell: (node) => node.version },
  { title: "Address", cell: (node) => node.address || "–" },
];

function warnings(nodes) {
  const voters = nodes.filter((node) => node.raft_role !== "learner");
  const up = voters.filter((node) => node.running).length;
  const low = (alarm, what) =>
    nodes
      .filter((node) => node[alarm])
      .map(({ name }) => `${name} is low on ${what}. Publishers are blocked until consumers drain the queues.`);
  const isFragile = voters.length > 1 && up <= Math.floor(voters.length / 2) + 1;
  const fragile = `${up} of ${voters.length} voters are up. The cluster could not survive another failure.`;
  return [...low("disk_free_alarm", "disk space"), ...low("mem_alarm", "memory"), ...(isFragile ? [fragile] : [])];
}

export function flowCharts() {
  const rates = chart("Messages a second", ["Published", "Delivered", "Acked"]);
  const depths = chart("Queued messages", ["Ready", "Unacked"]);
  function add(stats, totals) {
    rates.add(...["publish", "deliver_get", "ack"].map((name) => rate(stats, name)));
    depths.add(totals.messages_ready, totals.messages_unacknowledged);
  }
  return { element: h("div", { class: "pair" }, rates.element, depths.element), add };
}

export function overviewPage(view) {
  const [name, notices, figures, members] = [
    h("span"),
    h("div", { class: "notices" }),
    h("div", { class: "tiles" }),
    h("div"),
  ];
  const charts = flowCharts();
  view.live(async () => {
    const { cluster_name, message_stats, queue_totals, object_totals } = await get("overview");
    update(name, h("span", { class: "faint" }, `Cluster ${cluster_name}`));
    charts.add(message_stats, queue_totals);
    update(
      figures,
      tiles({
        Ready: count(queue_totals.messages_ready),
        Unacked: count(queue_totals.messages_unacknowledged),
        Queues: count(object_totals.queues),
        Consumers: count(object_totals.consumers),
        Connections: count(object_totals.connections),
        Unroutable: count(message_stats.drop_unroutable),
      }),
    );
  });
  if (session.has("monitoring")) {
    view.live(async () => {
      const nodes = await get("nodes");
      update(members, table(NODES, nodes, "This node has not joined a cluster yet."));
      update(
        notices,
        warnings(nodes).map((text) => h("p", { class: "notice warn" }, text)),
      );
    });
  }
  return [
    heading("Overview", name),
    notices,
    figures,
    charts.element,
    session.has("monitoring") && card("Nodes", null, members),
  ];
}
