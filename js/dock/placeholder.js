// What the panel shows while the notebook in front has no sidebar.

/** @import { Follower } from "./follower.js" */

const MESSAGES = {
  "no-notebook": ["Nothing is being watched", "Open a notebook to see which of its variables can be pickled."],
  "no-kernel": ["Nothing is being watched", "This notebook has no kernel."],
  unwatched: ["Nothing is being watched", "See which variables can be pickled, and why not, after every cell."],
  waiting: ["Waiting for the kernel…", ""],
  running: ["A cell is running", "The kernel will answer when it ends."],
};

export function createPlaceholder() {
  const node = Object.assign(document.createElement("div"), { className: "pickle-magic-placeholder" });
  const title = document.createElement("h3");
  const message = document.createElement("p");
  const start = Object.assign(document.createElement("button"), {
    className: "jp-mod-styled jp-mod-accept",
    textContent: "Start watching",
    title: "Runs %picklebar in this notebook's kernel",
  });
  const problem = document.createElement("p");
  problem.setAttribute("role", "alert");
  node.append(title, message, start, problem);

  return {
    node,
    /** @param {Follower | undefined} follower */
    describe(follower) {
      const state = follower?.state ?? "no-notebook";
      const [headline = "", explanation = ""] = MESSAGES[state];
      title.textContent = headline;
      message.textContent = explanation;
      problem.textContent = follower?.problem ?? "";
      start.hidden = state !== "unwatched";
      start.onclick = () => follower?.start();
    },
  };
}
