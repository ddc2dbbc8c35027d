// The editor's fields for all of a flow but its strategy, and for the links of its senders.

import { h } from "../dom.js";
import { items } from "../form.js";
import { series } from "../format.js";

/** @typedef {import("../form.js").Form} Form */

const shownKeys = ["id", "match", "reply", "each", "upstream", "round", "strategy", "network", "profiles"];

/** hasOnlyMessages reports whether a flow for an upstream can take no whole requests. @param {string} [upstream] */
export const hasOnlyMessages = (upstream = "") => /^(mqtt|ws)/i.test(upstream);

/** hiddenKeys lists what the flow has, and no field shows. @param {Settings} flow */
function hiddenKeys(flow) {
  const others = (/** @type {Settings} */ values, /** @type {string[]} */ shown) =>
    Object.keys(values).filter((key) => values[key] !== undefined && !shown.includes(key));
  return [...others(flow.match ?? {}, ["path", "topic"]).map((key) => `match.${key}`), ...others(flow, shownKeys)];
}

/** @param {Form} form @param {Overview} server @param {string} kind @param {boolean} isNew */
export function flowFields(form, server, kind, isNew) {
  const upstream = items(form.get("upstream"))?.[0] ?? server.upstream[0] ?? "";
  const isMQTT = /^mqtt/i.test(upstream);
  /** A field that does not suit the protocol stays while it has a value. @param {string} path @param {boolean} suits */
  const shows = (path, suits) => suits || form.get(path) !== undefined;
  const hidden = hiddenKeys(form.values);
  return [
    h("div.fields", {},
      form.text("id", "Id", { disabled: !isNew, placeholder: "draft" }),
      shows("match.path", !isMQTT) && form.text("match.path", "Path", { kind: "half", placeholder: "any" }),
      shows("match.topic", isMQTT) && form.text("match.topic", "Topic, with + and # as wildcards", { kind: "half", placeholder: "any" })),
    h("div.fields", {},
      shows("each", !hasOnlyMessages(upstream)) &&
        form.choice("each", "It holds", { "": "each request", message: "each message of a stream or WebSocket" }, "half"),
      shows("reply", !hasOnlyMessages(upstream) && form.get("each") !== "message") &&
        form.choice("reply", "Devices get", { "": "the upstream's answer", ack: "202 once stored" }, "half"),
      form.text("upstream", server.upstream.length ? "Upstream, unless it is the server's own" : "Upstream",
        { kind: "wide", list: true, placeholder: server.upstream.join(", ") || "such as http://127.0.0.1:9000" })),
    kind !== "Rate" && h("h3", {}, "A round closes"),
    kind !== "Rate" && h("div.fields", {},
      form.text("round.messages", "At this many", { inputmode: "numeric", placeholder: "never" }),
      form.text("round.idle", "After a lull of", { placeholder: "never" }),
      form.text("round.timeout", "At the age of", { placeholder: "never" })),
    kind !== "Rate" && form.flag("round.manual", "true", "Only when it is told to"),
    hidden.length > 0 && h("p.note", {}, `The YAML tab also has ${series(hidden)}.`),
  ];
}

/** @param {Form} form @param {Overview} server */
export function linkFields(form, server) {
  /** A distribution is only in the YAML tab. @param {string} key @param {string} label */
  const field = (key, label) => (typeof form.get(`network.${key}`) === "object"
    ? h("p.note.field.half", {}, `The YAML tab has the distribution of network.${key}.`)
    : form.text(`network.${key}`, label, { kind: "half", placeholder: "not set" }));
  return [
    h("p", {}, server.links.length ? `In force now: ${server.links.join(" ")}` : "In force now: none, so senders have their own speed."),
    h("div.fields", {}, field("up", "Upload, such as 1MB/s"), field("down", "Download, such as 40Mbit/s"),
      field("latency", "Round trip, such as 60ms")),
    h("div.fields", {}, form.text("profiles", "Profiles: a table with a row for each device", { kind: "wide", placeholder: "such as fleet.csv" })),
    h("p.note", {}, "These are for all of a server's traffic, and it reads them only when it starts. Copy as YAML puts them into a flow file."),
  ];
}
