import { createElement, createLoader, createNote, setChildren } from "../dom.js";
import { formatNumber } from "../format.js";
import { createLabelTag } from "../labels.js";
import { createLink, createPager, getRoute, parsePositiveInteger, renderRoute } from "../router.js";
import { summary } from "../state.js";
import { createActionButton } from "./actions.js";
import { callApi } from "./api.js";
import { project } from "./project.js";
import { RULE_TYPES, saveRule } from "./rule_files.js";
import { createRouteInput, createRuleForm, syncInput, toFormParams } from "./rule_form.js";

const RULES_PER_PAGE = 12;

/** @param {string | undefined} label */
function renderMissingListNotice(label) {
  const cause = label ? `No word list takes ${label}. ` : "This project has no rule file yet. ";
  const hint = label && " A list with a label for each rule also takes vetoes.";
  const link = createLink("Add a source under Set-up", "setup");
  return createElement("p.notice", createElement("span", cause, link, ".", hint));
}

/** @param {RuleFileView | undefined} selectedFile */
function renderFileList(selectedFile) {
  const links = project.files.map((file) => {
    const content = [
      createElement("b", file.source),
      createElement(
        "small",
        `${RULE_TYPES[file.rule_type].name} · ${formatNumber(file.rule_count)}`,
      ),
      file.label && createLabelTag(file.label),
    ];
    const attributes = {
      "aria-current": file === selectedFile && "true",
      "data-key": file.name,
      title: file.path,
    };
    return createLink(content, "rules", { file: file.name }, attributes);
  });
  const otherSources = summary.sources
    .map((row) => row.source)
    .filter((name) => !project.files.some((file) => file.source === name));
  const hint = `Change ${otherSources.join(", ")} in your editor. The page follows every saved file.`;
  return [links, otherSources.length > 0 && createNote(hint)];
}

/** The rules whose deletion is not acknowledged yet. */
const pendingDeletions = new Set();

/** @type {(rule: Rule, file: RuleFileView) => Promise<void>} */
async function deleteRule(rule, file) {
  const key = JSON.stringify([file.name, rule]);
  if (pendingDeletions.has(key)) return;
  pendingDeletions.add(key);
  await saveRule(file, rule, null);
  await renderRoute().finally(() => pendingDeletions.delete(key));
}

/**
 * The buttons' keys depend on the row index, so that the focus stays in the list.
 * @type {(rule: Rule, index: number, file: RuleFileView) => HTMLElement}
 */
function renderRuleRow(rule, index, file) {
  const { params } = getRoute();
  const { pattern, label, outer, id, examples = [], counter_examples: counterExamples = [] } = rule;
  const old = JSON.stringify(rule);
  return createElement(
    old === params.old ? "tr.editing" : "tr",
    createElement(
      "td.text.wrap",
      outer && createElement("code", outer),
      createElement(["words", "examples"].includes(file.rule_type) ? "span" : "code", pattern),
      examples.map((text) => createElement("small.rule-example", `Example: ${text}`)),
      counterExamples.map((text) =>
        createElement("small.rule-example", `Counter-example: ${text}`),
      ),
    ),
    createElement("td", label ? createLabelTag(label) : createElement("small", `id ${id}`)),
    file.is_editable &&
      createElement(
        "td.row-actions",
        createLink(
          "Edit",
          "rules",
          { ...params, ...toFormParams(rule), file: file.name, old },
          { "data-key": `edit${index}` },
        ),
        createActionButton("Delete", () => deleteRule(rule, file), {
          "data-key": `delete${index}`,
        }),
      ),
  );
}

/** @type {(result: RulePage, file: RuleFileView) => unknown} */
function renderRulePage({ rules, total, page }, file) {
  return [
    createElement(
      "table.rules",
      createElement(
        "tbody",
        rules.map((rule, index) => renderRuleRow(rule, index, file)),
      ),
    ),
    !total &&
      createNote(getRoute().params.filter ? "No rule here has those words." : "No rules yet."),
    createPager(page, Math.ceil(total / RULES_PER_PAGE)),
  ];
}

function mountRules() {
  /** @type {RuleFileView} */
  let file;
  const form = createRuleForm(() => file);
  const filterInput = createRouteInput("input", "filter", () => file);
  filterInput.placeholder = filterInput.ariaLabel = "Filter the rules";
  const fileList = createElement("div.files");
  const notice = createElement("div");
  const listTitle = createElement("h3");
  const list = createElement("div");
  const listPanel = createElement(
    "section.panel",
    createElement("div.row", listTitle, createElement("span.end", filterInput)),
    list,
  );
  const loadRules = createLoader(
    (/** @type {object} */ query) =>
      callApi("list_rules", query).then(
        (result) => renderRulePage(result, file),
        (error) => createElement("p.error", error.message),
      ),
    (children) => setChildren(list, children),
  );

  /** @param {RouteParams} params */
  async function update(params) {
    const selectedFile =
      project.files.find(({ name }) => name === params.file) ??
      (params.pattern ? undefined : project.files[0]);
    setChildren(fileList, renderFileList(selectedFile));
    setChildren(notice, !selectedFile && renderMissingListNotice(params.label));
    form.node.hidden = !selectedFile?.is_editable;
    listPanel.hidden = !selectedFile;
    if (!selectedFile) return;
    file = selectedFile;
    form.update(params);
    syncInput(filterInput, params);
    listTitle.textContent = file.path + (file.is_editable ? "" : " (edit this file in an editor)");
    const page = parsePositiveInteger(params.page);
    await loadRules({ file: file.name, search: filterInput.value, page, size: RULES_PER_PAGE });
  }

  const columns = createElement(
    "div.beside",
    fileList,
    createElement("div", notice, form.node, listPanel),
  );
  return { node: createElement("div", createElement("h2", "Rules"), columns), update };
}

export const rulesView = { title: "Rules", mount: mountRules };
