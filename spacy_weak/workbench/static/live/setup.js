// The Set-up view: the project's labels and sources.

import {
  createButton,
  createElement,
  createLoader,
  createNote,
  createPanel,
  findElement,
  setChildren,
} from "../dom.js";
import { formatCount } from "../format.js";
import { createLabelTag } from "../labels.js";
import { createLink } from "../router.js";
import { createActionButton, runAction } from "./actions.js";
import { callApi } from "./api.js";
import { project, refreshProject } from "./project.js";
import { RULE_TYPES } from "./rule_files.js";
import { createLabelForm, createSourceForm, createSubmitForm } from "./setup_forms.js";

// The result of a label edit may list things to check, so it outlasts the toast.
const resultNotice = createElement("div", { id: "setup-result" });

/** @type {SaveSetup} */
async function saveSetup(description, endpoint, parameters) {
  let message = "";
  const isSaved = await runAction({
    description,
    async save() {
      const result = await callApi(endpoint, parameters);
      message = result.message;
      await refreshProject().catch(() => {}); // the edit is saved, and the next poll retries
      return result;
    },
    async undo({ undo_id }) {
      await callApi("undo_setup", { undo_id });
      setChildren(resultNotice);
      await refreshProject().catch(() => {});
    },
    formatMessage: () => message,
  });
  if (endpoint.endsWith("_label")) setChildren(resultNotice, message && createNote(message));
  return isSaved;
}

/** @type {(label: string, closeForm: (label: string) => void) => HTMLElement} */
function createRenameForm(label, closeForm) {
  const input = createElement("input", {
    name: "new_label",
    value: label,
    required: true,
    "aria-label": `New name of ${label}`,
    "data-key": "new-label",
    onkeydown: (event) => event.key === "Escape" && closeForm(label),
  });
  async function renameLabel() {
    const name = input.value.trim();
    const description = `Rename the label ${label} to ${name}`;
    if (name === label || (await saveSetup(description, "rename_label", { old: label, new: name })))
      closeForm(name);
  }
  return createSubmitForm(
    renameLabel,
    input,
    createElement("button.primary", "Save"),
    createButton("Cancel", () => closeForm(label)),
  );
}

/** @type {(text: string, name: string, onActivate: () => unknown) => HTMLElement} */
function createRowButton(text, name, onActivate) {
  const accessibleName = `${text} ${name}`;
  return createActionButton(text, onActivate, {
    "aria-label": accessibleName,
    "data-key": accessibleName,
  });
}

/** @param {SourceSettings} source */
function createWeightForm({ name, weight }) {
  const input = createElement("input", {
    type: "number",
    min: 0,
    max: 1000,
    step: "any",
    required: true,
    value: weight,
    "aria-label": `Weight of ${name}`,
    oninput: () => (button.hidden = input.valueAsNumber === weight),
    "data-key": `weight ${name}`,
  });
  const button = createElement("button.primary", { hidden: true }, "Save");
  function saveWeight() {
    if (input.valueAsNumber === weight) return null;
    input.focus();
    const parameters = { name, weight: input.valueAsNumber };
    return saveSetup(`Set the weight of ${name} to ${input.value}`, "set_weight", parameters);
  }
  return createSubmitForm(saveWeight, createElement("label", "Weight ", input), button);
}

/** @type {(source: SourceSettings, onRemoved: () => void) => HTMLElement} */
function renderSourceRow(source, onRemoved) {
  const { name, factory } = source;
  const files = project.files.filter((file) => file.source === name);
  const links = files.map((file) =>
    createElement(
      "small",
      `${RULE_TYPES[file.rule_type].name} `,
      file.label && [createLabelTag(file.label), " "],
      createLink(
        file.rule_count ? formatCount(file.rule_count, "rule") : "Add its first rule",
        "rules",
        { file: file.name },
        { title: file.path, "data-key": file.name },
      ),
    ),
  );
  async function removeSource() {
    if (await saveSetup(`Remove the source ${name}`, "remove_source", { name })) onRemoved();
  }
  return createElement(
    "li",
    createElement(
      "div.item",
      createElement("b", name),
      files.length ? links : createElement("small", factory),
    ),
    createWeightForm(source),
    createRowButton("Remove", `the source ${name}`, removeSource),
  );
}

function mountSetup() {
  /** @type {SetupView} */
  let setup;
  /** @type {{label: string, form: HTMLElement} | null} */
  let renaming = null;
  let renderedSources = "";
  const labelList = createElement("ul.setup-list", { id: "setup-labels" });
  const sourceList = createElement("ul.setup-list", { id: "setup-sources" });
  const labelForm = createLabelForm(saveSetup);
  const sourceForm = createSourceForm(saveSetup);
  const description = createNote();
  const focusField = (form) => findElement("input", form)?.focus();

  /** @param {string} label */
  async function closeRenameForm(label) {
    // Not `loadSetup`: a later call would supersede it, and the button would not exist yet.
    const result = await callApi("get_setup");
    renaming = null;
    renderSetup(result);
    findElement(`[data-key="${CSS.escape(`Rename ${label}`)}"]`)?.focus();
  }

  /** @param {LabelUsage} usage */
  function renderLabelRow({ label, gold_count, rule_count }) {
    if (renaming?.label === label) return createElement("li", renaming.form);
    function openRenameForm() {
      renaming = { label, form: createRenameForm(label, closeRenameForm) };
      setChildren(labelList, setup.labels.map(renderLabelRow));
      renaming.form.querySelector("input")?.select();
    }
    async function removeLabel() {
      if (await saveSetup(`Remove the label ${label}`, "remove_label", { label }))
        focusField(labelForm);
    }
    const counts = [formatCount(gold_count, "gold annotation"), formatCount(rule_count, "rule")];
    return createElement(
      "li",
      createElement("div.item", createLabelTag(label), createElement("small", counts.join(" · "))),
      createRowButton("Rename", label, openRenameForm),
      createRowButton("Remove", `the label ${label}`, removeLabel),
    );
  }

  /** @param {SetupView} result */
  function renderSetup(result) {
    setup = result;
    description.textContent = setup.error ?? `Each edit is saved to ${project.labeller}.`;
    setChildren(labelList, setup.labels.map(renderLabelRow));
    sourceForm.update(setup);
    // Rendering again would discard a weight that is being typed.
    const sources = JSON.stringify([setup.sources, project.files]);
    if (sources === renderedSources) return;
    renderedSources = sources;
    setChildren(
      sourceList,
      setup.sources.map((source) => renderSourceRow(source, () => focusField(sourceForm.node))),
      !setup.sources.length &&
        createElement("li.note", "There is no source yet. A word list is the quickest start."),
    );
  }

  const loadSetup = createLoader(() => callApi("get_setup"), renderSetup);
  setChildren(resultNotice);
  const node = createElement(
    "div.setup",
    createElement("h2", "Set-up"),
    description,
    createPanel("Labels", labelList, labelForm, resultNotice),
    createPanel(
      "Sources",
      createNote(
        "A source's weight multiplies its votes: 0 disables it, and 5 usually overrules the others.",
      ),
      sourceList,
      sourceForm.node,
    ),
  );
  return { node, update: () => loadSetup(null) };
}

export const setupView = { title: "Set-up", mount: mountSetup };
