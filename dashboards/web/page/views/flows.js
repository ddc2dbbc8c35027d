// The list of flows.

import { get } from "../api.js";
import { h, withValue } from "../dom.js";
import { number } from "../format.js";
import { badge, card, code, empty, heading, linkButton, pageSize, pager, table } from "../parts.js";

/** @param {Flow} f */
export const flowState = (f) => (f.error ? "stopped" : f.paused ? "paused" : f.draining ? "draining" : "running");

/** @param {import("../main.js").App} app @returns {import("../main.js").View} */
export function flows(app) {
  /** @type {{flows: Flow[], total: number}} */
  let list;
  let [filter, from, shown] = ["", 0, ""];
  const look = (/** @type {string} */ text, /** @type {number} */ start) => {
    [filter, from] = [text, start];
    app.refresh();
  };

  return {
    title: "Flows",
    async load() {
      const asked = filter;
      const answer = await get(`flows?${new URLSearchParams({ contains: filter, from: String(from), limit: String(pageSize) })}`);
      if (asked === filter) [list, shown] = [answer, asked];
    },
    draw: () => [
      heading("Flows", "Each takes some of the devices' requests, and releases them by its strategy. The first that matches wins.",
        (list.total > 10 || filter || shown) && h("input", {
          type: "search", placeholder: "Filter by id", "aria-label": "Filter by id", value: filter, oninput: withValue((text) => look(text, 0)),
        }),
        linkButton("#/editor", "New flow", "primary")),
      card("", list.total > 0 ? flowTable(list.flows) : shown ? empty("No flow has that in its id") : empty("There is no flow yet",
        ["Design one in the ", h("a", { href: "#/editor" }, "strategy editor"), "."],
        ["Or start the proxy with a file: ", code("deviceflow serve -c flows.yaml")]),
      pager(from, list.total, (start) => look(filter, start))),
    ],
  };
}

/** counted shows a dash for a flow that has stopped. @param {Flow} f @param {keyof Counts | "shelved"} key */
const counted = (f, key) => number(f.error ? null : f[key]);

/** @param {Flow[]} rows */
const flowTable = (rows) => table(rows, {
  Flow: (f) => [h("a.name", { href: `#/flows/${f.id}` }, f.id), h("div.note", {}, f.error ?? f.summary)],
  State: (f) => badge(flowState(f)),
  "#Received": (f) => counted(f, "received"),
  "#Shelved": (f) => counted(f, "shelved"),
  "#Delivered": (f) => counted(f, "delivered"),
  "#Dropped": (f) => counted(f, "dropped"),
  "#Failed": (f) => h("span", { class: f.failed > 0 && "bad" }, counted(f, "failed")),
});
