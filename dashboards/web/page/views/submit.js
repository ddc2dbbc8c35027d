// Submitting a task, from a form or from files. The allocation is shown before anything is queued.

import { Failure, Refusal, call, isRefusal } from "../api.js";
import { chart } from "../chart.js";
import { h } from "../dom.js";
import { faultText, placed, select, showFault, textarea } from "../form.js";
import { duration } from "../format.js";
import { button, card, code, empty, heading, notice, tabs } from "../parts.js";
import { behaviourFields, kindFields, kindOf, kinds } from "./strategy.js";
import { allocationTable } from "./task.js";
import { TaskDraft, forgetTaskDraft } from "./task_draft.js";

/** @param {import("../main.js").App} app @returns {import("../main.js").View} */
export function submit(app) {
  let draft = new TaskDraft(app.draw);
  let busy = false;

  /** attempt shows a fault of the task beside the task. @param {() => Promise<string | void>} action */
  const attempt = (action) => app.act(async () => {
    [busy, draft.shown.fault] = [true, undefined];
    app.draw();
    try {
      return await action();
    } catch (error) {
      if (!(error instanceof Failure) || (error instanceof Refusal && error.status >= 500)) throw error;
      const fault = error instanceof Refusal ? error.fault : { error: error.message };
      [draft.shown.fault, draft.allocation] = [isRefusal(error, "conflict") ? { ...fault, at: "id" } : fault, undefined];
      app.draw();
      showFault();
    } finally {
      busy = false;
    }
  });
  const allocate = () => attempt(async () => {
    const [asked, edits] = [draft, draft.edits];
    const isCurrent = () => asked === draft && edits === asked.edits; // An answer about an earlier draft says nothing of this one.
    try {
      const answer = await asked.post("allocation", { check_id: "true" });
      if (isCurrent()) asked.allocation = answer;
    } catch (error) {
      if (isCurrent()) throw error;
    }
  });
  const queue = () => attempt(async () => {
    /** @type {Task} */
    const { id, place } = await draft.post("tasks");
    forgetTaskDraft();
    app.go(`#/tasks/${id}`);
    return place ? `The task is queued, in place ${place}.` : "The task has started.";
  });
  const discard = () => {
    if (!confirm("Discard your changes?")) return;
    forgetTaskDraft();
    draft = new TaskDraft(app.draw);
    app.draw();
  };

  return {
    title: "Submit a task",
    load: () => call("GET", "resources"), // only to notice if the server goes
    draw() {
      const { form, tab, allocation } = draft;
      const left = draft.shown.draw(() => draftCards(draft, app));
      return [
        heading("Submit a task", "Devices train a model on their own data, and send their updates through a flow.",
          draft.edits > 0 && button("Discard changes", discard)),
        h("div.split", {}, h("div", {}, left), h("div.sticky", {}, card("Allocation",
          tab === "Form" && form.fault && !form.faulty && faultText(placed(form.fault, false)),
          allocation ? splits(allocation) : empty(busy ? "Timing a few devices…" : "Not checked yet",
            "The check splits each grade between this server and phones, and says how long its devices take."),
          h("div.pager", {},
            tab === "Form" && button("Edit as a file", () => draft.editAsFile()),
            button(allocation ? "Submit" : "Check the allocation", allocation ? queue : allocate, { class: "primary" }))))),
      ];
    },
  };
}

/** @param {TaskDraft} draft @param {import("../main.js").App} app */
function draftCards(draft, app) {
  const { form, tab } = draft;
  const kind = kindOf(form.values.strategy) ?? "";
  return [
    card("Task", tabs("From", ["Form", "File"], tab, (next) => ((draft.tab = next), draft.changed())),
      h("div", { key: tab }, tab === "File" ? fileFields(draft, app) : taskFields(form))),
    tab === "Form" && card("How updates reach the cloud",
      tabs("Kind", Object.keys(kinds), kind, (next) => (draft.switchKind(next), draft.changed())),
      h("div", { key: kind }, kindFields(form, kind)), behaviourFields(form)),
  ];
}

/** @param {TaskDraft} draft @param {import("../main.js").App} app */
function fileFields(draft, app) {
  const { fileForm: form, uploads } = draft;
  /** @param {() => Promise<string | void>} choose Returns the task's new text, if it has one. */
  const take = (choose) => app.act(async () => {
    draft.text = (await choose()) ?? draft.text;
    draft.changed();
  });
  /** @param {string} name @param {string} label @param {import("../dom.js").Props} props @param {(files: File[]) => Promise<string | void>} use */
  const picker = (name, label, props, use) => h("label.button.picker", {}, label, h("input", {
    ...props, type: "file", name,
    onchange(/** @type {{target: HTMLInputElement}} */ { target }) {
      const files = [...(target.files ?? [])];
      target.value = ""; // so that choosing the same files again counts
      if (files.length > 0) take(() => use(files));
    },
  }));
  const tasks = Object.fromEntries(uploads.tasks.map((path) => [path, path]));
  const chooseTask = (/** @type {string} */ path) => take(() => ((uploads.task = path), uploads.readTask()));
  return [
    h("div.actions", {},
      picker("folder", "Choose its folder", { webkitdirectory: true }, async (files) => (await uploads.setFolder(files), uploads.readTask())),
      picker("task-file", "Choose a task file", {}, ([file]) => file.text()),
      picker("files", "Add files", { multiple: true }, async (files) => uploads.add(files))),
    draft.lostFiles && notice("warning", h("p", {}, "A browser forgets chosen files at a reload. Choose them again.")),
    h("ul.uploads", { "aria-label": "Files to upload" }, uploads.groups(draft.text).map(({ name, note, files }) => h("li", {},
      code(name), h("span.note", {}, note),
      button("×", () => (uploads.remove(files), draft.changed()), { class: "quiet", "aria-label": `Leave out ${name}` })))),
    h("div.fields", {},
      uploads.tasks.length > 1 && h("label.field.half", {}, h("span", {}, "Task file"), select(tasks, uploads.task, chooseTask, { name: "task" })),
      form.text("id", "Id", { kind: "half", placeholder: "the file's own" })),
    textarea("The task in YAML", draft.text, (typed) => ((draft.text = typed), draft.changed()),
      { placeholder: "Or paste a task here." }),
    form.fault && !form.faulty && faultText(placed(form.fault, true)),
    /not uploaded|no such file/i.test(form.fault?.error ?? "") &&
      h("p.note", {}, "Add that file, or choose the folder that has the task and its files."),
  ];
}

/** @param {import("../form.js").Form} form */
const taskFields = (form) => [
  h("div.fields", {}, form.text("id", "Id"), form.text("rounds", "Rounds"), form.text("priority", "Priority", { placeholder: "0 to 10" }),
    form.choice("clock", "Clock", { "": "real", virtual: "virtual" })),
  h("h3", {}, "Logistic regression on synthetic clicks"),
  h("div.fields", {}, form.text("operators[0].with.learning_rate", "Learning rate"), form.text("operators[0].with.epochs", "Epochs"),
    form.text("datasets.clicks.synthetic.rows_per_device", "Rows each")),
  h("h3", {}, "Fleet"),
  form.rows("fleet", "grade", (at) => [
    form.text(`${at}.grade`, "Grade"), form.text(`${at}.devices`, "Devices"), form.text(`${at}.bundles`, "Bundles", { placeholder: "all" }),
    form.text(`${at}.phones`, "Phones", { placeholder: "0" }), form.text(`${at}.benchmark_phones`, "Measured", { placeholder: "0" }),
  ], () => ({ grade: "low", dataset: "clicks", devices: "500" })),
  h("p.note", {}, "A bundle is one core and 1 GB. Give bundles to tasks that should run side by side."),
];

/** @param {Allocation} allocation */
function splits(allocation) {
  const fixed = (allocation.fixed ?? []).filter((split) => !split.error);
  return h("div", { id: "allocation" },
    allocationTable(allocation),
    h("p.note", {}, `All devices are played in ${duration(allocation.seconds)} a round, before the strategy adds its time.`,
      allocation.fleet.some((grade) => grade.measured?.length) && " ≈ marks what a short trial measured."),
    fixed.length > 1 && chart({ x: fixed.map((split) => 100 * split.on_phones), xLabel: "% of devices on phones", yLabel: "seconds a round", series: [
      { name: "fixed split", ink: 5, style: "stems", y: fixed.map((split) => split.seconds ?? null) },
      { name: "this allocation", ink: 1, style: "dashed", y: fixed.map(() => allocation.seconds ?? null) },
    ] }));
}
