// Line icons on a 16-unit grid. Each status has a shape of its own, so none depends on its colour.

import { setAttributes } from "./dom.js";

const SVG = "http://www.w3.org/2000/svg";
const RING = "M8 1.75a6.25 6.25 0 1 0 0 12.5a6.25 6.25 0 1 0 0-12.5z";
const PATHS = {
  error: `${RING}M5.75 5.75l4.5 4.5m0-4.5l-4.5 4.5`,
  handle: `${RING}M3.6 12.4l8.8-8.8`,
  unknown: `${RING}M6.2 6.4a1.8 1.8 0 1 1 2.6 1.6c-.5.3-.8.6-.8 1.1M8 11.3v.1`,
  warning: "M8 2.25l6.25 11H1.75zM8 6.5v3M8 11.4v.1",
  ok: "M3.25 8.5l3.25 3.25l6.25-7",
  unchecked: "M3.5 8h.1M8 8h.1M12.5 8h.1",
  stale: `${RING}M8 4.75V8l2.25 1.5`,
  chevron: "M6.25 4.5L9.75 8l-3.5 3.5",
  pause: "M5.5 3.5v9M10.5 3.5v9",
  resume: "M5 3.25v9.5L12.5 8z",
  remove: "M5 5l6 6m0-6l-6 6",
};

/**
 * @param {keyof typeof PATHS} name
 * @param {string} [label] for an icon that says what no text beside it does
 */
export function icon(name, label) {
  const svg = document.createElementNS(SVG, "svg");
  const meaning = label ? { role: "img", "aria-label": label } : { "aria-hidden": true };
  setAttributes(svg, { class: `pms-icon pms-icon-${name}`, viewBox: "0 0 16 16", ...meaning });
  setAttributes(svg.appendChild(document.createElementNS(SVG, "path")), { d: PATHS[name] });
  return svg;
}
