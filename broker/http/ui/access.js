// Users, their permissions, and virtual hosts.

import { get, path, request } from "./api.js";
import { h, update } from "./dom.js";
import { count } from "./format.js";
import { table } from "./table.js";
import { ask, badge, button, card, heading, vhostField } from "./widgets.js";

const RIGHTS = ["configure", "write", "read"];

function removal(label, title, text, url) {
  const act = () => request("DELETE", url).then(() => "Done.");
  return button(label, () => ask({ title, text, verb: label, act }));
}

function editUser(user) {
  const fields = [
    !user && { name: "name", label: "Name" },
    {
      name: "password",
      label: "Password",
      type: "password",
      autocomplete: "new-password",
      optional: user,
      hint: user && "Leave it empty to keep it.",
    },
    {
      name: "tags",
      label: "Tags",
      value: user?.tags.join(", "),
      optional: true,
      hint: "management, policymaker, monitoring or administrator. An application needs none.",
    },
  ];
  const act = ({ name = user.name, password, tags }) =>
    request("PUT", path`users/${name}`, { password: password || undefined, tags }).then(() => `User ${name} is saved.`);
  ask({ title: user ? `Edit ${user.name}` : "New user", fields: fields.filter(Boolean), verb: "Save", act });
}

async function grant() {
  const users = await get("users?columns=name");
  const patterns = RIGHTS.map((name) => ({ name, label: `May ${name}`, value: ".*", optional: true }));
  const fields = [
    { name: "user", label: "User", options: users.map(({ name }) => name) },
    await vhostField(),
    ...patterns,
  ];
  const act = ({ user, vhost, ...body }) =>
    request("PUT", path`permissions/${vhost}/${user}`, body).then(() => "The permissions are set.");
  ask({
    title: "Grant permissions",
    text: "Each is a regular expression over names of queues and exchanges.",
    fields,
    verb: "Grant",
    act,
  });
}

function addVhost() {
  const fields = [
    { name: "name", label: "Name" },
    { name: "description", label: "Description", optional: true },
  ];
  const act = ({ name, ...body }) =>
    request("PUT", path`vhosts/${name}`, body).then(() => `Virtual host ${name} is saved.`);
  ask({ title: "New virtual host", fields, verb: "Create", act });
}

const USERS = [
  { title: "User", cell: (user) => user.name },
  { title: "Tags", cell: (user) => user.tags.map((tag) => badge(tag)) },
  {
    title: "",
    number: true,
    cell: (user) => [
      button("Edit", () => editUser(user)),
      " ",
      removal("Delete", `Delete ${user.name}?`, "Its connections are closed.", path`users/${user.name}`),
    ],
  },
];

const PERMISSIONS = [
  { title: "User", cell: (it) => it.user },
  { title: "Virtual host", cell: (it) => it.vhost },
  ...RIGHTS.map((right) => ({ title: `May ${right}`, cell: (it) => h("code", {}, it[right] || "nothing") })),
  {
    title: "",
    number: true,
    cell: ({ user, vhost }) =>
      removal("Revoke", `Shut ${user} out of ${vhost}?`, null, path`permissions/${vhost}/${user}`),
  },
];

const VHOSTS = [
  { title: "Virtual host", cell: (vhost) => vhost.name },
  { title: "Description", cell: (vhost) => vhost.description },
  { title: "Messages", number: true, cell: (vhost) => count(vhost.messages) },
  {
    title: "",
    number: true,
    cell: ({ name }) =>
      removal("Delete", `Delete ${name}?`, "All its queues and messages are gone for good.", path`vhosts/${name}`),
  },
];

export function accessPage(view) {
  function section(title, url, columns, tool) {
    const body = h("div");
    view.live(async () => update(body, table(columns, await get(url), "There are none.")));
    return card(title, tool, body);
  }
  const users = section(
    "Users",
    "users",
    USERS,
    button("New user", () => editUser()),
  );
  const vhosts = section("Virtual hosts", "vhosts", VHOSTS, button("New virtual host", addVhost));
  const permissions = section(
    "Permissions",
    "permissions",
    PERMISSIONS,
    button("Grant", () => view.attempt(grant)),
  );
  return [heading("Users"), h("div", { class: "pair" }, users, vhosts), permissions];
}
