// The connections and consumers of all nodes.

import { path, request } from "./api.js";
import { count, span, text } from "./format.js";
import { listing } from "./table.js";
import { ask, badge, button, heading, link } from "./widgets.js";

const peer = ({ peer_host, peer_port }) => `${peer_host}:${peer_port}`;

function close(connection) {
  ask({
    title: `Close the connection from ${peer(connection)}?`,
    text: "Its unacked messages return to their queues. Most clients reconnect by themselves.",
    verb: "Close it",
    act: () => request("DELETE", path`connections/${connection.name}`).then(() => "The connection is closed."),
  });
}

const CONNECTIONS = [
  { title: "From", sort: "name", cell: (it) => [peer(it), " ", it.ssl && badge("TLS", "good")] },
  { title: "Client", cell: (it) => it.user_provided_name ?? text(it.client_properties.product ?? "–") },
  { title: "User", sort: "user", cell: (it) => it.user },
  { title: "Virtual host", sort: "vhost", cell: (it) => it.vhost },
  { title: "Node", sort: "node", cell: (it) => it.node },
  { title: "Channels", sort: "channels", number: true, cell: (it) => count(it.channels) },
  { title: "Open for", sort: "connected_at", number: true, cell: (it) => span(Date.now() - it.connected_at) },
  { title: "", number: true, cell: (it) => button("Close", () => close(it)) },
];

export const CONSUMERS = [
  { title: "Queue", sort: "name", cell: ({ queue }) => link("queue", queue.vhost, queue.name) },
  { title: "Tag", cell: (it) => it.consumer_tag },
  { title: "From", cell: (it) => peer(it.channel_details) },
  { title: "Node", cell: (it) => it.channel_details.node },
  {
    title: "State",
    cell: (it) => [it.active ? badge("active", "good") : badge("standing by"), !it.ack_required && badge("no-ack")],
  },
  { title: "Prefetch", number: true, cell: (it) => (it.prefetch_count ? count(it.prefetch_count) : "no limit") },
  { title: "Unacked", sort: "messages_unacknowledged", number: true, cell: (it) => count(it.messages_unacknowledged) },
];

export function connectionsPage(view) {
  return [
    heading("Connections"),
    listing(view, "connections", CONNECTIONS, "No client is connected to any node.", "Search by address"),
  ];
}

export function consumersPage(view) {
  return [heading("Consumers"), listing(view, "consumers", CONSUMERS, "Nobody is consuming.", "Search by queue")];
}
