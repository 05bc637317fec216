// The page before the project has loaded: its progress, or a form for the rule that prevents it.

import { createElement, createNote, createPanel, getElement, setChildren } from "../dom.js";
import { createActionButton, runAction } from "./actions.js";
import { callApi } from "./api.js";

const MAX_REPAIR_ROWS = 20;
let renderedStartupState = "";

/** @param {InvalidRule} rule */
function renderRepairForm(rule) {
  const title = rule.line ? `${rule.path}, line ${rule.line}` : rule.path;
  const textarea = createElement(
    "textarea",
    {
      rows: rule.line ? 2 : MAX_REPAIR_ROWS,
      spellcheck: "false",
      "aria-label": title,
    },
    rule.text,
  );
  const saveRepair = () => {
    const text = textarea.value;
    return runAction({
      description: `Repair ${title}`,
      save: () => callApi("repair_rule", { rule, text }),
      undo: (undoId) => callApi("undo_repair", { undo_id: undoId }),
      formatMessage: () => `Saved ${title}.`,
    });
  };
  const note = rule.line ? "Correct the line, or clear it to delete it." : "Correct the file.";
  const button = createActionButton("Save", saveRepair, { class: "primary" });
  const panel = createPanel(`Repair ${title}`, createNote(note), textarea, button);
  return createElement("div.narrow.repair", panel);
}

/** @param {ServerStatus & {isOffline?: boolean}} status */
export async function renderStartup({ activity, error, isOffline }) {
  const hasFailed = error && !activity;
  const rule = hasFailed && !isOffline && (await callApi("get_invalid_rule"));
  const message = hasFailed ? "The project does not load." : `${activity ?? "Starting"} …`;
  // Rendering again would discard the text that is being typed.
  const state = JSON.stringify([rule, message]);
  if (state === renderedStartupState) return;
  renderedStartupState = state;
  setChildren(
    getElement("main"),
    rule ? renderRepairForm(rule) : createElement("p.empty", message),
  );
}
