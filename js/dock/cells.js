// What the sidebar may do to a notebook: add a cell, edit cells, and go to a line. It never runs a cell.
// Each method gives what went wrong, or nothing.

import { findCell, findLine, reads, sourceOf } from "./locate.js";

/** @import { JupyterFrontEnd } from "@jupyterlab/application" */
/** @import { Cell, CodeCell } from "@jupyterlab/cells" */
/** @import { NotebookPanel } from "@jupyterlab/notebook" */
/** @import { DockRequests, RanCell } from "../types/requests.js" */

const READ_ONLY = "This notebook cannot be edited.";
const BELOW_A_FAILURE =
  "Inserted below the cell that failed, which makes what the fix needs. That repairs this kernel, but not the next: " +
  "use Apply, or move the failing line below the fix.";

/** @param {Cell | undefined} cell */
const hasFailed = (cell) =>
  cell?.model.type === "code" &&
  /** @type {CodeCell} */ (cell).model.outputs.toJSON().some((one) => one.output_type === "error");

/** @param {RanCell} cell */
const outdated = ({ count }) => `In[${count}] has been edited or deleted since it ran. Run it, and ask for a new fix.`;

export class Cells {
  #app;
  #notebook;

  /**
   * @param {JupyterFrontEnd} app
   * @param {NotebookPanel} notebook
   */
  constructor(app, notebook) {
    this.#app = app;
    this.#notebook = notebook;
  }

  get #all() {
    return this.#notebook.content.widgets;
  }

  /**
   * Adds `code` right below the cells that it builds on, and so above every cell that can need it.
   * @param {DockRequests["insert-cell"]} request
   */
  insert({ code, name, after = [] }) {
    const { model, activeCellIndex } = this.#notebook.content;
    if (!model || model.readOnly) return READ_ONLY;
    let index = 0;
    for (const ran of after) {
      const cell = findCell(this.#all, ran);
      if (!cell || !reads(cell, ran.source)) return outdated(ran);
      index = Math.max(index, this.#all.indexOf(cell) + 1);
    }
    if (!after.length) index = this.#firstToMention(name) ?? activeCellIndex + 1;
    let added = this.#all.find((cell) => reads(cell, code));
    if (!added) {
      model.sharedModel.insertCell(index, { cell_type: "code", source: code, metadata: { trusted: true } });
      added = this.#all[index];
    }
    if (added) this.#focus(added, 1);
    return after.length && hasFailed(this.#all[index - 1]) ? BELOW_A_FAILURE : "";
  }

  /**
   * Makes all the edits or none. A cell must read as it did when it ran, so that nothing that was typed since is lost.
   * @param {DockRequests["edit-cells"]} request
   */
  edit({ edits }) {
    if (this.#notebook.content.model?.readOnly) return READ_ONLY;
    const changes = [];
    for (const { cell: ran, to } of edits) {
      const cell = findCell(this.#all, ran) ?? findCell(this.#all, { ...ran, source: to });
      if (!cell || !(reads(cell, ran.source) || reads(cell, to))) return outdated(ran);
      if (cell.model.getMetadata("editable") === false) return `In[${ran.count}] is locked against editing.`;
      changes.push({ cell, to });
    }
    changes.sort((a, b) => this.#all.indexOf(a.cell) - this.#all.indexOf(b.cell));
    const lines = changes.map(({ cell, to }) => rewrite(cell, to));
    if (changes[0]) this.#focus(changes[0].cell, lines[0] ?? 1);
    return "";
  }

  /** @param {DockRequests["show-cell"]} request */
  show({ cell: ran, line }) {
    const cell = findCell(this.#all, ran);
    if (!cell) return `In[${ran.count}] is not in this notebook, or has been rewritten.`;
    this.#focus(cell, findLine(ran.source, sourceOf(cell), line));
    return "";
  }

  /** @param {string | undefined} expression */
  #firstToMention(expression) {
    const words = (/** @type {string} */ text) => text.match(/[\p{L}\p{N}_]+/gu) ?? [];
    const [name] = words(expression ?? "");
    const mentions = (/** @type {Cell} */ cell) => words(sourceOf(cell)).some((word) => word === name);
    const index = this.#all.findIndex((cell) => cell.model.type === "code" && mentions(cell));
    return index < 0 ? undefined : index;
  }

  /**
   * @param {Cell} cell
   * @param {number} line counting from 1
   */
  async #focus(cell, line) {
    const { content, id } = this.#notebook;
    const index = this.#all.indexOf(cell);
    content.deselectAll();
    content.activeCellIndex = index;
    this.#app.shell.activateById(id);
    await content.scrollToItem(index);
    await cell.ready;
    if (!cell.editor) return;
    content.mode = "edit";
    cell.editor.setCursorPosition({ line: Math.min(line, cell.editor.lineCount) - 1, column: 0 });
  }
}

/**
 * Replaces a cell's text from the first difference on, as one step of its editor's undo history. Gives that line.
 * @param {Cell} cell
 * @param {string} to
 */
function rewrite(cell, to) {
  const from = sourceOf(cell);
  let same = 0;
  while (same < from.length && from[same] === to[same]) same += 1;
  const kept = from.slice(0, from.slice(0, same).lastIndexOf("\n") + 1);
  const model = /** @type {typeof cell.model.sharedModel & { undoManager?: { stopCapturing(): void } }} */ (
    cell.model.sharedModel
  );
  model.undoManager?.stopCapturing(); // or an edit of the last half second would be undone along with this one
  if (from !== to) model.updateSource(kept.length, from.length, to.slice(kept.length));
  return kept.split("\n").length;
}
