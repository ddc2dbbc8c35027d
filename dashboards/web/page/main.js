// The frame around the views: routing, signing in, refreshing, and saying when the server is gone.

import { Failure, Refusal, forgetSession, isRefusal, signIn, signOut, signedIn } from "./api.js";
import { h, render } from "./dom.js";
import { forgetDrafts } from "./drafts.js";
import { sentence } from "./format.js";
import { button, card, code, empty, ignoreSecondClick, linkButton } from "./parts.js";
import { editor } from "./views/editor.js";
import { flow } from "./views/flow.js";
import { flows } from "./views/flows.js";
import { resources } from "./views/resources.js";
import { submit } from "./views/submit.js";
import { task } from "./views/task.js";
import { tasks } from "./views/tasks.js";

/**
 * @typedef {import("./dom.js").Child} Child
 * @typedef {object} View
 * @prop {string} title
 * @prop {() => Promise<unknown>} load Called every second. The view is drawn once it has succeeded.
 * @prop {() => Child[]} draw
 * @prop {() => void} [opened] Called once, after the view is first drawn.
 * @typedef {typeof app} App
 */

/** @type {Record<string, [tab: string, (app: App, id: string, query: URLSearchParams) => View]>} */
const routes = {
  flows: ["flows", (app, id, query) => (id ? flow(app, id, query) : flows(app, query))],
  editor: ["editor", editor],
  tasks: ["tasks", (app, id) => (id ? task(app, id) : tasks(app))],
  submit: ["tasks", submit],
  resources: ["resources", resources],
};
const tabNames = { flows: "Flows", editor: "Strategy editor", tasks: "Tasks", resources: "Resources" };

/** @type {{tab: string, view: View, hash: string, loaded?: boolean, missing?: string, noTasks?: boolean, turn: number}} */
let page;
let trouble = ""; // with the connection
let signInFault = "";
/** @type {{text: string, bad: boolean} | undefined} */
let toast;
/** @type {ReturnType<typeof setTimeout> | undefined} */
let timer;

/** What a view can ask of the frame. */
const app = {
  draw,
  refresh,
  /** @param {string} hash */
  go: (hash) => void (location.hash = hash),
  /** act does something for the user, and says how it went. @param {() => Promise<string | void>} action Returns what to say. */
  async act(action) {
    try {
      say((await action()) || "", false);
    } catch (error) {
      const unanswered = "The server did not answer. Check whether it was done before you try again.";
      say(error instanceof Failure ? sentence(error.message) : unanswered, true);
    }
    await refresh();
  },
};

/** @param {string} text @param {boolean} bad */
function say(text, bad) {
  const said = (toast = text ? { text, bad } : undefined);
  if (!bad) setTimeout(() => toast === said && say("", true), 4000 + 40 * text.length);
  draw();
}

async function refresh() {
  clearTimeout(timer);
  const current = page;
  const turn = ++current.turn;
  if (!signedIn()) trouble = ""; // nothing is asked for, so nothing would clear it
  else if (!(document.hidden && current.loaded)) {
    try {
      await current.view.load();
      [current.loaded, current.missing, trouble] = [true, "", ""];
      current.noTasks = false;
    } catch (error) {
      const { status, message } = error instanceof Refusal ? error : { status: 0, message: "" };
      if (status === 401) {
        forgetSession();
        signInFault = "Your session has ended.";
      }
      current.missing = status === 404 ? message : "";
      current.noTasks = isRefusal(error, "tasks_disabled");
      if (status === 401 || status === 404 || current.noTasks) trouble = "";
      else trouble = status ? `The server has a problem: ${message}.` : "The connection to the server is lost.";
    }
  }
  if (current !== page || turn !== current.turn) return;
  draw();
  timer = setTimeout(refresh, 1000);
}

/** @param {string} credential @param {string} refused */
async function enter(credential, refused) {
  try {
    await signIn(credential);
    signInFault = "";
  } catch (error) {
    if (!(error instanceof Refusal)) signInFault = "The server did not answer.";
    else signInFault = error.status === 401 ? refused : `The server cannot sign you in now: ${error.message}.`;
  }
}

async function leave() {
  signInFault = "";
  forgetDrafts();
  const ending = signOut().catch(() => {
    signInFault = "This browser has forgotten your session, but the server could not end it. It expires within a day.";
  });
  await route();
  await ending;
  draw();
}

function signInView() {
  const onsubmit = async (/** @type {SubmitEvent} */ e) => {
    e.preventDefault();
    await enter(String(new FormData(/** @type {HTMLFormElement} */ (e.target)).get("token")).trim(), "That is not this server's token.");
    await refresh();
  };
  return h("form.sign-in", { onsubmit }, card("Sign in",
    h("p", {}, "Open a link from ", code("deviceflow web"), ", or paste the server's token."),
    h("label.field", {}, h("span", {}, "Token"), h("input", { name: "token", type: "password", required: true, autocomplete: "off" })),
    signInFault && h("div.fault", { role: "alert" }, signInFault),
    h("button.primary", {}, "Sign in")));
}

/** @returns {Child[]} */
function content() {
  if (!signedIn()) return [signInView()];
  if (page.noTasks) {
    return [card("", empty("This server takes no tasks",
      ["Start it with ", code("deviceflow serve --tasks"), " to queue tasks, and to see its pool and phones."],
      "Whoever can sign in can then run programs on it."))];
  }
  if (page.missing) return [card("", empty("Not found", page.missing, linkButton(`#/${page.tab}`, "Go back")))];
  return page.loaded ? page.view.draw() : [!trouble && h("p.note.loading", {}, "Loading…")];
}

function switchTheme() {
  const root = document.documentElement;
  const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.setItem("deviceflow-theme", (root.dataset.theme = dark ? "light" : "dark"));
}

function draw() {
  document.title = `${signedIn() ? page.view.title : "Sign in"} · DeviceFlow`;
  render(document.body,
    h("header", {},
      h("a.brand", { href: "#/flows" }, h("img", { src: "icon.svg", alt: "", width: 24, height: 24 }), "DeviceFlow"),
      h("nav", {}, signedIn() && Object.entries(tabNames).map(([tab, name]) =>
        h("a", { href: `#/${tab}`, "aria-current": tab === page.tab && "page" }, name))),
      h("div.actions", {}, button("Light / dark", switchTheme, { class: "quiet" }),
        signedIn() && button("Sign out", leave, { class: "quiet" }))),
    h("div", { role: "alert" }, trouble && h("p.trouble", {}, `${trouble} What you see may be out of date. Trying again…`)),
    h("main", { key: page.hash, class: trouble && "stale" }, ...content()),
    h("div", { role: "status" }, toast && h("div.toast", { class: toast.bad && "bad" }, h("span", {}, toast.text),
      button("×", () => say("", true), { class: "quiet", "aria-label": "Dismiss" }))));
}

async function route() {
  const pass = /^#pass=(.+)/.exec(location.hash)?.[1];
  if (pass) {
    history.replaceState(null, "", "#/flows"); // out of the address bar and the history
    await enter(pass, "That link has been used, has expired, or is for another server.");
  }
  const [place, ...query] = location.hash.split("?");
  const [, name, id = ""] = place.split("/");
  const [tab, make] = Object.hasOwn(routes, name) ? routes[name] : routes.flows;
  const first = !page;
  const view = make(app, id, new URLSearchParams(query.join("?")));
  page = { tab, view, hash: location.hash, turn: 0 };
  if (toast?.bad) toast = undefined;
  draw();
  await refresh();
  if (!first && document.activeElement === document.body) document.querySelector("h1")?.focus();
  if (page.view === view) view.opened?.();
}

document.documentElement.dataset.theme = localStorage.getItem("deviceflow-theme") ?? "";
addEventListener("click", ignoreSecondClick, { capture: true });
addEventListener("hashchange", route);
await route();
addEventListener("visibilitychange", refresh);
