import { createElement } from "./dom.js";
import { summary } from "./state.js";

/** The label of tokens or classes whose gold annotation is missing. */
export const MISSING_LABEL = "<unknown>";
const HUES = [217, 152, 28, 275, 340, 187, 48, 245, 95, 310];

export const getLabelNames = () => summary.labels.map((row) => row.label);

/** @param {string} label */
export const isVeto = (label) => label === "O" || label.startsWith("!");

/**
 * Give `node` the colour of `label`, and return it. Groups and vetoes are grey.
 * @param {HTMLElement} node
 * @param {string} label
 */
export function applyLabelColor(node, label) {
  const index = summary.labels.findIndex((row) => row.label === label);
  const hue = HUES[index % HUES.length] + 13 * Math.floor(index / HUES.length);
  node.style.setProperty("--hue", String(index < 0 ? 220 : hue));
  node.style.setProperty("--saturation", index < 0 ? "8%" : "68%");
  return node;
}

/** @param {string} label */
export const createLabelTag = (label) => applyLabelColor(createElement("span.tag", label), label);
