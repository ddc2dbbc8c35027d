// A flow that is being edited, in fields or as text. The server compiles each version, so the preview is what would run.

import { call } from "../api.js";
import { Form, items } from "../form.js";
import { hasOnlyMessages } from "./flow_fields.js";
import { editable, finished, kindOf, kindSwitch, kinds } from "./strategy.js";

export const asText = "YAML";

const firstRound = () => ({ messages: "1000" });

/** Strategies of one family can have the same round. @param {Settings} s */
const family = (s) => ("rate" in s ? "rate" : s.curves || s.points || s.trace || s.stages ? "schedule" : "batches");

/** changedKeys returns the keys in which two flows differ. Both are as the server writes them. @param {Settings} a @param {Settings} b */
export const changedKeys = (a, b) => Object.keys({ ...a, ...b }).filter((key) => JSON.stringify(a[key]) !== JSON.stringify(b[key]));

/**
 * firstFlow is what a new draft begins as. The query may name a request that has been passing unshaped.
 * @param {URLSearchParams} query @param {Overview} server
 */
export function firstFlow(query, server) {
  const [path, method, each] = ["path", "method", "each"].map((key) => query.get(key) ?? undefined);
  const reply = hasOnlyMessages(server.upstream[0]) ? undefined : "ack";
  if (!path) return { id: "updates", reply, round: firstRound(), strategy: kinds.Curve() };
  const methods = !method || each || ["POST", "PUT", "PATCH"].includes(method) ? undefined : [method];
  const match = method === "PUBLISH" ? { topic: path } : { path, methods };
  const id = path.match(/[a-z\d][\w.-]{0,63}/gi)?.at(-1)?.toLowerCase() ?? "updates";
  return { id, each, match, strategy: { batches: [1] } }; // which changes nothing yet for the devices
}

export class Draft {
  /** The flow, with the keys network and profiles of the file that it would stand in. */
  form = new Form({}, () => this.changed());
  view = new Form({}, () => this.changed());
  tab = "Curve";
  text = "";
  /** @type {Pick<Flow, "etag" | "config"> | undefined} The flow that the draft began as, unless it is of a new one. */ base;
  /** @type {Preview | undefined} The last that had no fault. */ preview;
  /** Whether the preview is behind the draft. */ behind = false;
  /** Whether the user has changed anything. */ edited = false;
  #asking = false;
  #switchKind = kindSwitch(this.form);
  /** @type {Record<string, Settings | undefined>} By family. */ #rounds = { schedule: firstRound() };

  /**
   * @param {string} id For a flow that names none.
   * @param {ReturnType<typeof import("../drafts.js").keptDraft>} kept
   * @param {() => void} checked Is called after each change, and again once that has its preview.
   */
  constructor(id, kept, checked) {
    this.id = id;
    this.kept = kept;
    this.checked = checked;
  }

  get #body() {
    if (this.tab === asText) return this.text;
    const { upstream, strategy } = this.form.values;
    return JSON.stringify({ ...this.form.values, upstream: items(upstream), strategy: finished(strategy) });
  }

  /** The size of the preview is no part of the flow, so a bad one is only pointed out. */
  get #messages() {
    const typed = this.view.get("messages") ?? "";
    const valid = /^([1-9]\d{0,14})?$/.test(typed);
    this.view.fault = valid ? undefined : { at: "messages", error: "This must be a whole number above 0. The preview has its usual size." };
    return valid ? typed : "";
  }

  /** @returns {Promise<Preview>} */
  async #ask() {
    const answer = await call("POST", `plan?${new URLSearchParams({ id: this.id, messages: this.#messages })}`, this.#body);
    this.form.fault = answer.fault;
    if (!answer.fault) this.preview = answer;
    return answer;
  }

  /** check returns the preview of the draft as it stands, or nothing if it has a fault. */
  async check() {
    const answer = await this.#ask();
    return answer.fault ? undefined : answer;
  }

  changed() {
    this.edited = true;
    this.kept.write({ values: this.form.values, view: this.view.values, tab: this.tab, text: this.text, base: this.base });
    this.catchUp();
  }

  // One preview is asked for at a time, and the next is of whatever has been typed by then.
  async catchUp() {
    this.behind = true;
    this.checked();
    if (this.#asking) return;
    this.#asking = true;
    try {
      while (this.behind) {
        this.behind = false;
        await this.check();
        this.checked();
      }
    } catch {
      this.behind = true; // the frame says that the server is gone, and the view asks again
    }
    this.#asking = false;
  }

  /** restore goes on with the draft that is kept, and reports whether there is one. */
  async restore() {
    const kept = this.kept.read();
    if (!kept) return false;
    [this.form.values, this.view.values, this.tab, this.text, this.base] = [kept.values, kept.view, kept.tab, kept.text, kept.base];
    this.edited = true;
    await this.check();
    return true;
  }

  /** open begins anew with a flow, as text if the fields would hide a part of its strategy. @param {Settings} flow @param {Flow} [base] */
  async open(flow, base) {
    this.base = base && { etag: base.etag, config: base.config };
    this.edited = false;
    this.kept.forget();
    this.#adopt(flow);
    this.text = JSON.stringify(flow, null, 2);
    this.tab = kindOf(flow.strategy) ?? asText;
    const text = this.text;
    const { yaml } = await this.#ask();
    if (this.text === text) this.text = yaml ?? text;
  }

  /** rebase begins anew with a newer flow, and keeps the keys that the user has changed. @param {Preview} own @param {Flow} newer */
  async rebase({ flow, network, profiles }, newer) {
    const changes = Object.fromEntries(changedKeys(this.base?.config ?? {}, flow).map((key) => [key, flow[key]]));
    await this.open({ ...newer.config, ...changes, network, profiles }, newer);
    this.changed();
  }

  /** @param {Settings} flow */
  #adopt(flow) {
    this.form.values = { ...structuredClone(flow), strategy: editable(structuredClone(flow.strategy ?? {})) };
  }

  /** choose goes to another tab. It asks first if that would lose something. @param {string} next */
  async choose(next) {
    if (next === asText || this.tab === asText) {
      const answer = await this.#ask();
      const unreadable = !answer.flow;
      if (unreadable && !(this.preview && confirm("The draft has a fault. Go back to its last version that had none?"))) return;
      const { flow, network, profiles, yaml } = unreadable && this.preview ? this.preview : answer;
      const replaces = next !== asText && !kindOf(flow.strategy);
      if (replaces && !confirm("This strategy has parts that only YAML can show. Replace it with a new one?")) return;
      this.#adopt({ ...flow, network, profiles });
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
