// A task that is being written, and the files that go with it.

import { call } from "../api.js";
import { keptDraft } from "../drafts.js";
import { Form } from "../form.js";
import { editable, finished, kindSwitch, kinds } from "./strategy.js";
import { Uploads } from "./uploads.js";

const firstTask = () => ({
  id: `task-${Date.now().toString(36).slice(-4)}`,
  rounds: "10",
  operators: [{ use: "logistic-regression", with: { learning_rate: "0.01", epochs: "10" } }],
  datasets: { clicks: { synthetic: { rows_per_device: "20" } } },
  fleet: [{ grade: "high", dataset: "clicks", devices: "1000" }],
  strategy: editable({ curves: [{ ...kinds.Curve().curves[0], over: "1s" }] }),
});

const kept = keptDraft("task");

/** A page cannot store the files that were chosen, so they outlast a visit to another view, but not a reload. */
let uploads = new Uploads();

export class TaskDraft {
  form = new Form(firstTask(), () => this.changed());
  /** The field of the File tab: an id to replace the file's. */
  fileForm = new Form({}, () => this.changed());
  switchKind = kindSwitch(this.form);
  tab = "Form";
  text = "";
  /** @type {Allocation | undefined} Of the task as it stands. */ allocation;
  /** Counts the changes, so that an answer about an earlier draft is known. */ edits = 0;
  /** Whether the draft had files that a reload has lost. */ lostFiles = false;

  /** @param {() => void} draw */
  constructor(draw) {
    this.draw = draw;
    const earlier = kept.read();
    if (!earlier) uploads = new Uploads();
    this.uploads = uploads;
    if (!earlier) return;
    [this.form.values, this.fileForm.values, this.tab, this.text] = [earlier.values, earlier.fileValues, earlier.tab, earlier.text];
    [this.edits, this.lostFiles] = [1, earlier.hasFiles && uploads.isEmpty];
  }

  /** The form of the tab that is open. */
  get shown() {
    return this.tab === "File" ? this.fileForm : this.form;
  }

  get #json() {
    return JSON.stringify({ ...this.form.values, strategy: finished(this.form.values.strategy) }, null, 2);
  }

  changed() {
    [this.allocation, this.form.fault, this.fileForm.fault, this.edits] = [undefined, undefined, undefined, this.edits + 1];
    this.lostFiles &&= uploads.isEmpty;
    const hasFiles = this.lostFiles || !uploads.isEmpty;
    kept.write({ values: this.form.values, fileValues: this.fileForm.values, tab: this.tab, text: this.text, hasFiles });
    this.draw();
  }

  /** editAsFile takes what the fields say to the File tab, which has room for every key. */
  editAsFile() {
    if (this.text && !confirm("Replace the text in the File tab?")) return;
    [this.tab, this.text] = ["File", this.#json];
    this.changed();
  }

  /**
   * post sends the task. It never runs on files of the server's that happen to have the same names.
   * @param {string} endpoint @param {Record<string, string>} [query]
   */
  async post(endpoint, query) {
    const isFile = this.tab === "File";
    const body = new FormData();
    body.append("task", new Blob([isFile ? this.text : this.#json]), "task");
    if (isFile) await uploads.appendTo(body, this.text);
    const where = isFile ? { dir: uploads.dir, id: this.fileForm.get("id") ?? "" } : { dir: "", id: "" };
    return call("POST", `${endpoint}?${new URLSearchParams({ ...query, ...where, only_uploaded: "true" })}`, body);
  }
}

export const forgetTaskDraft = kept.forget;

/** draftFrom begins a draft with the text of a task file. It reports whether it did. @param {string} text */
export function draftFrom(text) {
  if (kept.read() && !confirm("Replace the task that you were writing?")) return false;
  forgetTaskDraft();
  Object.assign(new TaskDraft(() => {}), { tab: "File", text }).changed();
  return true;
}
