// The strategy editor. The server compiles each draft, so the preview is the schedule that would run.

import { Refusal, call, get, path, send } from "../api.js";
import { chart } from "../chart.js";
import { h } from "../dom.js";
import { Form, faultText, prune, textarea } from "../form.js";
import { duration, number, unitFor } from "../format.js";
import { button, card, empty, figures, heading, tabs } from "../parts.js";
import { behaviourFields, editable, finished, kindFields, kindOf, kinds } from "./strategy.js";

const asText = "YAML";

/** @param {import("../main.js").App} app @param {string} id Of the flow to change, or empty. @returns {import("../main.js").View} */
export function editor(app, id) {
  const form = new Form({ id: "updates", reply: "ack", round: { messages: "1000" }, strategy: editable(kinds.Curve()) }, changed);
  const view = new Form({ messages: "" }, changed);
  /** @type {Preview | undefined} The last that had no fault. */ let preview;
  /** @type {Flow[]} */ let others = [];
  let [tab, text, previewing, again, begun] = ["Curve", "", false, false, false];

  const body = () => (tab === asText ? text : JSON.stringify(prune({ ...form.values, strategy: finished(form.values.strategy) }) ?? {}));

  async function look() {
    /** @type {Preview} */
    const answer = await call("POST", `plan?${new URLSearchParams({ messages: view.get("messages").replaceAll(",", "").trim() })}`, body());
    if (!(form.fault = answer.fault)) preview = answer;
  }

  // One preview is asked for at a time, and the next is of whatever has been typed by then.
  async function changed() {
    app.draw();
    if ((again = previewing)) return;
    previewing = true;
    const lost = await look().catch(() => true);
    previewing = false;
    if (again) return changed();
    again = !!lost;
    app.draw();
  }

  /** @param {Settings} flow */
  const adopt = (flow) => void (form.values = { ...flow, strategy: editable(flow.strategy) });

  /** @param {string} next */
  function choose(next) {
    if (next === asText) text = preview?.yaml ?? "";
    else {
      if (tab === asText && preview) adopt(preview.flow);
      const { strategy, round } = form.values;
      if (kindOf(strategy) !== next) {
        form.values.strategy = { ...kinds[next](), dropout: strategy.dropout, delay: strategy.delay };
        form.values.round = next === "Curve" || next === "Points" ? (prune(round ?? {}) ?? { messages: "1000" }) : undefined;
      }
    }
    tab = next;
    changed();
  }

  /** @param {string} target @param {boolean} isNew */
  const apply = (target, isNew) => app.act(async () => {
    await look();
    if (form.fault || !preview) return;
    const flow = preview.flow;
    const existing = isNew && (await get(`flows?contains=${encodeURIComponent(flow.id)}`)).flows.some((/** @type {Flow} */ f) => f.id === flow.id);
    if (existing) return void (form.fault = { at: "id", error: "There is a flow with that id already.", cause: "There is a flow with this id already." });
    // Another flow keeps all but its strategy and its round.
    const settings = isNew || target === id ? body() : JSON.stringify({ ...(await get(path("flows", target))).config, strategy: flow.strategy, round: flow.round });
    try {
      await send("PUT", path("flows", target), settings);
    } catch (error) {
      if (!(error instanceof Refusal && error.fault.at)) throw error;
      return void (form.fault = error.fault);
    }
    app.go(`#/flows/${target}`);
    return isNew ? "The flow is running." : "The strategy is applied. Rounds that have closed keep the old one.";
  });

  const copy = () => app.act(async () => {
    try {
      await navigator.clipboard.writeText(preview?.yaml ?? "");
      return "Copied. Paste it as an item under `flows:` in a flow file.";
    } catch {
      choose(asText); // browsers keep the clipboard from pages on plain HTTP, but for loopback
      return "This browser does not let the page copy, so here is the text.";
    }
  });

  const fields = () => [
    card("Strategy", tabs("Kind", [...Object.keys(kinds), asText], tab, choose),
      h("div", { key: tab }, tab === asText ? textarea("The flow in YAML", text, (typed) => ((text = typed), changed())) : kindFields(form, tab))),
    tab !== asText && card("Late and lost messages", behaviourFields(form)),
    tab !== asText && card("Flow", flowFields(form, tab, !id)),
  ];

  return {
    title: id ? `Edit ${id}` : "Strategy editor",
    async load() {
      if (!id || begun) others = (await get("flows?limit=200")).flows;
      else adopt((await get(path("flows", id))).config);
      if (!begun) {
        await look();
        [tab, text, begun] = [kindOf((preview?.flow ?? form.values).strategy) ?? asText, preview?.yaml ?? "", true];
      } else if (again && !previewing) changed();
    },
    draw() {
      const left = form.draw(fields);
      return [
        heading(id ? `Edit ${id}` : "Strategy editor", id ? "A change takes effect from the next round." : "Shape a round of messages, and see its schedule as you type.",
          button("Copy as YAML", copy, { disabled: !!form.fault }),
          !id && others.length > 0 && h("select", { "aria-label": "Apply to a flow", value: "", onchange: (/** @type {{target: HTMLSelectElement}} */ { target: { value } }) => confirm(`Give ${value} this strategy and round?`) && apply(value, false) },
            h("option", { value: "" }, "Apply to a flow…"), others.map((f) => h("option", { value: f.id }, f.id))),
          button(id ? "Apply" : "Create flow", () => apply(id || (preview?.flow.id ?? ""), !id), { class: "primary", id: "apply" })),
        h("div.split", {}, h("div", {}, left), h("div.sticky", {}, card("Preview",
          form.fault && !form.faulty && faultText(form.fault.line && tab === asText ? form.fault.error.replace(/^body:/, "Line ") : (form.fault.at ? `${form.fault.at}: ` : "") + (form.fault.cause ?? form.fault.error)),
          h("div", { class: form.fault && "stale", id: "preview" }, preview ? schedule(preview) : empty("Nothing to draw yet")),
          h("div.fields", {}, view.text("messages", "Messages in the preview", { placeholder: number(preview?.plan.messages), inputmode: "numeric" }))))),
      ];
    },
  };
}

/** @param {Form} form @param {string} kind @param {boolean} isNew */
const flowFields = (form, kind, isNew) => [
  h("div.fields", {},
    form.text("id", "Id", { disabled: !isNew }),
    form.text("match.path", "Path", { placeholder: "any" }),
    form.choice("reply", "Devices get", { "": "the upstream's answer", ack: "202 once stored" }, "half"),
    form.text("upstream", "Upstream", { kind: "wide", list: true, placeholder: "the server's own, or http://127.0.0.1:9000" })),
  kind !== "Rate" && h("h3", {}, "A round closes"),
  kind !== "Rate" && h("div.fields", {},
    form.text("round.messages", "At this many", { inputmode: "numeric" }),
    form.text("round.idle", "After a lull of", { placeholder: "never" }),
    form.text("round.timeout", "At the age of", { placeholder: "never" })),
  kind !== "Rate" && form.flag("round.manual", "true", "Only when it is told to"),
];

/** @param {Preview} preview */
function schedule({ plan, summary, flow }) {
  const batches = !plan.step && !flow.strategy.points;
  const points = batches ? plan.points.slice(0, 30) : plan.points;
  const [size, , unit] = unitFor(Math.max(plan.seconds, plan.step ? 0 : 1));
  const style = plan.step ? "area" : "stems";
  const perBin = plan.step ?? 1;
  const due = plan.points.reduce((sum, p) => sum + p.send, 0);
  return [
    h("p.note", {}, `Messages leave ${summary}.`),
    chart({
      height: 300, step: (plan.step ?? 0) / size, xKind: batches ? "whole" : undefined,
      x: points.map((p, i) => (batches ? i + 1 : p.at / size)),
      xLabel: batches ? "batch" : flow.round ? `${unit} after the round closes` : unit, yLabel: plan.step ? "messages a second" : "messages",
      series: [
        { name: "due", ink: 5, style, y: points.map((p) => p.send / perBin) },
        { name: "sent", ink: 1, style, y: points.map((p) => (p.send - p.dropped) / perBin) },
      ].slice(plan.dropped ? 0 : 1).map((s) => /** @type {import("../chart.js").Series} */ (s)),
    }),
    figures([
      ["Sent", number(due - plan.dropped)],
      ["Dropped", number(plan.dropped)],
      ["Peak", number(Math.max(0, ...points.map((p) => p.send - p.dropped)) / perBin), plan.step ? "a second" : "at once"],
      ["Ends after", duration(batches ? null : plan.seconds)],
    ]),
  ];
}
