// Submitting a task, from a form or a file. The allocation is shown before anything is queued.

import { Refusal, call } from "../api.js";
import { chart } from "../chart.js";
import { h } from "../dom.js";
import { Form, faultText, placed, showFault, textarea } from "../form.js";
import { duration } from "../format.js";
import { button, card, empty, heading, tabs } from "../parts.js";
import { behaviourFields, editable, finished, kindFields, kindSwitch, kinds } from "./strategy.js";
import { allocationTable } from "./task.js";

const firstTask = () => ({
  id: `task-${Date.now().toString(36).slice(-4)}`,
  rounds: "10",
  operators: [{ use: "logistic-regression", with: { learning_rate: "0.01", epochs: "10" } }],
  datasets: { clicks: { synthetic: { rows_per_device: "20" } } },
  fleet: [{ grade: "high", dataset: "clicks", devices: "1000" }],
  strategy: editable({ curves: [{ ...kinds.Curve().curves[0], over: "1s" }] }),
});

/** @param {import("../main.js").App} app @returns {import("../main.js").View} */
export function submit(app) {
  const form = new Form(firstTask(), changed);
  const switchKind = kindSwitch(form);
  /** @type {Allocation | undefined} Of the task as it stands. */ let allocation;
  /** @type {File[]} */ let files = [];
  let [tab, kind, text, busy, edits] = ["Form", "Curve", "", false, 0];

  function changed() {
    [allocation, form.fault, edits] = [undefined, undefined, edits + 1];
    app.draw();
  }

  function body() {
    const all = new FormData();
    all.set("task", new Blob([tab === "File" ? text : JSON.stringify({ ...form.values, strategy: finished(form.values.strategy) })]), "task");
    if (tab === "File") for (const file of files) all.set(file.name, file);
    return all;
  }

  /** @param {() => Promise<string | void>} action */
  const attempt = (action) => busy || app.act(async () => {
    busy = true;
    app.draw();
    try {
      return await action();
    } catch (error) {
      if (!(error instanceof Refusal && error.status < 500)) throw error;
      form.fault = error.fault;
      app.draw();
      showFault();
    } finally {
      busy = false;
    }
  });
  const allocate = () => attempt(async () => {
    const before = edits;
    const answer = await call("POST", "allocation", body());
    if (before === edits) allocation = answer;
  });
  const queue = () => attempt(async () => (app.go(`#/tasks/${(await call("POST", "tasks", body())).id}`), "The task is submitted."));

  /** @param {string} label @param {boolean} multiple @param {(files: File[]) => unknown} take */
  const picker = (label, multiple, take) => h("label.field.half", {}, h("span", {}, label), h("input", {
    type: "file", multiple, onchange: async (/** @type {{target: HTMLInputElement}} */ e) => (await take([...(e.target.files ?? [])]), changed()),
  }));
  const fileFields = () => h("div", {},
    h("div.fields", {},
      picker("The task file", false, async ([file]) => (text = (await file?.text()) ?? text)),
      picker("Files beside it that it names", true, (chosen) => (files = chosen))),
    textarea("The task in YAML", text, (typed) => ((text = typed), changed()), { placeholder: "Choose a file, or paste a task here." }),
    form.fault && faultText(placed(form.fault, true)));
  const chooseKind = (/** @type {string} */ next) => {
    switchKind((kind = next));
    changed();
  };
  const fields = () => [
    card("Task", tabs("From", ["Form", "File"], tab, (next) => ((tab = next), changed())),
      h("div", { key: tab }, tab === "File" ? fileFields() : taskFields(form))),
    tab === "Form" && card("How updates reach the cloud", tabs("Kind", Object.keys(kinds), kind, chooseKind),
      h("div", { key: kind }, kindFields(form, kind)), behaviourFields(form)),
  ];

  return {
    title: "Submit a task",
    load: () => call("GET", "resources"), // only to notice if the server goes
    draw() {
      const left = form.draw(fields);
      return [
        heading("Submit a task", "Devices train a model on their own data, and send their updates through a flow."),
        h("div.split", {}, h("div", {}, left), h("div.sticky", {}, card("Allocation",
          tab === "Form" && form.fault && !form.faulty && faultText(placed(form.fault, false)),
          allocation ? splits(allocation) : empty(busy ? "Timing a few devices…" : "Not checked yet",
            "The check splits each grade between this server and phones, and says how long its devices take."),
          h("div.pager", {}, button(allocation ? "Submit" : "Check the allocation", allocation ? queue : allocate,
            { class: "primary", "aria-busy": String(busy) }))))),
      ];
    },
  };
}

/** @param {Form} form */
const taskFields = (form) => [
  h("div.fields", {}, form.text("id", "Id"), form.text("rounds", "Rounds"), form.text("priority", "Priority, 0 to 10", { placeholder: "default" }),
    form.choice("clock", "Clock", { "": "real", virtual: "virtual" })),
  h("h3", {}, "Logistic regression on synthetic clicks"),
  h("div.fields", {}, form.text("operators[0].with.learning_rate", "Learning rate"), form.text("operators[0].with.epochs", "Epochs"),
    form.text("datasets.clicks.synthetic.rows_per_device", "Rows each")),
  h("h3", {}, "Fleet"),
  form.rows("fleet", "grade", (at) => [
    form.text(`${at}.grade`, "Grade"), form.text(`${at}.devices`, "Devices"),
    form.text(`${at}.phones`, "Phones", { placeholder: "0" }), form.text(`${at}.benchmark_phones`, "Measured", { placeholder: "0" }),
  ], () => ({ grade: "low", dataset: "clicks", devices: "500" })),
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
