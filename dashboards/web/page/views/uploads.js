// The files that go with a task. A browser reveals no paths, only names within a folder that the user has chosen.

import { Failure } from "../api.js";
import { bytes, count } from "../format.js";

// These are the server's limits. It would break off a larger upload, and a browser then tells no cause.
const [mostBytes, mostFiles] = [256 << 20, 10_000];
const largestTask = 1 << 20;

/** join puts a path under a folder, and resolves its dots. @param {string} folder @param {string} relative */
function join(folder, relative) {
  /** @type {string[]} */
  const parts = [];
  for (const part of `${folder}/${relative}`.split("/")) {
    if (part === ".." && parts.length > 0 && parts.at(-1) !== "..") parts.pop();
    else if (part && part !== ".") parts.push(part);
  }
  return parts.join("/");
}

/** possiblePaths returns a task's words, and its whole values, since a path may have spaces. @param {string} text */
function possiblePaths(text) {
  const values = text.split(/[\n"',:[\]{}]|\s#/).map((value) => value.trim().replace(/^- +/, ""));
  return [...values.flatMap((value) => value.split(/\s+/)), ...values].filter((path) => path && !path.startsWith("/"));
}

/** read returns what a file holds. A browser refuses once the file has changed on disk. @param {File} file */
async function read(file) {
  try {
    return new Blob([await file.arrayBuffer()]);
  } catch {
    throw new Failure(`The file ${file.name} has changed on disk since you chose it. Choose it again, or its folder.`);
  }
}

export class Uploads {
  /** @type {Map<string, File>} The files of the chosen folder, by their paths within it. */ #inFolder = new Map();
  /** @type {Map<string, File>} The files that were chosen one by one, by their names. */ #single = new Map();
  /** @type {string[]} The paths of the task files in the folder, the nearest first. */ tasks = [];
  /** The one of them that is in use, or empty. */ task = "";

  /** The folder, among the files, in which the task's relative paths begin. */
  get dir() {
    return join(this.task, this.task && "..");
  }

  get isEmpty() {
    return this.#inFolder.size + this.#single.size === 0;
  }

  /** @param {File[]} files */
  add(files) {
    for (const file of files) this.#single.set(file.name, file);
  }

  /** setFolder leaves out the names that begin with a dot, as `tasks submit` does. @param {File[]} files */
  async setFolder(files) {
    const within = (/** @type {File} */ file) => file.webkitRelativePath.replace(/^[^/]*\//, "");
    this.#inFolder = new Map(files.filter((file) => !/(^|\/)\./.test(within(file))).map((file) => [within(file), file]));
    this.tasks = [];
    for (const [path, file] of this.#inFolder) {
      if (/\.(ya?ml|json)$/i.test(path) && file.size < largestTask && /\bfleet"?\s*:/i.test(await file.text())) this.tasks.push(path);
    }
    this.tasks.sort((a, b) => a.split("/").length - b.split("/").length || a.localeCompare(b));
    if (!this.tasks.includes(this.task)) this.task = this.tasks[0] ?? "";
  }

  /** readTask returns the text of the folder's task file. */
  async readTask() {
    const file = this.#inFolder.get(this.task);
    return file && (await read(file)).text();
  }

  /** byPath gives each file its path. One that the task names in a folder which was not chosen goes there. @param {string} text The task. */
  byPath(text) {
    const named = possiblePaths(text).map((path) => join(this.dir, path));
    const inFolders = named.filter((path) => path.includes("/") && !path.startsWith(".."));
    const place = (/** @type {string} */ usual, /** @type {string[]} */ candidates, /** @type {string} */ end) =>
      (named.includes(usual) ? usual : (candidates.find((path) => path.endsWith(`/${end}`)) ?? usual));
    const missing = inFolders.filter((path) => !this.#inFolder.has(path));
    /** @type {Map<string, File>} */
    const all = new Map();
    for (const [path, file] of this.#inFolder) all.set(place(path, missing, path), file);
    for (const [name, file] of this.#single) all.set(place(join(this.dir, name), inFolders, name), file);
    return all;
  }

  /** groups sums the files up by the first part of their paths. @param {string} text The task. */
  groups(text) {
    const all = [...this.byPath(text)];
    return [...Map.groupBy(all, ([path]) => path.replace(/\/.*/, "/")).entries()].map(([top, entries]) => {
      const files = entries.map(([, file]) => file);
      const size = bytes(files.reduce((sum, file) => sum + file.size, 0));
      return files.length > 1 ? { name: top, files, note: `${count(files.length, "file")}, ${size}` } : { name: entries[0][0], files, note: size };
    }).sort((a, b) => a.name.localeCompare(b.name));
  }

  /** @param {File[]} files */
  remove(files) {
    const gone = new Set(files);
    for (const chosen of [this.#inFolder, this.#single]) chosen.forEach((file, key) => gone.has(file) && chosen.delete(key));
  }

  /** appendTo adds the files to a form, as they are on disk now. @param {FormData} form @param {string} text The task. */
  async appendTo(form, text) {
    const all = this.byPath(text);
    if (all.size > mostFiles || [...all.values()].reduce((sum, file) => sum + file.size, 0) > mostBytes) {
      throw new Failure(`A task can have ${count(mostFiles, "file")}, of ${mostBytes >> 20} MiB in all. Take some off the list.`);
    }
    for (const [path, file] of all) form.append(path, await read(file), file.name);
  }
}
