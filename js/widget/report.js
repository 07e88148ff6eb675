// What a variable opens into: the parts of its report, in the order of the text and HTML forms.

import { actionsBranch } from "./actions.js";
import { button, h, sentence } from "./dom.js";
import { fixBranch } from "./fix.js";
import { hasDock } from "./host.js";
import { icon } from "./icons.js";
import { block, labelled } from "./prose.js";

/** @import { Row } from "../types/protocol.js" */
/** @import { Caution, Diagnostic, Excerpt, TreeNode, View } from "../types/view.js" */
/** @import { Context } from "./context.js" */
/** @import { Branch } from "./tree.js" */

/**
 * Gives what goes to a line, if that is in a cell and the page can go there.
 * @typedef {(place: { cell: number | null, line: number }) => (() => void) | undefined} Jump
 */

/**
 * @param {Context} context
 * @param {Row} row
 * @returns {Branch[]}
 */
export function reportBranches(context, row) {
  const view = row.level === "unchecked" ? undefined : context.store.detail(row.name)?.view;
  if (!view) {
    const why = row.level === "unchecked" ? "Not checked yet." : "Waiting for the kernel…";
    return [block("headline", () => [h("p", "pms-muted", why)]), actionsBranch(context, row, undefined)];
  }
  /** @type {Jump} */
  const jump = ({ cell, line }) => (cell && hasDock() ? () => context.showCell(row.name, cell, line) : undefined);
  return [
    block("headline", () => [h("p", "", ...sentence(view.headline)), view.detail && h("p", "pms-muted", view.detail)]),
    ...nodeBranches(jump, view.tree?.children.length ? [view.tree] : []),
    ...view.diagnostics.map((one, index) => block("diagnostic", () => drawDiagnostic(jump, view, one), index)),
    (view.left_out || view.cause) && block("cause", () => [labelled("", view.left_out), drawCause(view.cause)]),
    ...view.warnings.map((caution, index) => block("caution", () => drawCaution(jump, caution), index)),
    view.notes.length > 0 && block("notes", () => view.notes.map((note) => labelled("note", note))),
    fixBranch(context, row.name, view),
    actionsBranch(context, row, view),
  ].filter((branch) => !!branch);
}

/**
 * @param {Jump} jump
 * @param {TreeNode[]} nodes
 * @returns {Branch[]}
 */
function nodeBranches(jump, nodes) {
  return nodes.flatMap((node, index) => {
    const key = `${index} ${node.kind} ${node.name}`;
    const below = nodeBranches(jump, node.children);
    const branch = { key, kind: "node", height: 22, draw: () => drawNode(node, jump(node)) };
    if (node.role === "fold") {
      // Closing a fold hides its own steps, never the culprits that lie beyond it.
      const beyond = below.map((child) => ({ ...child, key: `${key} ${child.key}` }));
      return [{ ...branch, children: () => node.hidden.map(hiddenBranch) }, ...beyond];
    }
    return {
      ...branch,
      attributes: () => ({ "data-role": node.role, title: node.source || undefined }),
      children: below.length ? () => below : undefined,
      startsOpen: true,
      activate: jump(node),
    };
  });
}

/**
 * @param {TreeNode} node
 * @param {(() => void) | undefined} go
 */
function drawNode({ role, kind, name, type_name, location, cell, line }, go) {
  const culprit = role === "culprit";
  return [
    icon("chevron"),
    h(
      "span",
      "pms-step",
      culprit && icon("error", "culprit"),
      kind && h("span", "pms-muted", ` ${kind} `),
      kind ? h("code", "", name) : h("i", "pms-muted", name),
      " ",
      type_name && h("span", culprit ? "pms-blamed" : "pms-muted", type_name),
    ),
    location && drawLocation(go, location, cell ? `[${cell}]:${line}` : location, -1),
  ];
}

/**
 * @param {string} step
 * @param {number} index
 * @returns {Branch}
 */
function hiddenBranch(step, index) {
  return {
    key: `hidden ${index}`,
    kind: "node",
    height: 22,
    draw: () => [icon("chevron"), h("span", "pms-step pms-muted", step)],
  };
}

/**
 * @param {(() => void) | undefined} go
 * @param {string} location
 * @param {string} label
 * @param {number} tabindex
 */
function drawLocation(go, location, label, tabindex) {
  if (!go) return h("span", { class: "pms-location", title: location }, label);
  return button({ class: "pms-location", title: `Go to ${location}`, tabindex }, go, label);
}

/**
 * @param {Jump} jump
 * @param {View} view
 * @param {Diagnostic} diagnostic
 */
function drawDiagnostic(jump, view, { headline, excerpts, also, note, cause, help }) {
  return [
    headline !== view.headline && h("p", "pms-title", icon("error"), ...sentence(headline)),
    ...excerpts.map((excerpt) => drawExcerpt(excerpt, jump(excerpt))),
    labelled("also", also),
    labelled("note", note),
    drawCause(cause),
    labelled("help", help),
  ];
}

/**
 * @param {Excerpt} excerpt
 * @param {(() => void) | undefined} go
 */
function drawExcerpt({ primary, location, before, marked, after, label }, go) {
  return h(
    "div",
    { class: "pms-excerpt", "data-primary": primary },
    drawLocation(go, location, location, 0),
    h("pre", "", ...breakable(before.trimStart()), h("mark", "", ...breakable(marked)), ...breakable(after)),
    h("div", "pms-caption", label),
  );
}

/**
 * Lets a line of code wrap at a dot or a bracket, rather than inside a name.
 * @param {string} code
 */
function breakable(code) {
  return code.split(/(?=\.)|(?<=[([])/).flatMap((piece) => [h("wbr", ""), piece]);
}

/**
 * A library's own message, in which backticks mean nothing.
 * @param {string} cause
 */
function drawCause(cause) {
  return cause && h("p", "", h("b", "pms-label", "cause"), " ", h("samp", "", cause));
}

/**
 * @param {Jump} jump
 * @param {Caution} caution
 */
function drawCaution(jump, { headline, excerpts, parts, note, help }) {
  const bars = parts.map(({ expression, size, share }) => {
    const bar = h("div", "pms-part", h("code", "", expression), h("span", "", size));
    bar.style.setProperty("--pms-share", `${Math.round(share * 100)}%`);
    return bar;
  });
  return [
    h("p", "pms-title", icon("warning", "warning"), ...sentence(headline)),
    ...excerpts.map((excerpt) => drawExcerpt(excerpt, jump(excerpt))),
    ...bars,
    labelled("note", note),
    labelled("help", help),
  ];
}
