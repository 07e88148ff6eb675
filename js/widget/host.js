// What the widget asks of the page around it.

/** @import { DockRequests } from "../types/requests.js" */

export const hasDock = () => document.getElementById("pickle-magic-dock") !== null;

/** @returns {{ addCell?: (code: string, kind: string) => Promise<unknown> } | undefined} */
const colabNotebook = () => Reflect.get(window, "google")?.colab?.notebook;

export const canInsert = () => hasDock() || colabNotebook()?.addCell !== undefined;

/**
 * Why the dock refused the request: empty if it served it, and undefined if there is no dock.
 * @template {keyof DockRequests} Name
 * @param {EventTarget} sender
 * @param {Name} name
 * @param {DockRequests[Name]} request
 */
export function askDock(sender, name, request) {
  const detail = { ...request, problem: "" };
  const event = new CustomEvent(`pickle-magic:${name}`, { bubbles: true, cancelable: true, detail });
  return sender.dispatchEvent(event) ? undefined : detail.problem;
}

/**
 * Empty if Colab added the cell, and undefined if this is not Colab or it refused.
 * @param {string} code
 */
export async function addColabCell(code) {
  const notebook = colabNotebook();
  if (!notebook?.addCell) return undefined;
  try {
    await notebook.addCell(code, "code");
    return "";
  } catch {
    return undefined;
  }
}

/**
 * Whether the text reached the clipboard.
 * @param {string} text
 */
export async function copy(text) {
  try {
    await navigator.clipboard.writeText(text);
    return true;
  } catch {
    // Plain HTTP and sandboxed frames allow only the older way.
    const fill = (/** @type {ClipboardEvent} */ event) => {
      event.clipboardData?.setData("text/plain", text);
      event.preventDefault();
    };
    document.addEventListener("copy", fill);
    const copied = document.execCommand("copy");
    document.removeEventListener("copy", fill);
    return copied;
  }
}
