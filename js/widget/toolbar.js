// The controls above the list, and the count of each status.

import { button, h, numeral, redraw, setAttributes } from "./dom.js";
import { icon } from "./icons.js";
import { GROUPS, groupOf } from "./store.js";
import { WORDS } from "./variables.js";

/** @import { Store } from "./store.js" */
/** @import { Filter } from "./variables.js" */

/**
 * @param {Store} store
 * @param {Filter} filter changed in place
 * @param {{ filtered: () => void, leave: () => void }} on `leave` moves the focus down to the list
 */
export function createToolbar(store, filter, on) {
  const target = h("select", {
    "aria-label": "Target",
    title: "Where the variables must be able to go. Automatic is the engine that this notebook uses.",
  });
  target.addEventListener("change", () => store.send({ type: "target", target: target.value }));
  const checkAll = button(
    { title: "Serialize every variable, and load it in a new process" },
    () => store.send({ type: "check-all" }),
    "Check all",
  );
  const pause = button({ class: "pms-button pms-square" }, () =>
    store.send({ type: "pause", paused: !store.status.paused }),
  );

  const search = h("input", { type: "search", placeholder: "Search", "aria-label": "Search", spellcheck: false });
  search.addEventListener("input", () => {
    filter.search = search.value;
    on.filtered();
  });
  search.addEventListener("keydown", (event) => {
    if (event.key !== "ArrowDown") return;
    event.preventDefault();
    on.leave();
  });

  /**
   * @param {"failuresOnly" | "byCulprit"} setting
   * @param {string} label
   * @param {string} title
   */
  const toggle = (setting, label, title) => {
    const flip = () => {
      filter[setting] = !filter[setting];
      element.ariaPressed = String(filter[setting]);
      on.filtered();
    };
    const element = button({ title, "aria-pressed": false }, flip, label);
    return element;
  };

  const sidePane =
    store.inColab &&
    button(
      { title: "Asks Colab for a cell in its right-hand pane" },
      () => store.send({ type: "side-pane" }),
      "Open beside",
    );

  const counts = h("div", { class: "pms-counts", role: "status" });
  const node = h(
    "div",
    "pms-toolbar",
    h(
      "div",
      "pms-controls",
      h("label", "pms-target", h("span", "pms-muted", "Target"), target),
      checkAll,
      sidePane,
      pause,
    ),
    h(
      "div",
      "pms-controls",
      search,
      h(
        "div",
        "pms-buttons",
        toggle("failuresOnly", "Failures", "Show only the variables that fail"),
        toggle("byCulprit", "By culprit", "Group the failures by what causes them"),
      ),
    ),
    counts,
  );

  let shownTarget = "";
  const update = () => {
    const { status } = store;
    const targets = [...new Set([...store.targets, status.target])];
    // A choice stays in the picker while a busy kernel has yet to answer it.
    const setting = status.follows ? "" : status.target;
    const chosen = setting === shownTarget && !store.notice ? target.value : setting;
    const automatic = h("option", { value: "" }, status.follows ? `${status.target} (automatic)` : "automatic");
    redraw(target, automatic, ...targets.map((name) => h("option", "", name)));
    target.value = chosen;
    shownTarget = setting;
    const label = status.paused ? "Resume" : "Pause";
    setAttributes(pause, { "aria-label": label, title: `${label} watching` });
    redraw(pause, icon(status.paused ? "resume" : "pause"));
    setAttributes(checkAll, { "aria-disabled": status.activity !== "" });
    redraw(counts, ...drawCounts(store));
  };
  return { node, update };
}

/** @param {Store} store */
function drawCounts({ rows }) {
  return GROUPS.map((group) => {
    const number = rows.filter((row) => groupOf(row) === group).length;
    const plural = number === 1 ? "" : "s";
    const word = { ...WORDS, warning: "with warnings", handle: `handle${plural}` }[group];
    return number > 0 && h("span", "", icon(group), h("b", "", numeral(number)), ` ${word} `);
  });
}
