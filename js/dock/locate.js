// Finding a cell that ran, and a line of it, in a notebook that may have been edited since.

/** @import { Cell } from "@jupyterlab/cells" */
/** @import { RanCell } from "../types/requests.js" */

/** @param {Cell} cell */
export const sourceOf = (cell) => cell.model.sharedModel.getSource();

/**
 * The kernel's history drops blank lines at the end of a cell.
 * @param {Cell} cell
 * @param {string} source
 */
export const reads = (cell, source) => sourceOf(cell).trimEnd() === source.trimEnd();

/**
 * By its id, and else by its count and its text together, since counts start again after a restart.
 * A cell that reads the same but has not run since is only a copy.
 * @param {readonly Cell[]} cells
 * @param {RanCell} ran
 */
export function findCell(cells, { count, id, source }) {
  const countOf = (/** @type {Cell} */ { model }) => ("executionCount" in model ? Number(model.executionCount) : 0);
  return (
    cells.find(({ model }) => model.id === id) ??
    cells.find((cell) => countOf(cell) === count && keepsMostOf(source, sourceOf(cell))) ??
    cells.find((cell) => countOf(cell) > (count ?? 0) && reads(cell, source))
  );
}

/**
 * Where a line is now. One that was itself changed keeps its distance from the nearest line above that was not.
 * @param {string} before
 * @param {string} now
 * @param {number} line counting from 1
 */
export function findLine(before, now, line) {
  const oldLines = trimmedLines(before);
  const newLines = trimmedLines(now);
  for (let anchor = line - 1; anchor >= 0; anchor -= 1) {
    const text = oldLines[anchor];
    if (!text) continue;
    const places = newLines.flatMap((other, index) => (other === text ? [index] : []));
    const twinsAbove = oldLines.slice(0, anchor).filter((other) => other === text).length;
    const place = places[twinsAbove] ?? places.at(-1);
    if (place !== undefined) return place + line - anchor;
  }
  return line;
}

/**
 * @param {string} before
 * @param {string} now
 */
function keepsMostOf(before, now) {
  const lines = trimmedLines(before).filter(Boolean);
  const kept = new Set(trimmedLines(now));
  return 2 * lines.filter((line) => kept.has(line)).length >= lines.length;
}

/** @param {string} source */
const trimmedLines = (source) => source.split("\n").map((line) => line.trim());
