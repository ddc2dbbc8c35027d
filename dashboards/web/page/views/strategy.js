// The fields of a strategy, for the editor and for a task.

import { h } from "../dom.js";
import { items, select } from "../form.js";
import { button } from "../parts.js";

/** @typedef {import("../form.js").Form} Form */

/** @type {Record<string, [f: string, from: string, to: string]>} */
const shapes = {
  Bell: ["normal(t, 0, 1)", "-4", "4"],
  Stragglers: ["t * exp(-t)", "0", "10"],
  Waves: ["sin(t) + 1", "0", "6*pi"],
  Ramp: ["t", "0", "1"],
  Surge: ["2^t", "0", "6"],
  Spike: ["1 + 20*normal(t, 0, 0.4)", "-5", "5"],
  Flat: ["1", "0", "1"],
};

/** @param {string} name */
const shape = (name) => ({ f: shapes[name][0], domain: shapes[name].slice(1) });

/** What each kind starts as. @type {Record<string, () => Settings>} */
export const kinds = {
  Curve: () => ({ curves: [{ ...shape("Bell"), over: "60s" }] }),
  Points: () => ({ points: [{ at: "0s", send: "50%" }, { at: "10s", send: "30%" }, { at: "30s", send: "20%" }] }),
  Batches: () => ({ batches: ["20", "100", "50"] }),
  Rate: () => ({ rate: "200 + 100*sin(t/2)" }),
};

/** @type {Record<string, [label: string, Record<string, string>]>} */
const delays = {
  uniform: ["Uniform", { min: "1s", max: "3s" }],
  normal: ["Normal", { mean: "2s", sd: "500ms" }],
  lognormal: ["Log-normal", { median: "2s", sigma: "0.6" }],
  exponential: ["Exponential", { mean: "2s" }],
  pareto: ["Pareto", { min: "1s", alpha: "3" }],
};

/** What a draw can follow. The first is the default. */
const drawnPer = {
  "": "each message",
  device: "each device, the same in every round",
  "device-round": "each device, anew in each round",
};

/** kindOf returns nothing for a strategy that has parts which these fields would hide. @param {Settings} s */
export function kindOf(s) {
  const listed = [...(s.curves ?? []), ...(s.points ?? [])];
  const hidden = (/** @type {Settings} */ part) =>
    ["trace", "stages", "dropout", "time_zone"].some((key) => key in part) || [part.at, part.start].some(Array.isArray);
  if (s.trace || s.stages || s.availability || s.start || s.time_zone || s.delay?.max || listed.some(hidden)) return undefined;
  return s.curves ? "Curve" : s.points ? "Points" : "rate" in s ? "Rate" : "Batches";
}

/** editable gives dropout its long form, which has a place for each field. @param {Settings} s */
export const editable = (s) => ({ ...s, dropout: typeof s.dropout === "object" ? s.dropout : { chance: s.dropout } });

/** finished leaves out what qualifies nothing. @param {Settings} s */
export const finished = (s) => ({
  ...s,
  dropout: s.dropout?.chance === undefined ? undefined : s.dropout,
  batches: items(s.batches),
  curves: s.curves?.map((/** @type {Settings} */ c) => (items(c.domain)?.length ? c : { ...c, domain: undefined })),
});

/** kindSwitch returns what gives a form's strategy another kind. It keeps each kind's fields for a return to it. @param {Form} form */
export function kindSwitch(form) {
  /** @type {Record<string, Settings>} */
  const kept = {};
  return (/** @type {string} */ next) => {
    const { dropout, delay, ...own } = form.values.strategy;
    kept[kindOf(form.values.strategy) ?? ""] = own;
    form.values.strategy = { ...(kept[next] ?? kinds[next]()), dropout, delay };
  };
}

/** shapeChips give one window a shape. @param {Form} form @param {string} at The window's path. */
const shapeChips = (form, at) => h("div.chips", { role: "group", "aria-label": "Shapes" }, Object.keys(shapes).map((name) =>
  button(name, () => form.set(at, { ...form.get(at), ...shape(name) }), { "aria-pressed": String(form.get(at).f === shapes[name][0]) })));

/** @type {Record<string, number>} */
const secondsIn = { ms: 0.001, s: 1, m: 60, h: 3600, d: 86400 };

/** tenSecondsAfter returns nothing for a time that is no duration, such as a timestamp. @param {string} [time] */
function tenSecondsAfter(time = "0s") {
  const part = /([\d.]+) ?(ms|s|m|h|d) ?/g;
  if (!/^0?$/.test(time.replace(part, ""))) return undefined;
  const seconds = Math.round([...time.matchAll(part)].reduce((sum, [, amount, unit]) => sum + Number(amount) * secondsIn[unit], 10));
  const parts = [`${Math.floor(seconds / 3600)}h`, `${Math.floor(seconds / 60) % 60}m`, `${seconds % 60}s`];
  return parts.filter((text) => !text.startsWith("0")).join("");
}

/** @param {Form} form @param {string} kind @returns {import("../dom.js").Child} */
export function kindFields(form, kind) {
  const spacing = form.flag("strategy.spacing", "poisson", "Space messages at random, as independent devices would");
  switch (kind) {
    case "Curve":
      return [
        form.rows("strategy.curves", "window", (at) => [
          shapeChips(form, at),
          form.text(`${at}.f`, "f(t), the relative rate", { kind: "wide", class: "formula" }),
          form.text(`${at}.domain[0]`, "t from"), form.text(`${at}.domain[1]`, "t to"),
          form.text(`${at}.over`, "Stretched over"), form.text(`${at}.start`, "Starts at", { placeholder: "at once" }),
          form.text(`${at}.discard`, "Discard", { placeholder: "none" }),
        ], () => ({ ...shape("Flat"), over: "30s" })),
        spacing,
      ];
    case "Points":
      return [
        form.rows("strategy.points", "point", (at) => [
          form.text(`${at}.at`, "At"), form.text(`${at}.send`, "Count or %"), form.text(`${at}.discard`, "Discard", { placeholder: "none" }),
        ], () => ({ at: tenSecondsAfter(form.get("strategy.points").at(-1).at), send: "0%" })),
        h("div.fields", {}, form.choice("strategy.leftover", "What no point takes",
          { "": "leaves with the last", drop: "is dropped", next: "opens the next round" }, "wide")),
      ];
    case "Rate":
      return [h("div.fields", {}, form.text("strategy.rate", "Messages a second, with t in seconds", { kind: "wide", class: "formula" })), spacing];
    default:
      return h("div.fields", {},
        form.text("strategy.batches", "Sizes, used in a cycle", { kind: "half", list: true, placeholder: "1" }),
        form.text("strategy.max_wait", "A part-filled batch leaves after", { kind: "half", placeholder: "30s" }));
  }
}

/** @param {Form} form */
export function behaviourFields(form) {
  const delay = form.get("strategy.delay");
  const chosen = Object.keys(delay ?? {}).find((key) => key === "fixed" || key in delays) ?? "";
  const choices = { "": "None", fixed: "Fixed", ...Object.fromEntries(Object.entries(delays).map(([key, [label]]) => [key, label])) };
  const choose = (/** @type {string} */ key) =>
    form.set("strategy.delay", key && { [key]: key === "fixed" ? "2s" : { ...delays[key][1] }, per: delay?.per, bandwidth: delay?.bandwidth });
  return [
    h("div.fields", {}, form.text("strategy.dropout.chance", "Dropout: from 0 to 1, or an expression in t", { placeholder: "0" })),
    form.get("strategy.dropout.chance") !== undefined &&
      h("div.fields", {}, form.choice("strategy.dropout.per", "Dropout is drawn for", drawnPer, "wide")),
    h("div.fields", {},
      h("label.field.half", {}, h("span", {}, "Delay"), select(choices, chosen, choose, { name: "delay" })),
      chosen === "fixed" && form.text("strategy.delay.fixed", "Of"),
      ...Object.keys(delays[chosen]?.[1] ?? {}).map((key) => form.text(`strategy.delay.${chosen}.${key}`, key[0].toUpperCase() + key.slice(1))),
      delay && form.text("strategy.delay.bandwidth", "Bandwidth", { placeholder: "no limit" })),
    delay && h("div.fields", {}, form.choice("strategy.delay.per", "The delay is drawn for", drawnPer, "wide")),
  ];
}
