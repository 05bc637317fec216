import { createElement } from "../dom.js";
import { applyLabelColor, getLabelNames, isVeto, MISSING_LABEL } from "../labels.js";
import { getExcerptEnd, hasOverlap, quoteExcerpt, quotePhrase, sliceTokens } from "../spans.js";
import { summary } from "../state.js";
import { createActionButton } from "./actions.js";
import { showToast } from "./api.js";
import { createPhraseLinks } from "./phrases.js";

/** @typedef {LabelledSpan & {status?: string}} EditorSpan Only a prediction has a status. */

/** @type {(a: LabelledSpan, b: LabelledSpan) => boolean} */
const hasConflict = (a, b) => hasOverlap(a, b) && (!summary.multilabel || a.label === b.label);
const toTokenRange = (token) => ({ start: token, end: token + 1 });

/**
 * List the predictions on unannotated tokens that the gold doesn't contradict. Undecided ones are
 * included, since accepting the excerpt would otherwise record them as non-entities.
 * @type {(doc: DocumentView, goldSpans: LabelledSpan[], isMissing: (range: TokenRange) => boolean) => EditorSpan[]}
 */
function listProposals(doc, goldSpans, isMissing) {
  const entities = goldSpans.filter(({ label }) => !isVeto(label));
  /** @type {EditorSpan[]} */
  const proposals = [];
  for (const status of ["accepted", "undecided"]) {
    for (const span of doc.candidates.filter((candidate) => candidate.status === status)) {
      const isIncorrect = goldSpans.some(
        ({ start, end, label }) =>
          start === span.start && end === span.end && label === `!${span.label}`,
      );
      const isBlocked = [...entities, ...proposals].some((other) => hasConflict(other, span));
      if (isMissing(span) && !isIncorrect && !isBlocked) proposals.push(span);
    }
  }
  return proposals;
}

/**
 * @param {DocumentView} doc
 * @param {HTMLElement[]} words
 * @param {EditorSpan[]} spans Sorted by start.
 * @param {(span: EditorSpan) => unknown} onDelete
 */
function renderCanvas(doc, words, spans, onDelete) {
  const sliceWords = (start, end) => sliceTokens(doc, words, { start, end });
  const children = [];
  let offset = doc.start;
  for (const span of spans) {
    const { label, status } = span;
    const modifier = status ? ".proposed" : "";
    const quote = quotePhrase(doc, span);
    const overlapsPrevious = Math.max(span.start, doc.start) < offset;
    const handle = createElement(
      `span.handle${modifier}`,
      label,
      status === "undecided" && "?",
      overlapsPrevious && ` ${quote}`,
      createActionButton("×", () => onDelete(span), { "aria-label": `Delete ${label} ${quote}` }),
    );
    applyLabelColor(handle, label);
    if (overlapsPrevious) {
      children.push(handle);
      continue;
    }
    const entity = createElement(
      `span.entity${modifier}`,
      sliceWords(span.start, span.end),
      handle,
    );
    children.push(sliceWords(offset, span.start), applyLabelColor(entity, label));
    offset = span.end;
  }
  return createElement(
    "div.canvas",
    { dir: "auto" },
    doc.start > 0 && "… ",
    children,
    sliceWords(offset, Infinity),
    getExcerptEnd(doc) < doc.length && " …",
  );
}

/** @type {GoldEditorType["create"]} */
function createSpanEditor(doc, { saveGold, cursor, runStep }) {
  const excerpt = { start: doc.start, end: getExcerptEnd(doc) };
  const gold = doc.gold ?? [{ start: 0, end: doc.length, label: MISSING_LABEL }];
  const goldSpans = gold.filter(({ label }) => label !== MISSING_LABEL);
  const isMissing = (range) =>
    gold.some((span) => span.label === MISSING_LABEL && hasOverlap(span, range));
  const proposals = listProposals(doc, goldSpans, isMissing);
  const visibleSpans = [...goldSpans.filter(({ label }) => !isVeto(label)), ...proposals]
    .filter((span) => hasOverlap(span, excerpt))
    .sort((a, b) => a.start - b.start || b.end - a.end);
  const words = doc.words.map((word, index) => {
    const token = doc.start + index;
    return createElement(
      "span.word",
      {
        "data-token": token,
        onpointerdown: ({ shiftKey }) => runStep((editor) => editor.pressToken?.(token, shiftKey)),
        onpointerenter: ({ buttons }) =>
          buttons === 1 && runStep((editor) => editor.dragToToken?.(token)),
      },
      word,
    );
  });

  /**
   * @param {string} description
   * @param {LabelledSpan[]} spans All of the document's gold spans.
   * @param {boolean} isAccepted Whether the excerpt has no other spans.
   */
  function saveSpans(description, spans, isAccepted = false) {
    const newGold = {
      spans: spans.map(({ start, end, label }) => ({ start, end, label })),
      annotated_range: isAccepted ? excerpt : { start: 0, end: 0 },
    };
    return saveGold({ endpoint: "save_spans", gold: newGold, description, isAccepted });
  }

  function getSelectedRange() {
    if (!cursor.range) return null;
    const { anchor, focus } = cursor.range;
    return { start: Math.min(anchor, focus), end: Math.max(anchor, focus) + 1 };
  }

  function renderSelection() {
    const range = getSelectedRange();
    words.forEach((word, index) =>
      word.classList.toggle(
        "selected",
        range !== null && hasOverlap(range, toTokenRange(doc.start + index)),
      ),
    );
    if (cursor.range) words[cursor.range.focus - doc.start].scrollIntoView({ block: "nearest" });
  }

  function selectTokens(anchor, focus = anchor) {
    const clampToken = (token) => Math.max(excerpt.start, Math.min(token, excerpt.end - 1));
    cursor.range = { anchor: clampToken(anchor), focus: clampToken(focus) };
    renderSelection();
  }

  const selectSpan = (span) => span && selectTokens(span.start, span.end - 1);

  /**
   * A span that is deleted on or next to unannotated tokens is recorded as incorrect.
   * @param {LabelledSpan[]} spans
   */
  function deleteSpans(spans) {
    const incorrect = spans
      .filter(
        ({ start, end, label }) =>
          isMissing({ start: start - 1, end: end + 1 }) && getLabelNames().includes(label),
      )
      .map((span) => ({ ...span, label: `!${span.label}` }));
    const names = spans.map((span) => `${span.label} ${quotePhrase(doc, span)}`);
    const remaining = goldSpans.filter((span) => !spans.includes(span));
    return (
      spans.length > 0 && saveSpans(`Delete ${names.join(", ")}`, [...remaining, ...incorrect])
    );
  }

  /** @param {LabelledSpan} span It may be from before an earlier edit. */
  function deleteSpan({ start, end, label }) {
    return deleteSpans(
      visibleSpans.filter((x) => x.start === start && x.end === end && x.label === label),
    );
  }

  function chooseLabel(label) {
    const range = getSelectedRange();
    if (!range) return showToast("First select some words: click or drag, or use the arrow keys.");
    const isWhitespace = (token) => !doc.words[token - doc.start].trim();
    while (range.start < range.end && isWhitespace(range.start)) range.start++;
    while (range.start < range.end && isWhitespace(range.end - 1)) range.end--;
    const span = { ...range, label };
    const others = goldSpans.filter((other) => isVeto(other.label) || !hasConflict(other, span));
    const description = `Label ${quotePhrase(doc, span)} as ${label}`;
    return range.start < range.end && saveSpans(description, [...others, span]);
  }

  function handleKey(key, shiftKey) {
    const range = getSelectedRange();
    const step = { ArrowLeft: -1, ArrowRight: 1 }[key];
    if (key === "ArrowDown") {
      return selectSpan(
        visibleSpans.find(({ start }) => !range || start > range.start) ?? visibleSpans[0],
      );
    }
    if (key === "ArrowUp") {
      return selectSpan(
        visibleSpans.findLast(({ start }) => !range || start < range.start) ?? visibleSpans.at(-1),
      );
    }
    if (!range || !cursor.range) return step && selectTokens(excerpt.start);
    if (step && shiftKey) return selectTokens(cursor.range.anchor, cursor.range.focus + step);
    if (step) return selectTokens(step > 0 ? range.end : range.start - 1);
    if (key === "Escape") {
      delete cursor.range;
      return renderSelection();
    }
    const selectedSpans = visibleSpans.filter((span) => hasOverlap(span, range));
    if (key === "Delete" || key === "Backspace") return deleteSpans(selectedSpans);
    const links = createPhraseLinks(doc, range, selectedSpans[0]?.label);
    return (key === "l" ? links.add : links.veto)?.click();
  }

  function pressToken(token, shiftKey) {
    cursor.dragStart = token;
    const tokenRange = toTokenRange(token);
    if (shiftKey && cursor.range) selectTokens(cursor.range.anchor, token);
    else selectSpan(visibleSpans.findLast((span) => hasOverlap(span, tokenRange)) ?? tokenRange);
  }

  const node = renderCanvas(doc, words, visibleSpans, (span) =>
    runStep((editor) => editor.deleteSpan?.(span)),
  );
  renderSelection();
  return {
    node,
    chooseLabel,
    handleKey,
    deleteSpan,
    pressToken,
    dragToToken: (token) => cursor.dragStart != null && selectTokens(cursor.dragStart, token),
    accept: () => saveSpans(`Accept ${quoteExcerpt(doc)}`, [...goldSpans, ...proposals], true),
    isComplete: !isMissing(excerpt),
    hasNextExcerpt: excerpt.end < doc.length,
  };
}

/** @type {GoldEditorType} */
export const spanEditorType = {
  create: createSpanEditor,
  keyPattern: /^(Arrow|Escape|Delete|Backspace|[lv]$)/,
  shortcuts: {
    "← →": "move",
    "Shift ← →": "select",
    "↑ ↓": "next span",
    "1–9": "label",
    Del: "delete",
    L: "to a list",
    V: "veto",
  },
};
