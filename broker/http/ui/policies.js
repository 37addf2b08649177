// Policies and operator policies.

import { get, path, request, session } from "./api.js";
import { h, update } from "./dom.js";
import { settings } from "./format.js";
import { table } from "./table.js";
import { ask, button, card, heading, vhostField } from "./widgets.js";

async function add(kind) {
  const fields = [
    await vhostField(),
    { name: "name", label: "Name", hint: "An existing policy of this name is replaced." },
    { name: "pattern", label: "Pattern", placeholder: "^orders\\." },
    { name: "apply-to", label: "Applies to", options: ["queues", "exchanges", "all"] },
    {
      name: "priority",
      label: "Priority",
      type: "number",
      value: 0,
      hint: "Of the policies that match, the highest holds.",
    },
    {
      name: "definition",
      label: "Definition",
      json: true,
      placeholder: '{"max-length": 100000, "dead-letter-exchange": "dead"}',
    },
  ];
  const act = ({ vhost, name, ...body }) =>
    request("PUT", path`${kind}/${vhost}/${name}`, body).then(() => `Policy ${name} holds from now on.`);
  ask({ title: "Set a policy", fields, verb: "Save", act });
}

function section(view, title, kind, mayChange, whenEmpty) {
  function remove({ vhost, name }) {
    const act = () => request("DELETE", path`${kind}/${vhost}/${name}`).then(() => `Policy ${name} is deleted.`);
    ask({ title: `Delete ${name}?`, verb: "Delete", act });
  }
  const columns = [
    { title: "Policy", cell: (policy) => policy.name },
    { title: "Virtual host", cell: (policy) => policy.vhost },
    { title: "Pattern", cell: (policy) => h("code", {}, policy.pattern) },
    { title: "Applies to", cell: (policy) => policy["apply-to"] },
    {
      title: "Definition",
      cell: (policy) => h("code", { title: settings(policy.definition) }, settings(policy.definition)),
    },
    { title: "Priority", number: true, cell: (policy) => String(policy.priority) },
    { title: "", number: true, cell: (policy) => mayChange && button("Delete", () => remove(policy)) },
  ];
  const body = h("div");
  view.live(async () => update(body, table(columns, await get(kind), whenEmpty)));
  return card(title, mayChange && button("Set a policy", () => view.attempt(() => add(kind))), body);
}

export function policiesPage(view) {
  return [
    heading("Policies"),
    section(
      view,
      "Policies",
      "policies",
      session.has("policymaker"),
      "None yet. A policy gives queues limits, retries or dead-lettering without a change to any client.",
    ),
    section(
      view,
      "Operator policies",
      "operator-policies",
      session.has("administrator"),
      "None yet. An operator policy caps what clients and other policies ask for.",
    ),
  ];
}
