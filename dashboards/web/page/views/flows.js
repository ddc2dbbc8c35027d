// The list of flows, and of what passes them by.

import { get } from "../api.js";
import { h, withValue } from "../dom.js";
import { bytes, number } from "../format.js";
import { badge, card, code, empty, heading, linkButton, pageSize, pager, table } from "../parts.js";

const passedShown = 20;

/** @param {Flow} f */
export function flowBadges(f) {
  const states = [f.error && "stopped", f.paused && "paused", f.draining && "draining", f.failing && "failing"].filter(Boolean);
  return (states.length ? states : ["running"]).map((state) => badge(String(state)));
}

/** @param {import("../main.js").App} app @param {URLSearchParams} query @returns {import("../main.js").View} */
export function flows(app, query) {
  /** @type {{flows: Flow[], total: number}} */ let list;
  /** @type {Passed[]} */ let passed = [];
  let [filter, from, shown, askingPassed] = [query.get("contains") ?? "", Number(query.get("from")) || 0, "", false];
  const asked = () => new URLSearchParams({ contains: filter, from: String(from) });
  const look = (/** @type {string} */ text, /** @type {number} */ start) => {
    [filter, from] = [text, start];
    history.replaceState(null, "", `#/flows?${asked()}`); // so that Back and a reload find the same list
    app.refresh();
  };

  // Every replica is asked what it has passed, so the list of flows does not wait for that.
  async function loadPassed() {
    if (askingPassed) return;
    askingPassed = true;
    passed = (await get("passed").catch(() => ({ passed }))).passed ?? [];
    askingPassed = false;
    app.draw();
  }

  return {
    title: "Flows",
    async load() {
      const text = filter;
      const answer = await get(`flows?${asked()}&limit=${pageSize}`);
      if (text === filter) [list, shown] = [answer, text];
      loadPassed();
    },
    draw: () => [
      heading("Flows", "Each takes some of the devices' requests, and releases them by its strategy. The first that matches wins.",
        (list.total > 10 || filter || shown) && h("input", {
          type: "search", name: "filter", placeholder: "Filter by id", "aria-label": "Filter by id", value: filter,
          oninput: withValue((text) => look(text, 0)),
        }),
        linkButton("#/editor", "New flow", "primary")),
      card("", list.total > 0 ? flowTable(list.flows) : shown ? empty("No flow has that in its id") : empty("There is no flow yet",
        ["Design one in the ", h("a", { href: "#/editor" }, "strategy editor"), "."],
        ["Or start the proxy with a file: ", code("deviceflow serve -c flows.yaml")]),
      pager(from, list.total, (start) => look(filter, start))),
      passed.length > 0 && passedCard(passed),
    ],
  };
}

/** counted shows a dash for a flow that has stopped. @param {Flow} f @param {keyof Counts} key */
const counted = (f, key) => number(f.error ? null : f[key]);

/** @param {Flow[]} rows */
const flowTable = (rows) => table(rows, {
  Flow: (f) => [h("a.name", { href: `#/flows/${f.id}` }, f.id), h("div.note", {}, f.error ?? `${f.takes} · ${f.summary}`)],
  State: flowBadges,
  "#Received": (f) => counted(f, "received"),
  "#Shelved": (f) => counted(f, "shelved"),
  "#Delivered": (f) => counted(f, "delivered"),
  "#Dropped": (f) => counted(f, "dropped"),
  "#Failed": (f) => (f.failed > 0 ? h("a.bad", { href: `#/flows/${f.id}?failed` }, counted(f, "failed")) : counted(f, "failed")),
});

/** @param {Passed} p */
const editorFor = ({ method, path, upgrade }) => `#/editor?${new URLSearchParams({ method, path, ...(upgrade && { each: "message" }) })}`;

/** @param {Passed[]} passed */
const passedCard = (passed) => card("Passing unshaped",
  h("p.note", {}, "The busiest requests that no flow took, since the server started."),
  table(passed.slice(0, passedShown), {
    Request: (p) => [code(`${p.method} ${p.path}`.trim()), p.upgrade && badge("upgraded")],
    "#Requests": (p) => number(p.count),
    "#Sent": (p) => bytes(p.bytes),
    "#": (p) => (p.method === "TCP" ? h("span.note", {}, "Plain bytes have no messages") : linkButton(editorFor(p), "Make a flow")),
  }));
