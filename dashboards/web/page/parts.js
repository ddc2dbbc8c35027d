// The parts that views are made of.

import { h } from "./dom.js";

/** @typedef {import("./dom.js").Child} Child */

/** @param {Child} title @param {Child} note @param {...Child} actions */
export const heading = (title, note, ...actions) =>
  h("div.heading", {}, h("div", {}, h("h1", { tabindex: -1 }, title), note && h("p.note", {}, note)), h("div.actions", {}, ...actions));

/** @param {string} title @param {...Child} children */
export const card = (title, ...children) => h("section.card", { "aria-label": title || null }, title && h("h2", {}, title), ...children);

/** empty says what is missing, and what to do about it. @param {string} title @param {...Child} advice */
export const empty = (title, ...advice) => h("div.empty", {}, h("strong", {}, title), advice.map((line) => h("p", {}, line)));

/** @param {string} text */
export const code = (text) => h("code", {}, text);

/** @param {string} state @param {string} [looksLike] The state or tone that gives its colour. */
export const badge = (state, looksLike = state) => h("span.badge", { "data-state": looksLike }, state);

/** @type {WeakMap<EventTarget, string>} The label that a button had when it began an action that is still under way. */
const underWay = new WeakMap();

/**
 * A button does nothing while the promise from its last press is pending.
 * @param {string} label @param {() => unknown} action @param {import("./dom.js").Props} [props]
 */
export function button(label, action, props) {
  const onclick = async (/** @type {{currentTarget: Element}} */ { currentTarget: element }) => {
    if (underWay.get(element) === label) return;
    underWay.set(element, label);
    element.setAttribute("aria-busy", "true");
    try {
      await action();
    } finally {
      underWay.delete(element);
      element.removeAttribute("aria-busy");
    }
  };
  return h("button", { type: "button", onclick, ...props }, label);
}

/** repeatable marks a button on which each click of a double click counts. */
export const repeatable = { "data-repeatable": true };

/** ignoreSecondClick stops the rest of a double click, which would land on whatever the first click put there. @param {MouseEvent} e */
export function ignoreSecondClick(e) {
  if (e.detail < 2 || !(e.target instanceof Element) || !e.target.closest("a, button:not([data-repeatable])")) return;
  e.preventDefault();
  e.stopPropagation();
}

/** A notice stands out by its tone: good, pending, warning or bad. @param {string} tone @param {...Child} children */
export const notice = (tone, ...children) => h("div.notice", { "data-tone": tone }, ...children);

/** facts lists phrases by their labels. @param {[string, Child][]} items */
export const facts = (items) => h("dl.facts", {}, items.map(([label, value]) => h("div", {}, h("dt", {}, label), h("dd", {}, value))));

/** @param {string} href @param {string} label @param {string} [kind] */
export const linkButton = (href, label, kind) => h("a.button", { href, class: kind }, label);

/** @param {[string, Child, Child?][]} items Label, value and a note. */
export const figures = (items) =>
  h("dl.figures", {}, items.map(([label, value, note]) => h("div", {}, h("dt", {}, label), h("dd", {}, value), note && h("dd.note", {}, note))));

/** @param {number} done @param {number} total @param {string} label */
export const bar = (done, total, label) => h("progress", { max: total || 1, value: done, "aria-label": label });

/**
 * A column whose title begins with # holds figures.
 * @template T
 * @param {T[]} rows @param {Record<string, (row: T) => Child>} columns
 */
export function table(rows, columns) {
  const kind = (/** @type {string} */ title) => (title.startsWith("#") ? "figure" : null);
  const all = Object.entries(columns);
  return h("div.table", {}, h("table", {},
    h("thead", {}, h("tr", {}, all.map(([title]) => h("th", { scope: "col", class: kind(title) }, title.replace("#", ""))))),
    h("tbody", {}, rows.map((row) => h("tr", {}, all.map(([title, cell]) =>
      h("td", { class: kind(title), "data-title": title.replace("#", "") }, cell(row))))))));
}

/**
 * tabs is a choice of one, which the arrow keys move through.
 * @param {string} name @param {string[]} choices @param {string} chosen @param {(choice: string) => void} choose
 */
export const tabs = (name, choices, chosen, choose) =>
  h("div.tabs", { role: "radiogroup", "aria-label": name }, choices.map((choice) =>
    h("label", { "data-tab": choice }, h("input", { type: "radio", name, checked: choice === chosen, onchange: () => choose(choice) }), choice)));

/** How many rows of a long list are shown at once. */
export const pageSize = 50;

/** @param {number} from @param {number} total @param {(from: number) => void} turn */
export const pager = (from, total, turn) => (from > 0 || total > pageSize) && h("div.pager", {},
  h("span.note", {}, `${Math.min(from + 1, total)} to ${Math.min(from + pageSize, total)} of ${total.toLocaleString("en")}`),
  button("Previous", () => turn(from - pageSize), { ...repeatable, disabled: from === 0 }),
  button("Next", () => turn(from + pageSize), { ...repeatable, disabled: from + pageSize >= total }));
