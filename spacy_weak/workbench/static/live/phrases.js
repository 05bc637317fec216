// Turns a selected or suggested phrase into an entry of a word list.

import { createButton, createElement, createNote, findElement } from "../dom.js";
import { formatNumber } from "../format.js";
import { getLabelNames } from "../labels.js";
import { createLink, renderRoute } from "../router.js";
import { getPhrase, hasOverlap } from "../spans.js";
import { summary } from "../state.js";
import { documentsByArticle } from "../views/documents.js";
import { createActionButton } from "./actions.js";
import { callApi } from "./api.js";
import { project } from "./project.js";
import { findWordList, getWordLists, saveRule } from "./rule_files.js";

const REJECTED_COUNT_STEP = 50; // rounding up lets the server reuse its cached suggestions
/** The phrases that this tab has accepted. They are hidden, whatever the server suggests. */
const acceptedPhrases = new Set();
/** The label that each phrase was first offered with. A refit must not change it unnoticed. */
const offeredLabels = new Map();

const toRuleParams = (pattern, label) => ({ file: findWordList(label)?.name, pattern, label });

/** @type {(doc: DocumentView, range: TokenRange, label?: string) => Record<string, HTMLElement | undefined>} */
export function createPhraseLinks(doc, range, label) {
  const phrase = getPhrase(doc, range);
  const etfFile = project.files.find((file) => file.rule_type === "etf");
  const [firstLabel] = getLabelNames();
  const listLabel = label ?? getWordLists()[0]?.label ?? firstLabel;
  const vetoLabel = summary.task.predicts_bounds && !label ? "O" : `!${label ?? firstLabel}`;
  const createAction = (text, view, params) => createLink(text, view, params, { class: "action" });
  return {
    add: createAction("Add to a list", "rules", toRuleParams(phrase, listLabel)),
    veto: createAction("Veto", "rules", toRuleParams(phrase, vetoLabel)),
    search: createAction("Search", "documents", { search: phrase }),
    etf:
      etfFile &&
      createAction("ETF", "rules", { file: etfFile.name, at: `${doc.key}:${range.start}` }),
  };
}

/** @type {(doc: DocumentView, span: LabelledSpan) => unknown} */
export function renderPhraseActions(doc, span) {
  if (!summary.task.predicts_bounds) return null;
  return createElement("div.row", Object.values(createPhraseLinks(doc, span, span.label)));
}

/** @type {(range: Range, word: Element) => boolean} */
function isWordSelected(range, word) {
  const intersection = new Range();
  intersection.selectNodeContents(word);
  if (range.compareBoundaryPoints(Range.START_TO_START, intersection) > 0) {
    intersection.setStart(range.startContainer, range.startOffset);
  }
  if (range.compareBoundaryPoints(Range.END_TO_END, intersection) < 0) {
    intersection.setEnd(range.endContainer, range.endOffset);
  }
  return range.intersectsNode(word) && intersection.toString().trim() !== "";
}

/** Show the phrase links above the words that are selected in a document. */
export function updateSelectionToolbar() {
  findElement("#selection")?.remove();
  const selection = getSelection();
  if (!selection || selection.isCollapsed) return;
  const article = selection.anchorNode?.parentElement?.closest("article");
  const doc = article && documentsByArticle.get(article);
  if (!article || !doc) return;
  const domRange = selection.getRangeAt(0);
  const tokens = [...article.querySelectorAll("[data-token]")]
    .filter((word) => isWordSelected(domRange, word))
    .map((word) => Number(word.getAttribute("data-token")));
  if (!tokens.length) return;
  const range = { start: tokens[0], end: tokens[tokens.length - 1] + 1 };
  const prediction = doc.candidates.find(
    (span) => span.status === "accepted" && hasOverlap(span, range),
  );
  const links = Object.values(createPhraseLinks(doc, range, prediction?.label));
  const toolbar = createElement(
    "div",
    { id: "selection", onmousedown: (event) => event.preventDefault() },
    links,
  );
  article.append(toolbar);
  const [inner, outer] = [domRange.getBoundingClientRect(), article.getBoundingClientRect()];
  const left = Math.min(inner.left - outer.left, outer.width - toolbar.offsetWidth);
  toolbar.style.top = `${inner.top - outer.top - toolbar.offsetHeight - 6}px`;
  toolbar.style.left = `${Math.max(left, 0)}px`;
}

// Rejected suggestions are neither rules nor gold, so the browser stores them.
const getStorageKey = () => `rejected:${project.directory}`;

/** @returns {string[]} */
const getRejectedPhrases = () => JSON.parse(localStorage.getItem(getStorageKey()) ?? "[]");

/** @param {string[]} phrases */
function setRejectedPhrases(phrases) {
  localStorage.setItem(getStorageKey(), JSON.stringify(phrases));
  renderRoute();
}

/** A suggestion is a guess, so it goes to no list whose weight overrules the other sources. */
function findSuggestionList(label) {
  const lists = getWordLists().filter(({ weight }) => weight > 0 && weight <= 1);
  return findWordList(label, lists);
}

/** @type {(suggestion: Suggestion, file: RuleFileView) => Promise<void>} */
async function acceptSuggestion({ text, label }, file) {
  if (acceptedPhrases.has(text)) return;
  acceptedPhrases.add(text);
  const restorePhrase = () => acceptedPhrases.delete(text);
  if (!(await saveRule(file, null, { pattern: text, label }, restorePhrase))) restorePhrase();
  await renderRoute();
}

/** Replace each `count` by the number of matches that accepting the phrase would give.
 * @param {Suggestion[]} suggestions */
async function countMatches(suggestions) {
  for (const [file, rows] of Map.groupBy(suggestions, ({ label }) => findSuggestionList(label))) {
    if (!file) continue;
    const phrases = rows.map(({ text }) => text);
    const counts = await callApi("count_matches", { file: file.name, phrases });
    rows.forEach((row, index) => (row.count = counts[index]));
  }
}

export async function suggestPhrases() {
  const rejected = getRejectedPhrases();
  const extraCount = REJECTED_COUNT_STEP * Math.ceil(rejected.length / REJECTED_COUNT_STEP);
  const suggestions = await callApi("suggest_phrases", { extra_count: extraCount });
  for (const suggestion of suggestions) {
    const offeredLabel = offeredLabels.get(suggestion.text);
    if (getLabelNames().includes(offeredLabel)) suggestion.label = offeredLabel;
    else offeredLabels.set(suggestion.text, suggestion.label);
  }
  // A refit must not move another phrase under the pointer.
  const offeredPhrases = [...offeredLabels.keys()];
  suggestions.sort((a, b) => offeredPhrases.indexOf(a.text) - offeredPhrases.indexOf(b.text));
  await countMatches(suggestions);
  return suggestions.filter(({ text }) => !rejected.includes(text) && !acceptedPhrases.has(text));
}

/**
 * The buttons' keys depend on the row index, so that the focus passes to the next suggestion.
 * @type {(suggestion: Suggestion, index: number) => HTMLElement}
 */
export function renderSuggestionActions(suggestion, index) {
  const { text, label } = suggestion;
  const file = findSuggestionList(label);
  const params = { ...toRuleParams(text, label), ...(file && { file: file.name }) };
  return createElement(
    "span.row-actions",
    createElement("small", file ? `to ${file.source}` : `no list for ${label}`),
    createLink("Preview", "rules", params),
    !file && createLink("Add a list", "setup"),
    file &&
      createActionButton("Accept", () => acceptSuggestion(suggestion, file), {
        "data-key": `accept${index}`,
        title: file.path,
      }),
    createActionButton(
      "Reject",
      () => setRejectedPhrases([...new Set([...getRejectedPhrases(), text])]),
      {
        "data-key": `reject${index}`,
      },
    ),
  );
}

export function renderRejectedNote() {
  const count = getRejectedPhrases().length;
  const resetButton = createButton("Offer them again", () => setRejectedPhrases([]));
  return count > 0 && createNote(`${formatNumber(count)} rejected. `, resetButton);
}
