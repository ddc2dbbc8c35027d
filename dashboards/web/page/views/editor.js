// The strategy editor: a draft's fields, its preview, and what applying it would do.

import { Refusal, get, isRefusal, path } from "../api.js";
import { h, withValue } from "../dom.js";
import { keptDraft } from "../drafts.js";
import { faultText, placed, showFault, textarea } from "../form.js";
import { number, sentence, series } from "../format.js";
import { button, card, empty, heading, notice, tabs } from "../parts.js";
import { change, create, effectsOf, giveStrategy, restartWarning } from "./apply.js";
import { Draft, asText, changedKeys, firstFlow } from "./draft.js";
import { flowFields, linkFields } from "./flow_fields.js";
import { schedule } from "./preview.js";
import { behaviourFields, kindFields, kinds } from "./strategy.js";

/** @typedef {import("../main.js").App} App @typedef {import("./apply.js").Done} Done */

const linksNotApplied = "The links and profiles are not applied: a server reads them only from its file or flags, when it starts.";

/** @param {App} app @param {string} id Of the flow to change, or empty. @param {URLSearchParams} query @returns {import("../main.js").View} */
export function editor(app, id, query) {
  const draft = new Draft(id || "draft", keptDraft(`editor/${id}?${query}`), showChange);
  const { form } = draft;
  const title = id ? `Edit ${id}` : "Strategy editor";
  /** @type {Overview} */ let server;
  /** @type {Flow | undefined} The flow that is being changed, as it is now. It is nothing once it has been removed. */ let current;
  /** @type {{of: Preview, sentences: string[]} | undefined} */ let effects;
  /** @type {Flow[]} Some of those whose ids contain target. */ let others = [];
  /** @type {Promise<string | void>} */ let latest = Promise.resolve();
  let [target, begun] = ["", false];

  /** A change of tab may wait for the server, and what follows must see it done. @param {() => Promise<string | void>} action */
  const inTurn = (action) => app.act(() => (latest = latest.then(action, action)));
  const choose = (/** @type {string} */ tab) => inTurn(() => draft.choose(tab));
  const start = () => draft.open(current?.config ?? draft.base?.config ?? firstFlow(query, server), current);
  const discard = () => confirm("Discard your changes?") && inTurn(start);

  /** @param {(preview: Preview) => Promise<string | void>} action Is done if the draft has no fault. */
  const withDraft = (action) => inTurn(async () => {
    const preview = await draft.check();
    const said = preview && (await action(preview));
    app.draw();
    if (form.fault) showFault();
    return said;
  });
  /** save stores a flow and goes to it, or leaves its fault in the form. @param {(flow: Settings) => Promise<Done>} store @param {string} [to] */
  const save = (store, to) => withDraft(async ({ flow, network, profiles }) => {
    try {
      const done = await store(flow);
      if (!done) return;
      draft.kept.forget();
      app.go(`#/flows/${to ?? flow.id}`);
      return network || profiles ? `${done} ${linksNotApplied}` : done;
    } catch (error) {
      if (isRefusal(error, "precondition_failed")) form.fault = { at: "id", error: "There is a flow with this id already." };
      else if (error instanceof Refusal && error.fault.at) form.fault = { ...error.fault, line: undefined };
      else throw error;
    }
  });
  const apply = () => save((flow) => change(id, flow, draft.base ?? { etag: "" }), id);
  const give = () => save((flow) => giveStrategy(target.trim(), flow), target.trim());
  const copy = () => withDraft(async ({ file }) => {
    try {
      await navigator.clipboard.writeText(file);
      return "Copied, as a flow file.";
    } catch {
      await draft.choose(asText); // browsers keep the clipboard from pages on plain HTTP, but for loopback
      return "This browser does not let the page copy, so here is the text.";
    }
  });

  async function loadFlow() {
    current = await get(path("flows", id)).catch((error) => {
      if (!isRefusal(error, "not_found") || !(begun || draft.kept.read())) throw error;
    });
  }

  async function loadEffects() {
    const of = draft.preview;
    if (!of || !current) return;
    const { sentences } = await effectsOf(id, of.flow).catch((error) => {
      if (!isRefusal(error, "invalid")) throw error;
      return { sentences: [`The server would refuse it. ${sentence(placed(error.fault, false))}`] };
    });
    if (of === draft.preview) effects = { of, sentences };
  }

  function showChange() {
    app.draw();
    if (!draft.behind && draft.preview !== effects?.of) loadEffects().then(app.draw, () => {}); // The next load tries again.
  }

  /** conflict says that the flow is no longer the one that the draft began as, and offers the ways on. */
  function conflict() {
    const [newer, base] = [current, draft.base];
    if (!base || newer?.etag === base.etag) return undefined;
    if (!newer) return notice("bad", h("p", {}, "This flow has been removed since you began. Your draft is still here."));
    const theirs = changedKeys(base.config, newer.config);
    const both = changedKeys(base.config, draft.preview?.flow ?? base.config).filter((key) => theirs.includes(key));
    return notice("warning",
      h("p", {}, theirs.length ? `Someone has changed ${series(theirs)} since you began.` : "This flow has been added anew since you began.",
        both.length > 0 && ` You have changed ${series(both)} too, and yours would replace theirs.`),
      h("div.actions", {},
        button("Keep my changes on top", () => withDraft((own) => draft.rebase(own, newer))),
        button("Discard mine", discard)));
  }

  const giveCard = () => card("Or apply it to a flow", h("form.fields", { onsubmit: (/** @type {Event} */ e) => e.preventDefault() },
    h("label.field.half", {}, h("span", {}, "The flow that takes this strategy and round"), h("input", {
      name: "target", list: "flows", autocomplete: "off", placeholder: "its id", value: target,
      oninput: withValue((typed) => ((target = typed), app.draw(), app.refresh())),
    })),
    h("datalist", { id: "flows" }, others.map((f) => h("option", { value: f.id }))),
    button("Apply to it", give, { type: "submit", disabled: !target.trim() })));

  const effectsCard = () => card("If you apply it",
    h("div", { class: (form.fault || effects?.of !== draft.preview) && "stale", id: "effects" }, effects?.sentences.length
      ? h("ul.sentences", {}, effects.sentences.map((text) => h("li", {}, text)))
      : h("p.note", {}, "Nothing changes.")),
    current?.in_file && notice("warning", h("p", {}, restartWarning)));

  return {
    title,
    async load() {
      [server] = await Promise.all([get("proxy"), id && loadFlow()]);
      const outdated = current && !draft.edited && current.etag !== draft.base?.etag;
      if (begun ? outdated : !(await draft.restore())) await start();
      else if (draft.behind) draft.catchUp();
      begun = true;
      if (id) await loadEffects();
      else others = (await get(`flows?${new URLSearchParams({ contains: target.trim(), limit: "20" })}`)).flows;
    },
    draw() {
      const fields = form.draw(() => draftCards(draft, server, !id, choose));
      return [
        heading(title, "Shape a round of messages, and see its schedule as you type.",
          draft.edited && button("Discard changes", discard),
          button("Copy as YAML", copy),
          current ? button("Apply", apply, { class: "primary" }) : button("Create flow", () => save(create), { class: "primary" })),
        conflict(),
        h("div.split.mixed", {}, h("div", {}, fields), h("div.sticky", {},
          previewCard(draft, choose),
          current && effectsCard(),
          !id && (!!target || others.length > 0) && giveCard())),
      ];
    },
  };
}

/** @param {Draft} draft @param {Overview} server @param {boolean} isNew @param {(tab: string) => void} choose */
function draftCards(draft, server, isNew, choose) {
  const { form, tab, text } = draft;
  const type = (/** @type {string} */ typed) => ((draft.text = typed), draft.changed());
  return [
    card("Strategy", tabs("Kind", [...Object.keys(kinds), asText], tab, choose),
      h("div", { key: tab }, tab === asText ? textarea("The flow in YAML", text, type) : kindFields(form, tab)),
      tab === asText && form.fault && faultText(placed(form.fault, true))),
    tab !== asText && card("Late and lost messages", behaviourFields(form)),
    tab !== asText && card("Flow", flowFields(form, server, tab, isNew)),
    tab !== asText && card("Links and profiles", linkFields(form, server)),
  ];
}

/** @param {Draft} draft @param {(tab: string) => void} choose */
const previewCard = ({ form, view, tab, preview }, choose) => card("Preview",
  tab !== asText && form.fault && !form.faulty &&
    [faultText(placed(form.fault, false)), h("div.actions", {}, form.remedy, button("Edit as YAML", () => choose(asText)))],
  h("div", { class: form.fault && "stale", id: "preview" }, preview ? schedule(preview) : empty("Nothing to draw yet")),
  h("div.fields", {}, view.draw(() =>
    view.text("messages", "Messages in the preview", { placeholder: number(preview?.plan.messages), inputmode: "numeric" }))));
