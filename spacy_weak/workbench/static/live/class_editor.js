import { createElement } from "../dom.js";
import { getLabelNames, MISSING_LABEL } from "../labels.js";
import { getExcerptEnd, quoteExcerpt } from "../spans.js";
import { summary } from "../state.js";
import { showToast } from "./api.js";

/** @type {GoldEditorType["create"]} */
function createClassEditor(doc, { saveGold }) {
  const goldLabels = (doc.gold ?? []).map(({ label }) => label);
  const isComplete = Boolean(doc.gold) && !goldLabels.includes(MISSING_LABEL);
  const predictedLabels = doc.candidates
    .filter(({ status, label }) => status === "accepted" && !goldLabels.includes(`!${label}`))
    .map(({ label }) => label);
  const labels = isComplete
    ? goldLabels
    : [...goldLabels, ...predictedLabels, doc.default_label ?? ""];
  const selectedLabels = [...new Set(labels)].filter((label) => getLabelNames().includes(label));

  /** @param {string[]} classes */
  function saveClasses(classes) {
    const description = `Label ${quoteExcerpt(doc)} as ${classes.join(", ") || "no class"}`;
    return saveGold({ endpoint: "save_classes", gold: { classes }, description, isAccepted: true });
  }

  function accept() {
    if (selectedLabels.length === 1 || summary.multilabel) return saveClasses(selectedLabels);
    return showToast("The model has no label for this text. Choose one.");
  }

  function chooseLabel(label) {
    if (!summary.multilabel) return saveClasses([label]);
    const others = selectedLabels.filter((other) => other !== label);
    const isSelected = selectedLabels.includes(label);
    return saveGold({
      endpoint: "save_classes",
      gold: { classes: isSelected ? others : [...others, label], toggled_label: label },
      description: `Label ${quoteExcerpt(doc)} as ${isSelected ? "not " : ""}${label}`,
    });
  }

  const node = createElement(
    "div.canvas.plain",
    { dir: "auto" },
    doc.start > 0 && "… ",
    doc.words.join(""),
    getExcerptEnd(doc) < doc.length && " …",
  );
  const note = doc.candidates
    .filter(({ status }) => status !== "rejected")
    .map(({ sentence }) => sentence)
    .join(" ");
  return { node, note, accept, chooseLabel, isComplete, selectedLabels };
}

/** @type {GoldEditorType} */
export const classEditorType = { create: createClassEditor, supportsCsv: true };
