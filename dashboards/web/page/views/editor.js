// The strategy editor. The server compiles each draft, so the preview is the schedule that would run.

import { Refusal, call, get, path, send } from "../api.js";
import { h, withValue } from "../dom.js";
import { Form, faultText, items, placed, showFault, textarea } from "../form.js";
import { number } from "../format.js";
import { button, card, empty, heading, tabs } from "../parts.js";
import { schedule } from "./preview.js";
import { behaviourFields, editable, finished, kindFields, kindOf, kindSwitch, kinds } from "./strategy.js";

/** @typedef {import("../main.js").App} App */

const asText = "YAML";
const firstRound = () => ({ messages: "1000" });

/** Strategies of one family can have the same round. @param {Settings} s */
const family = (s) => ("rate" in s ? "rate" : s.curves || s.points || s.trace || s.stages ? "schedule" : "batches");

/** A Draft is a flow that is being edited, in fields or as text, and its preview. */
class Draft {
  form = new Form({ id: "updates", reply: "ack", round: firstRound(), strategy: editable(kinds.Curve()) }, () => this.changed());
  view = new Form({}, () => this.changed());
  tab = "Curve";
  text = "";
  /** @type {Preview | undefined} The last that had no fault. */ preview;
  /** Whether the preview is behind the draft. */ behind = false;
  #asking = false;
  #switchKind = kindSwitch(this.form);
  /** @type {Record<string, Settings | undefined>} By family. */ #rounds = { schedule: firstRound() };

  /** @param {() => void} draw */
  constructor(draw) {
    this.draw = draw;
  }

  get body() {
    const { upstream, strategy } = this.form.values;
    return this.tab === asText ? this.text : JSON.stringify({ ...this.form.values, upstream: items(upstream), strategy: finished(strategy) });
  }

  /** check returns the preview of the draft as it stands, or nothing if it has a fault. */
  async check() {
    const messages = (this.view.get("messages") ?? "").replaceAll(",", "").trim();
    /** @type {Preview} */
    const answer = await call("POST", `plan?${new URLSearchParams({ messages })}`, this.body);
    this.form.fault = answer.fault;
    return answer.fault ? undefined : (this.preview = answer);
  }

  // One preview is asked for at a time, and the next is of whatever has been typed by then.
  async changed() {
    this.behind = true;
    this.draw();
    if (this.#asking) return;
    this.#asking = true;
    try {
      while (this.behind) {
        this.behind = false;
        await this.check();
        this.draw();
      }
    } catch {
      this.behind = true; // the frame says that the server is gone, and the view asks again
    }
    this.#asking = false;
  }

  /** open begins with a flow, as text if the fields would hide a part of it. @param {Settings} flow */
  async open(flow) {
    this.#adopt(flow);
    this.text = (await this.check())?.yaml ?? JSON.stringify(flow, null, 2);
    this.tab = kindOf(flow.strategy) ?? asText;
  }

  /** @param {Settings} flow */
  #adopt(flow) {
    this.form.values = { ...flow, strategy: editable(flow.strategy) };
  }

  /** choose goes to another tab. It asks first if that would lose something. @param {string} next */
  async choose(next) {
    if (next === asText || this.tab === asText) {
      if (!(await this.check()) && !confirm("The draft has a fault. Go back to its last version that had none?")) return;
      const { flow, yaml } = this.preview ?? { flow: this.form.values, yaml: this.text };
      const replaces = next !== asText && !kindOf(flow.strategy);
      if (replaces && !confirm("This strategy has parts that only YAML can show. Replace it with a new one?")) return;
      this.#adopt(flow);
      this.text = yaml;
    }
    if (next !== asText) this.#become(next);
    this.tab = next;
    this.changed();
  }

  /** @param {string} kind */
  #become(kind) {
    const { values } = this.form;
    if (kindOf(values.strategy) === kind) return;
    this.#rounds[family(values.strategy)] = values.round;
    this.#switchKind(kind);
    values.round = this.#rounds[family(values.strategy)];
  }
}

/** @param {App} app @param {string} id Of the flow to change, or empty. @returns {import("../main.js").View} */
export function editor(app, id) {
  const draft = new Draft(app.draw);
  const { form } = draft;
  const title = id ? `Edit ${id}` : "Strategy editor";
  /** @type {Flow[] | undefined} Some of those whose ids contain target. */ let others;
  /** @type {Promise<string | void>} */ let latest = Promise.resolve();
  let [target, begun] = ["", false];

  const suggest = async () => void (others = await flowsLike(target, 20));
  /** A change of tab may wait for the server, and what follows must see it done. @param {() => Promise<string | void>} action */
  const inTurn = (action) => app.act(() => (latest = latest.then(action, action)));
  const choose = (/** @type {string} */ tab) => inTurn(() => draft.choose(tab));
  /** @param {(preview: Preview) => Promise<string | void>} action Is done if the draft has no fault. */
  const withDraft = (action) => inTurn(async () => {
    const preview = await draft.check();
    const said = preview && (await action(preview));
    app.draw();
    showFault();
    return said;
  });
  const save = () => withDraft(({ flow }) => (id ? put(app, form, id, draft.body) : create(app, form, flow.id, draft.body)));
  const give = (/** @type {Event} */ e) => (e.preventDefault(), withDraft(({ flow }) => giveStrategy(app, form, target.trim(), flow)));
  const copy = () => withDraft(async ({ yaml }) => {
    try {
      await navigator.clipboard.writeText(`flows:\n  - ${yaml.trimEnd().replaceAll("\n", "\n    ")}\n`);
      return "Copied, as a flow file.";
    } catch {
      await draft.choose(asText); // browsers keep the clipboard from pages on plain HTTP, but for loopback
      return "This browser does not let the page copy, so here is the text.";
    }
  });

  return {
    title,
    async load() {
      if (!begun) await draft.open(id ? (await get(path("flows", id))).config : form.values);
      else if (draft.behind) draft.changed();
      begun = true;
      await suggest();
    },
    draw() {
      const fields = form.draw(() => draftCards(draft, !id, choose));
      return [
        heading(title, id ? "A change takes effect from the next round." : "Shape a round of messages, and see its schedule as you type.",
          button("Copy as YAML", copy),
          button(id ? "Apply" : "Create flow", save, { class: "primary" })),
        h("div.split.mixed", {}, h("div", {}, fields), h("div.sticky", {}, previewCard(draft),
          !id && (!!target || !!others?.length) && card("Or apply it to a flow", h("form.fields", { onsubmit: give },
            h("label.field.half", {}, h("span", {}, "The flow that takes this strategy and round"), h("input", {
              name: "target", list: "flows", required: true, autocomplete: "off", placeholder: "its id", value: target,
              oninput: withValue((typed) => ((target = typed), app.refresh())),
            })),
            h("datalist", { id: "flows" }, others?.map((f) => h("option", { value: f.id }))),
            h("button", {}, "Apply to it"))))),
      ];
    },
  };
}

/** @param {string} contains @param {number} limit @returns {Promise<Flow[]>} */
const flowsLike = async (contains, limit) => (await get(`flows?${new URLSearchParams({ contains, limit: String(limit) })}`)).flows;

/** put stores a flow and goes to it, or leaves its fault in the form. @param {App} app @param {Form} form @param {string} id @param {string} body */
async function put(app, form, id, body) {
  try {
    const { status } = await send("PUT", path("flows", id), body);
    app.go(`#/flows/${id}`);
    return status === 201 ? "The flow is running." : "The strategy is applied. Rounds that have closed keep the old one.";
  } catch (error) {
    if (!(error instanceof Refusal && error.fault.at)) throw error;
    form.fault = error.fault;
  }
}

/** @param {App} app @param {Form} form @param {string} id @param {string} body */
async function create(app, form, id, body) {
  if (!(await flowsLike(id, 1e9)).some((f) => f.id === id)) return put(app, form, id, body);
  form.fault = { at: "id", error: "There is a flow with this id already." };
}

/** The flow keeps all but its strategy and its round. @param {App} app @param {Form} form @param {string} id @param {Settings} from */
async function giveStrategy(app, form, id, { strategy, round }) {
  const { config } = await get(path("flows", id));
  if (confirm(`Give ${id} this strategy and round?`)) return put(app, form, id, JSON.stringify({ ...config, strategy, round }));
}

/** @param {Draft} draft @param {boolean} isNew @param {(tab: string) => void} choose */
function draftCards(draft, isNew, choose) {
  const { form, tab, text } = draft;
  const type = (/** @type {string} */ typed) => ((draft.text = typed), draft.changed());
  return [
    card("Strategy", tabs("Kind", [...Object.keys(kinds), asText], tab, choose),
      h("div", { key: tab }, tab === asText ? textarea("The flow in YAML", text, type) : kindFields(form, tab)),
      tab === asText && form.fault && faultText(placed(form.fault, true))),
    tab !== asText && card("Late and lost messages", behaviourFields(form)),
    tab !== asText && card("Flow", flowFields(form, tab, isNew)),
  ];
}

/** @param {Draft} draft */
const previewCard = ({ form, view, tab, preview }) => card("Preview",
  tab !== asText && form.fault && !form.faulty && faultText(placed(form.fault, false)),
  h("div", { class: form.fault && "stale", id: "preview" }, preview ? schedule(preview) : empty("Nothing to draw yet")),
  h("div.fields", {}, view.text("messages", "Messages in the preview", { placeholder: number(preview?.plan.messages), inputmode: "numeric" })));

/** @param {Form} form @param {string} kind @param {boolean} isNew */
const flowFields = (form, kind, isNew) => [
  h("div.fields", {},
    form.text("id", "Id", { disabled: !isNew, placeholder: "draft" }),
    form.text("match.path", "Path", { placeholder: "any" }),
    form.choice("reply", "Devices get", { "": "the upstream's answer", ack: "202 once stored" }, "half"),
    form.text("upstream", "Upstream, unless it is the server's own", { kind: "wide", list: true, placeholder: "such as http://127.0.0.1:9000" })),
  kind !== "Rate" && h("h3", {}, "A round closes"),
  kind !== "Rate" && h("div.fields", {},
    form.text("round.messages", "At this many", { inputmode: "numeric", placeholder: "never" }),
    form.text("round.idle", "After a lull of", { placeholder: "never" }),
    form.text("round.timeout", "At the age of", { placeholder: "never" })),
  kind !== "Rate" && form.flag("round.manual", "true", "Only when it is told to"),
];
