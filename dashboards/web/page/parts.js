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

/** @param {string} state */
export const badge = (state) => h("span.badge", { "data-state": state }, state);

/** @param {string} label @param {() => unknown} onclick @param {import("./dom.js").Props} [props] */
export const button = (label, onclick, props) => h("button", { type: "button", onclick, ...props }, label);

/** @param {string} href @param {string} label @param {string} [kind] */
export const linkButton = (href, label, kind) => h("a.button", { href, class: kind }, label);

/** @param {[string, string, string?][]} items Label, value and a note. */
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
  button("Previous", () => turn(from - pageSize), { disabled: from === 0 }),
  button("Next", () => turn(from + pageSize), { disabled: from + pageSize >= total }));
