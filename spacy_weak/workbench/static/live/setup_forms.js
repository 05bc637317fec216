// The forms that add a label or a source.

import {
  createButton,
  createElement,
  createNote,
  findElement,
  setChildren,
  setOptions,
  toOptions,
} from "../dom.js";
import { renderRoute } from "../router.js";
import { summary } from "../state.js";
import { project } from "./project.js";
import { RULE_TYPES } from "./rule_files.js";

const SOURCE_HINTS = {
  words: "Votes on every occurrence of its phrases.",
  regex: "Votes on the matches of regular expressions in the text.",
  tokens: "Votes on the matches of spaCy's token patterns.",
  etf: "Votes on the named groups of regexes over a sentence's parse.",
  examples: "Votes on what resembles its examples. Adding it downloads a text encoder.",
};

/**
 * Create a form that ignores a submission while the previous one is pending.
 * @type {(onSubmit: () => unknown, ...children: unknown[]) => HTMLElement}
 */
export function createSubmitForm(onSubmit, ...children) {
  let isPending = false;
  async function handleSubmit(event) {
    event.preventDefault();
    if (isPending) return;
    isPending = true;
    try {
      await onSubmit();
    } finally {
      isPending = false;
    }
  }
  return createElement("form", { onsubmit: handleSubmit, autocomplete: "off" }, children);
}

const createSetupField = (title, control) =>
  createElement("label.field", createElement("span", title), control);

/** @param {SaveSetup} saveSetup */
export function createLabelForm(saveSetup) {
  const input = createElement("input", { name: "label_name", required: true, maxlength: 60 });
  async function addLabel() {
    const label = input.value;
    const isSaved = await saveSetup(`Add the label ${label}`, "add_label", { label });
    if (isSaved && input.value === label) input.value = "";
  }
  const button = createElement("button.primary", "Add label");
  return createSubmitForm(
    addLabel,
    createElement("div.fields", createSetupField("New label", input), button),
  );
}

/** @param {SaveSetup} saveSetup */
export function createSourceForm(saveSetup) {
  /** @type {SetupView} */
  let setup;
  const nameInput = createElement("input", { name: "source_name", required: true, maxlength: 50 });
  const typeSelect = createElement("select", { name: "rule_type", onchange: renderFields });
  const labelSelect = createElement("select", { name: "source_label" });
  const caseSelect = createElement("select", { name: "case" });
  const labelField = createSetupField("Label", labelSelect);
  const caseField = createSetupField("Letter case", caseSelect);
  const button = createElement("button.primary", "Add source");
  const hint = createNote();
  const baseButton = createButton("", addBaseModel, { "data-key": "base-model" });
  let isAddingBaseModel = false;
  setOptions(
    typeSelect,
    Object.entries(RULE_TYPES).map(([type, { name }]) => [type, name]),
  );
  setOptions(
    caseSelect,
    toOptions(["match", "ignore"]),
    summary.task.source_settings.words?.case_sensitive === false ? "ignore" : "match",
  );

  function renderFields() {
    if (!setup) return; // `update` renders the fields once the set-up has loaded
    const type = typeSelect.value;
    const error = type === "etf" && setup.parse_error;
    labelField.hidden = type === "etf";
    caseField.hidden = !["words", "regex"].includes(type);
    button.disabled = Boolean(error);
    hint.className = error ? "notice" : "note";
    baseButton.textContent = `${isAddingBaseModel ? "Setting up" : "Use"} ${setup.base_model}`;
    const text = createElement("span", error || SOURCE_HINTS[type]);
    setChildren(hint, text, error && setup.base_model && baseButton);
  }

  async function addBaseModel() {
    if (isAddingBaseModel) return;
    isAddingBaseModel = true;
    renderFields();
    const isSaved = await saveSetup(`Set the base model ${setup.base_model}`, "add_base_model", {});
    isAddingBaseModel = false;
    renderFields();
    if (isSaved) nameInput.focus();
  }

  async function addSource() {
    const name = nameInput.value.trim();
    const isSaved = await saveSetup(`Add the source ${name}`, "add_source", {
      name,
      rule_type: typeSelect.value,
      label: (!labelField.hidden && labelSelect.value) || null,
      case_sensitive: caseField.hidden ? null : caseSelect.value === "match",
    });
    if (!isSaved || nameInput.value.trim() !== name || !node.isConnected) return;
    nameInput.value = "";
    await renderRoute();
    const file = project.files.find(({ source }) => source === name);
    if (file) findElement(`[data-key="${CSS.escape(file.name)}"]`)?.focus();
  }

  /** @param {SetupView} value */
  function update(value) {
    setup = value;
    const options = toOptions(setup.labels.map(({ label }) => label));
    setOptions(labelSelect, [["", "one for each rule"], ...options], labelSelect.value);
    renderFields();
  }

  const fields = [createSetupField("New source", nameInput), createSetupField("Type", typeSelect)];
  const node = createSubmitForm(
    addSource,
    createElement("div.fields", fields, labelField, caseField, button),
    hint,
  );
  return { node, update };
}
