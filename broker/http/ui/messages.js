// The message browser, which reads without consuming, and what can be done with the messages in it.

import { get, path, request } from "./api.js";
import { h, show, update } from "./dom.js";
import { bytes, count, span, text } from "./format.js";
import { table } from "./table.js";
import { ask, badge, bar, button, card, dialog, facts } from "./widgets.js";

const PAGE_SIZE = 10;
const SHOWN_BYTES = 20_000;

const lastDeath = (message) => message.properties.headers?.["x-death"]?.[0];

function readable(payload) {
  try {
    // Laying it out anew would round long numbers.
    return /\d{16}/.test(payload) ? payload : JSON.stringify(JSON.parse(payload), null, 2);
  } catch {
    return payload;
  }
}

function inspect(message) {
  const form = message.payload_encoding === "base64" ? ", as base64" : "";
  const part = message.payload_bytes > SHOWN_BYTES ? `, of which the first ${bytes(SHOWN_BYTES)}` : "";
  dialog((close) => [
    bar(h("h2", {}, "Message"), button("Close", close)),
    facts([
      ["Id", h("code", {}, message.id)],
      ["Exchange", message.exchange || "(default)"],
      ["Routing key", message.routing_key],
    ]),
    h("p", {}, `Body: ${bytes(message.payload_bytes)}${part}${form}`),
    h("pre", {}, readable(message.payload)),
    h("p", {}, "Properties"),
    h("pre", {}, JSON.stringify(message.properties, null, 2)),
  ]);
}

function notes(message) {
  const death = lastDeath(message);
  return [
    death?.reason && badge(`${text(death.reason)} in ${text(death.queue)}`, "warn"),
    message.redelivered && badge("redelivered"),
    message.properties.priority > 0 && badge(`priority ${message.properties.priority}`),
    message.due_at && badge(`due in ${span(message.due_at - Date.now())}`),
  ];
}

const COLUMNS = [
  { title: "Body", cell: (message) => h("code", {}, message.payload.slice(0, 200)) },
  { title: "Routing key", cell: (message) => message.routing_key },
  { title: "Notes", cell: notes },
  { title: "Size", number: true, cell: (message) => bytes(message.payload_bytes) },
  { title: "Age", number: true, cell: (message) => span(Date.now() - message.enqueued_at) },
  { title: "", number: true, cell: (message) => button("Open", () => inspect(message)) },
];

const ACTIONS = {
  replay: { verb: "Replay", done: "Replayed", text: "Each goes back, once, to the queue in which it last died." },
  move: { verb: "Move", done: "Moved", fields: [{ name: "destination", label: "To queue" }] },
  delete: { verb: "Delete", done: "Deleted", text: "They are gone for good." },
};

function take(url, action, chosen) {
  const { verb, done, ...question } = ACTIONS[action];
  const messages = (number) => `${count(number)} ${number === 1 ? "message" : "messages"}`;
  const choice = chosen.size > 0 ? { ids: [...chosen] } : { all: true };
  async function act(values) {
    const { taken, left } = await request("POST", `${url}/messages/${action}`, { ...values, ...choice });
    chosen.clear();
    return `${done} ${messages(taken)}.${left > 0 ? ` ${messages(left)} had nowhere to go, and stayed.` : ""}`;
  }
  ask({ ...question, title: `${verb} ${choice.all ? "all ready messages" : messages(chosen.size)}?`, verb, act });
}

export function browser(view, url, { canTake }) {
  const [body, tools, chosen, cursors] = [h("div"), h("div", { class: "bar" }), new Set(), [""]];
  let page = { items: [] };

  function toggle({ target }) {
    chosen[target.checked ? "add" : "delete"](target.value);
    drawTools();
  }
  const box = ({ id }) =>
    h("input", { type: "checkbox", value: id, checked: chosen.has(id), "aria-label": "Choose", change: toggle });

  function drawTools() {
    const turn = (label, isPossible, move) =>
      h(
        "button",
        {
          disabled: !isPossible,
          click() {
            move();
            view.attempt(load);
          },
        },
        label,
      );
    const scope = chosen.size > 0 ? count(chosen.size) : "all";
    const offer = (action, tone) => button(`${ACTIONS[action].verb} ${scope}`, () => take(url, action, chosen), tone);
    const actions = [page.items.some(lastDeath) && offer("replay", "primary"), offer("move"), offer("delete", "bad")];
    const turns = [
      turn("Previous", cursors.length > 1, () => cursors.pop()),
      turn("Next", page.next, () => cursors.push(page.next)),
    ];
    update(tools, canTake && page.items.length > 0 && actions, (page.next || cursors.length > 1) && turns);
  }

  async function load() {
    try {
      page = await get(`${url}/messages?count=${PAGE_SIZE}&truncate=${SHOWN_BYTES}&after=${cursors.at(-1)}`);
    } catch (error) {
      return show(body, h("p", { class: "empty" }, error.message));
    }
    const columns = canTake ? [{ title: "", cell: box }, ...COLUMNS] : COLUMNS;
    update(body, table(columns, page.items, "No messages are waiting. Looking here never consumes or changes one."));
    drawTools();
  }

  view.live(load);
  return card("Messages", tools, body);
}

export function publishDialog(vhost, exchange, key = "") {
  const fields = [
    { name: "routing_key", label: "Routing key", value: key, optional: true },
    { name: "payload", label: "Body", lines: true, optional: true },
    { name: "properties", label: "Properties", json: true, placeholder: '{"priority": 5, "headers": {"tenant": "a"}}' },
  ];
  async function act(message) {
    const { routed } = await request("POST", path`exchanges/${vhost}/${exchange}/publish`, message);
    if (!routed) throw new Error("No queue took the message: nothing is bound with this routing key.");
    return "The message is published and confirmed.";
  }
  ask({ title: "Publish a message", fields, verb: "Publish", act });
}
