// The Fix button under a failed cell: asks the kernel for a fix, and shows the answer in the place of the report.

/** @import { CodeCell } from "@jupyterlab/cells" */
/** @import { IOutput } from "@jupyterlab/nbformat" */
/** @import { NotebookPanel } from "@jupyterlab/notebook" */

const CHECK = /^%checkpickle [^\n\r]*$/;

/**
 * Gives the reason for which it refused, or nothing.
 * @param {NotebookPanel} notebook
 * @param {Element} button
 * @param {string} command
 */
export function findFix(notebook, button, command) {
  const kernel = notebook.sessionContext.session?.kernel;
  const cell = notebook.content.widgets.find(({ node }) => node.contains(button));
  if (!kernel) return "This notebook has no kernel.";
  if (cell?.model.type !== "code" || !CHECK.test(command)) return `Run ${command} in a cell.`;
  const { outputArea, model } = /** @type {CodeCell} */ (cell);
  const index = outputArea.widgets.findIndex(({ node }) => node.contains(button));
  let shown = model.outputs.get(index);

  const request = kernel.requestExecute({ code: command, store_history: false, stop_on_error: false });
  request.onIOPub = ({ header: { msg_type }, content }) => {
    // The cell may have been run again or cleared since.
    if (cell.isDisposed || model.outputs.get(index) !== shown) return;
    if ("data" in content && msg_type.endsWith("display_data")) {
      model.outputs.set(
        index,
        /** @type {IOutput} */ ({ output_type: "display_data", data: content.data, metadata: {} }),
      );
      shown = model.outputs.get(index);
    } else if (msg_type === "stream" || msg_type === "error") {
      model.outputs.add(/** @type {IOutput} */ ({ ...content, output_type: msg_type }));
    }
  };
  return "";
}
