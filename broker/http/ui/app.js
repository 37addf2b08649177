// The login, the frame around the pages, and which page is shown.

import { accessPage } from "./access.js";
import { get, session } from "./api.js";
import { connectionsPage, consumersPage } from "./connections.js";
import { h, show, update } from "./dom.js";
import { exchangePage, exchangesPage } from "./exchanges.js";
import { overviewPage } from "./overview.js";
import { policiesPage } from "./policies.js";
import { queuePage, queuesPage } from "./queues.js";
import { button, empty, form } from "./widgets.js";

const REFRESH_MS = 1000;

const SECTIONS = {
  "": { title: "Overview", list: overviewPage },
  queues: { title: "Queues", list: queuesPage, one: queuePage },
  exchanges: { title: "Exchanges", list: exchangesPage, one: exchangePage },
  connections: { title: "Connections", list: connectionsPage },
  consumers: { title: "Consumers", list: consumersPage },
  policies: { title: "Policies", list: policiesPage },
  users: { title: "Users", list: accessPage, tag: "administrator" },
};

const brand = () => h("a", { class: "brand", href: "#/" }, h("img", { src: "icon.svg", alt: "" }), "Warren");
let leaving = new AbortController();

// What a page is given: ways to load that show their failures, and that end when the page is left.
function openView(failure) {
  const { signal } = leaving;
  const errors = new Map();
  async function attempt(work) {
    await work().then(
      () => errors.delete(work),
      (error) => errors.set(work, error.message),
    );
    update(failure, [...new Set(errors.values())].join(" "));
  }
  async function live(load) {
    addEventListener("changed", () => attempt(load), { signal });
    while (!signal.aborted) {
      if (!document.hidden) await attempt(load);
      await new Promise((resolve) => setTimeout(resolve, REFRESH_MS));
    }
  }
  return { attempt, live };
}

function switchTheme() {
  const isDark = (localStorage.theme ?? (matchMedia("(prefers-color-scheme: dark)").matches && "dark")) === "dark";
  document.documentElement.dataset.theme = localStorage.theme = isDark ? "light" : "dark";
}

function logOut() {
  session.end();
  location.reload();
}

function showPage() {
  leaving.abort();
  leaving = new AbortController();
  const [key = "", ...names] = location.hash.split("/").slice(1).map(decodeURIComponent);
  const offered = Object.entries(SECTIONS).filter(([, { tag }]) => !tag || session.has(tag));
  const section = new Map(offered).get(key);
  const page = (names.length === 2 ? section?.one : section?.list) ?? (() => empty("There is no such page."));
  const tabs = offered.map(([to, { title }]) =>
    h("a", { href: `#/${to}`, "aria-current": to === key && "page" }, title),
  );
  const tools = h(
    "div",
    { class: "bar" },
    h("span", { class: "faint" }, session.user.name),
    button("Light or dark", switchTheme),
    button("Log out", logOut),
  );
  const failure = h("p", { class: "notice bad", role: "alert" });
  const main = h("main", { tabindex: -1 }, failure, page(openView(failure), ...names));
  show(
    document.body,
    h("header", { class: "top" }, brand(), h("nav", {}, tabs), tools),
    main,
    document.getElementById("toast"),
  );
  document.title = `${names[1] ?? section?.title ?? "Not found"} · Warren`;
  main.focus({ preventScroll: true });
}

async function enter() {
  session.user = await get("whoami").catch((error) => {
    session.end();
    throw error;
  });
  addEventListener("hashchange", showPage);
  showPage();
}

function showLogin() {
  const fields = [
    { name: "name", label: "User", autocomplete: "username", autofocus: true },
    { name: "password", label: "Password", type: "password", autocomplete: "current-password" },
  ];
  const login = form(brand(), fields, h("button", { class: "primary" }, "Log in"), ({ name, password }) => {
    session.begin(name, password);
    return enter();
  });
  show(document.body, h("div", { class: "card login" }, login));
}

addEventListener("keydown", (event) => {
  const search = document.querySelector("input[type=search]");
  if (event.key !== "/" || !search || event.target.matches("input, textarea")) return;
  event.preventDefault();
  search.focus();
});
if (localStorage.theme) document.documentElement.dataset.theme = localStorage.theme;
if (session.exists()) enter().catch(showLogin);
else showLogin();
