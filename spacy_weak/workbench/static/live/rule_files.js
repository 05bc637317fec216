import { isVeto } from "../labels.js";
import { getRoute, openRoute, renderRoute } from "../router.js";
import { runAction } from "./actions.js";
import { callApi } from "./api.js";
import { project } from "./project.js";

const MAX_QUOTED_LENGTH = 80;

export const RULE_TYPES = {
  words: { name: "word list", field: "Phrase", example: "New York" },
  regex: { name: "regexes", field: "Regex", example: String.raw`\b\d+ (?:km|miles)\b` },
  tokens: {
    name: "token patterns",
    field: "Token pattern",
    example: '[{"LOWER": "lake"}, {"IS_TITLE": true}]',
  },
  etf: { name: "ETF patterns", field: "Main regex", example: "<PERSON>(?P<PERSON>.*?)</PERSON>" },
  examples: { name: "examples", field: "Example", example: "lung cancer" },
};

export const getWordLists = () =>
  project.files.filter((file) => file.rule_type === "words" && file.is_editable);

/**
 * Find the word list for `label`: its own, else one that contains it, else any that accepts it.
 * @type {(label: string, lists?: RuleFileView[]) => RuleFileView | undefined}
 */
export function findWordList(label, lists = getWordLists()) {
  const unrestricted = lists.filter((file) => !file.label);
  const isSimilar = (other) => other === label || (isVeto(other) && isVeto(label));
  return (
    lists.find((file) => file.label === label) ??
    unrestricted.find((file) => file.labels.some(isSimilar)) ??
    unrestricted.find((file) => !file.labels.every(isVeto)) ??
    unrestricted[0]
  );
}

/** @type {(file: RuleFileView, oldRule: Rule | null, newRule: Rule | null, isDone?: boolean) => string} */
function describeEdit({ source }, oldRule, newRule, isDone = false) {
  const { pattern = "", label } = newRule ?? oldRule ?? {};
  const quoted = `“${pattern.length > MAX_QUOTED_LENGTH ? `${pattern.slice(0, MAX_QUOTED_LENGTH)}…` : pattern}”`;
  const suffix = label ? ` as ${label}` : "";
  if (!newRule) return `${isDone ? "Deleted" : "Delete"} ${quoted} from ${source}`;
  if (!oldRule) return `${isDone ? "Added" : "Add"} ${quoted} to ${source}${suffix}`;
  return `${isDone ? "Saved" : "Save"} ${quoted} in ${source}${suffix}`;
}

/**
 * Replace `oldRule` by `newRule`. Resolve to true once that is saved.
 * @type {(file: RuleFileView, oldRule: Rule | null, newRule: Rule | null, onUndo?: () => void) => Promise<boolean>}
 */
export function saveRule(file, oldRule, newRule, onUndo) {
  const { view, params } = getRoute();
  /** Show the list that the rule is in, unless it is on screen. */
  function showRule() {
    const route = getRoute();
    if (route.view === view && route.params.file === params.file) return renderRoute();
    return openRoute("rules", { file: file.name });
  }
  return runAction({
    description: describeEdit(file, oldRule, newRule),
    save: () => callApi("save_rule", { file: file.name, old: oldRule, new: newRule }),
    async undo(edit) {
      await callApi("undo_rule", { file: file.name, edit });
      onUndo?.();
      showRule(); // not awaited: a failure to render is no failure to undo
    },
    formatMessage: (edit) => `${describeEdit(file, edit.old, edit.new, true)}.`,
  });
}
