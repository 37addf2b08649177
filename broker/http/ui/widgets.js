// The pieces that pages are made of.

import { get, path } from "./api.js";
import { h, show } from "./dom.js";

export const bar = (...children) => h("div", { class: "bar" }, children);
export const card = (title, tools, ...body) => h("section", { class: "card" }, bar(h("h2", {}, title), tools), body);
export const heading = (title, ...tools) => bar(h("h1", {}, title), tools);
export const badge = (text, tone = "faint") => h("span", { class: `badge ${tone}` }, text);
export const empty = (text) => h("p", { class: "empty" }, text);
export const button = (label, click, tone) => h("button", { type: "button", class: tone, click }, label);
export const facts = (pairs) =>
  h(
    "dl",
    {},
    pairs.filter(Boolean).map(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]),
  );

export const tiles = (figures) =>
  Object.entries(figures).map(([name, value]) =>
    h("div", { class: "card" }, h("span", { class: "faint" }, name), h("b", {}, value)),
  );

// `kind` is "queue" or "exchange".
export function link(kind, vhost, name) {
  return h("a", { href: path`#/${kind}s/${vhost}/${name || "amq.default"}`, title: name }, name || "(default)");
}

export function toast(text, tone = "good") {
  document.getElementById("toast")?.remove();
  const element = h("p", { id: "toast", class: `notice ${tone}`, role: "status" }, text);
  document.body.append(element);
  setTimeout(() => element.remove(), 6000);
}

function field({ name, label, hint, options, json, lines, optional, ...attributes }) {
  const control = options
    ? h(
        "select",
        { name },
        options.map((option) => h("option", {}, option)),
      )
    : h(json || lines ? "textarea" : "input", {
        name,
        required: !optional && !json,
        spellcheck: "false",
        ...attributes,
      });
  return h("label", {}, label, control, hint && h("small", {}, hint));
}

function read(fields, element) {
  const values = Object.fromEntries(new FormData(element));
  for (const { name, label } of fields.filter(({ json }) => json)) {
    try {
      values[name] = JSON.parse(values[name].trim() || "{}");
    } catch (error) {
      throw new Error(`${label}: ${error.message}`, { cause: error });
    }
  }
  return values;
}

// What `submit` throws is shown in the form, which stays as it was filled in.
export function form(head, fields, buttons, submit) {
  const failure = h("p", { class: "notice bad", role: "alert" });
  async function send(event) {
    event.preventDefault();
    event.submitter.disabled = true;
    try {
      await submit(read(fields, element));
    } catch (error) {
      show(failure, error.message);
    }
    event.submitter.disabled = false;
  }
  const element = h("form", { class: "stack", submit: send }, head, fields.map(field), failure, buttons);
  return element;
}

export function dialog(content) {
  const element = h(
    "dialog",
    { close: () => element.remove() },
    content(() => element.close()),
  );
  document.body.append(element);
  element.showModal();
}

// `act` returns what to tell the user.
export function ask({ title, text, fields = [], verb, act, goTo }) {
  dialog((close) => {
    const buttons = bar(h("span"), button("Cancel", close), h("button", { class: "primary" }, verb));
    return form([h("h2", {}, title), text && h("p", {}, text)], fields, buttons, async (values) => {
      toast(await act(values));
      close();
      if (goTo) location.hash = goTo;
      else dispatchEvent(new Event("changed"));
    });
  });
}

export async function vhostField() {
  const vhosts = await get("vhosts?columns=name");
  return { name: "vhost", label: "Virtual host", options: vhosts.map(({ name }) => name) };
}
