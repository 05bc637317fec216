// The form's values are in the route, so that an unsaved rule survives a reload.

import {
  createButton,
  createElement,
  createLoader,
  createNote,
  setChildren,
  setOptions,
  toOptions,
} from "../dom.js";
import { getLabelNames, isVeto } from "../labels.js";
import { getRoute, openRoute, renderRoute, updateRoute } from "../router.js";
import { summary } from "../state.js";
import { ApiError, callApi } from "./api.js";
import { renderPreview } from "./preview.js";
import { project } from "./project.js";
import { findWordList, getWordLists, RULE_TYPES, saveRule } from "./rule_files.js";

/** @typedef {{file: string, old: Rule | null, new: Rule | null}} RuleEdit */

const PREVIEW_DEBOUNCE_MS = 120;
const PREVIEW_HINT =
  "Type a rule to see its matches, the labels that it changes and its score, before you save it.";

/**
 * Create a control that writes its value to the route parameter `name`.
 * @template {string} Tag
 * @param {Tag} tagName
 * @param {string} name
 * @param {() => RuleFileView} getFile
 */
export function createRouteInput(tagName, name, getFile) {
  return createElement(tagName, {
    name,
    autocomplete: "off",
    spellcheck: "false",
    "aria-describedby": "error",
    oninput: (event) => updateRoute({ [name]: event.target.value, file: getFile().name }, true),
  });
}

/** @type {(input: HTMLInputElement | HTMLTextAreaElement, params: RouteParams) => void} */
export function syncInput(input, params) {
  const value = params[input.name] ?? "";
  if (input.value !== value) input.value = value;
}

const createField = (title, control) =>
  createElement("label.field", createElement("span", title), control);

/** @type {(file: RuleFileView, targetFiles: RuleFileView[], params: RouteParams) => string[][]} */
function listLabelOptions(file, targetFiles, params) {
  const names = [...getLabelNames(), ...summary.groups];
  const options = [
    ...toOptions(names),
    ["O", "Veto: no label"],
    ...names.map((name) => [`!${name}`, `Veto: not ${name}`]),
  ];
  for (const label of [params.label, file.label]) {
    if (label && !options.some(([name]) => name === label)) {
      options.push([label, `${label} (not in the label set)`]);
    }
  }
  return options.filter(([name]) => targetFiles.some(({ label }) => !label || label === name));
}

/** Return the route parameters that show `rule` in the form. @type {(rule: Rule) => RouteUpdate} */
export function toFormParams({ pattern, label, outer, on, scope, ...rule }) {
  return {
    ...{ pattern, label, outer, on, scope },
    case: rule.case_sensitive && "sensitive",
    examples: rule.examples?.join("\n"),
    counter_examples: rule.counter_examples?.join("\n"),
  };
}

/** @param {() => RuleFileView} getFile */
function createEtfFields(getFile) {
  const outer = createRouteInput("textarea", "outer", getFile);
  const examples = createRouteInput("textarea", "examples", getFile);
  const counterExamples = createRouteInput("textarea", "counter_examples", getFile);
  const runsOn = createRouteInput("select", "on", getFile);
  const scope = createRouteInput("select", "scope", getFile);
  const letterCase = createRouteInput("select", "case", getFile);
  examples.placeholder = "[Ada Quill](PERSON) said so.";
  examples.rows = counterExamples.rows = 1;
  const outerField = createField("Outer regex, if any", outer);
  const otherFields = [
    createField("Examples, one on each line", examples),
    createField("Counter-examples, one on each line", counterExamples),
    createField("Runs on", runsOn),
    createField("Scope", scope),
    createField("Case", letterCase),
  ];

  /** An unedited list is returned as it is, since a text in a file may have line breaks.
   * @type {(input: HTMLTextAreaElement, oldTexts?: string[]) => string[]} */
  const readTexts = ({ value }, oldTexts = []) =>
    value === oldTexts.join("\n") ? oldTexts : value.split("\n").filter((line) => line.trim());

  /** Show the route's values, and return them. @type {(params: RouteParams, old: Rule | null) => object} */
  function update(params, old) {
    for (const input of [outer, examples, counterExamples]) syncInput(input, params);
    setOptions(
      runsOn,
      Object.entries({ etf: "ETF text", plain: "plain text" }),
      params.on?.toLowerCase(),
    );
    setOptions(scope, toOptions(["sentence", "document"]), params.scope?.toLowerCase());
    setOptions(letterCase, toOptions(["ignored", "sensitive"]), params.case);
    for (const field of [outerField, ...otherFields]) field.hidden = getFile().rule_type !== "etf";
    return {
      id: old?.id ?? null,
      outer: outer.value,
      on: runsOn.value,
      scope: scope.value,
      case_sensitive: letterCase.value === "sensitive",
      examples: readTexts(examples, old?.examples),
      counter_examples: readTexts(counterExamples, old?.counter_examples),
    };
  }
  return { outer, outerField, otherFields, update };
}

/** @param {() => RuleFileView} getFile */
function createEtfSample(getFile) {
  const input = createRouteInput("input", "sentence", getFile);
  const output = createElement("pre", { id: "etf" });
  const node = createElement("div.sample", createField("A sentence to see as ETF", input), output);
  const loadEtf = createLoader(
    (/** @type {object} */ query) =>
      callApi("get_etf", query).catch((error) => ({ text: "", etf: error.message })),
    ({ text, etf }) => {
      output.textContent = etf;
      input.placeholder = text;
    },
  );
  let requestKey = "";

  /** @param {RouteParams} params */
  function update(params) {
    syncInput(input, params);
    node.hidden = getFile().rule_type !== "etf";
    const [key, token = 0] = (params.at ?? "").split(":");
    const query = { file: getFile().name, text: input.value, key, token: Number(token) };
    const newKey = JSON.stringify([project.version, query]);
    if (node.hidden || newKey === requestKey) return;
    requestKey = newKey;
    loadEtf(query);
  }
  return { node, update };
}

/** @type {(getFile: () => RuleFileView, showError: (message: string) => void) => {
 *   node: HTMLElement, update(edit: RuleEdit): void }} */
function createPreviewPane(getFile, showError) {
  const node = createElement("div", { id: "preview" });
  let requestKey = "";
  let debounceTimer = 0;

  async function loadPreview(edit, key) {
    try {
      let isDone = false;
      while (!isDone && requestKey === key && node.isConnected) {
        const result = await callApi("preview_rule", edit);
        if (requestKey !== key) return;
        isDone = result.is_done;
        setChildren(node, renderPreview(result, getFile()));
        node.ariaBusy = String(!isDone);
      }
    } catch (error) {
      if (!(error instanceof ApiError)) throw error;
      if (requestKey !== key) return;
      showError(error.message);
      const retryButton = createButton("Preview again", () => {
        requestKey = "";
        update(edit);
      });
      setChildren(node, retryButton);
      node.ariaBusy = "false";
    }
  }

  /** @param {RuleEdit} edit */
  function update(edit) {
    const key = JSON.stringify([project.version, edit]);
    if (key === requestKey) return;
    requestKey = key;
    clearTimeout(debounceTimer);
    showError("");
    node.ariaBusy = String(Boolean(edit.new));
    if (edit.new) debounceTimer = setTimeout(loadPreview, PREVIEW_DEBOUNCE_MS, edit, key);
    else setChildren(node, createNote(PREVIEW_HINT));
  }
  return { node, update };
}

/** @param {() => RuleFileView} getFile */
function createRuleFields(getFile) {
  const pattern = createRouteInput("textarea", "pattern", getFile);
  const etfFields = createEtfFields(getFile);
  const label = createElement("select", { name: "label", onchange: handleLabelChange });
  const target = createElement("select", {
    name: "file",
    onchange: (event) => updateRoute({ file: event.target.value }, true),
  });
  const fields = {
    pattern: createField("", pattern),
    label: createField("Label", label),
    target: createField("List", target),
  };

  /** Switch to a suitable word list if this one has a fixed label, or the label is a veto. */
  function handleLabelChange() {
    const file = getFile();
    const isNewPhrase = file.rule_type === "words" && !getRoute().params.old;
    const wordList =
      isNewPhrase && (file.label || isVeto(label.value)) && findWordList(label.value);
    updateRoute({ label: label.value, file: (wordList || file).name }, true);
  }

  /** Show the route's values, and return the edit. @type {(params: RouteParams) => RuleEdit} */
  function update(params) {
    const file = getFile();
    const isEtf = file.rule_type === "etf";
    const targetFiles = file.rule_type === "words" && !params.old ? getWordLists() : [file];
    syncInput(pattern, params);
    setOptions(
      label,
      listLabelOptions(file, targetFiles, params),
      file.label ?? params.label ?? file.labels.find((name) => getLabelNames().includes(name)),
    );
    setOptions(
      target,
      targetFiles.map(({ name, source }) => [name, source]),
      file.name,
    );
    fields.pattern.children[0].textContent = RULE_TYPES[file.rule_type].field;
    pattern.placeholder = RULE_TYPES[file.rule_type].example;
    fields.label.hidden = isEtf;
    fields.target.hidden = targetFiles.length < 2;
    const old = params.old ? JSON.parse(params.old) : null;
    const etfValues = etfFields.update(params, old);
    const rule = { pattern: pattern.value, ...(isEtf ? etfValues : { label: label.value }) };
    return { file: file.name, old, new: pattern.value.trim() ? rule : null };
  }
  const nodes = [etfFields.outerField, Object.values(fields), etfFields.otherFields];
  return { nodes, pattern, outer: etfFields.outer, update };
}

/** @param {() => RuleFileView} getFile */
export function createRuleForm(getFile) {
  const heading = createElement("h3");
  const sample = createEtfSample(getFile);
  const fields = createRuleFields(getFile);
  const preview = createPreviewPane(getFile, showError);
  const errorNode = createElement("p.error", { id: "error", role: "alert" });
  const saveButton = createElement("button.primary", { type: "submit" }, "Save");
  const cancelButton = createButton("Cancel", clearForm);
  const controls = createElement("div.fields", fields.nodes, saveButton, cancelButton);
  const node = createElement(
    "form.panel",
    { onsubmit: submitRule },
    heading,
    sample.node,
    controls,
    errorNode,
    preview.node,
  );
  for (const textarea of [fields.pattern, fields.outer]) {
    textarea.rows = 1;
    textarea.onkeydown = (event) => {
      if (event.key === "Enter" && !event.shiftKey && !event.isComposing) submitRule(event);
    };
  }
  /** @type {RuleEdit} */
  let edit = { file: "", old: null, new: null };

  function showError(message) {
    errorNode.textContent = message;
    fields.pattern.ariaInvalid = String(Boolean(message));
  }

  /** Empty the form, and keep its label for the next rule. */
  function clearForm() {
    const { sentence, at, filter } = getRoute().params;
    const label = !getFile().label && (edit.new ?? edit.old)?.label;
    return openRoute("rules", { file: getFile().name, label, sentence, at, filter }, true);
  }

  /** The form is emptied at once, so that the next rule can be typed during the save. */
  async function submitRule(event) {
    event.preventDefault();
    if (!edit.new) return;
    const { params } = getRoute();
    const file = getFile();
    const saving = saveRule(file, edit.old, edit.new);
    clearForm();
    fields.pattern.focus();
    const isSaved = await saving;
    if (!node.isConnected) return;
    if (isSaved || fields.pattern.value) await renderRoute();
    else await openRoute("rules", { ...params, file: file.name }, true);
  }

  /** @param {RouteParams} params */
  function update(params) {
    const { source, rule_type: ruleType } = getFile();
    const previousRule = JSON.stringify(edit.old);
    edit = fields.update(params);
    heading.textContent = edit.old ? `Change a rule of ${source}` : `Add a rule to ${source}`;
    node.dataset.ruleType = ruleType;
    cancelButton.hidden = !edit.old;
    saveButton.disabled = !edit.new; // not after a failed preview: the save is validated too
    sample.update(params);
    preview.update(edit);
    if (document.activeElement === document.body || JSON.stringify(edit.old) !== previousRule) {
      fields.pattern.focus();
    }
  }
  return { node, update };
}
