// An excerpt's words, with bars for the predictions, the gold and the votes below each region.

import { createButton, createElement, findElement } from "../dom.js";
import { formatCount } from "../format.js";
import { applyLabelColor } from "../labels.js";
import { updateRoute } from "../router.js";
import {
  compileSearch,
  findMatches,
  getExcerptEnd,
  getFacetValue,
  getSpanKey,
  hasOverlap,
  quotePhrase,
  sliceTokens,
} from "../spans.js";
import { summary } from "../state.js";

/**
 * @typedef {{query: DocumentQuery, hasRowPerSource: boolean}} ExcerptOptions
 * @typedef {LabelledSpan & {
 *   className: string, text: string, candidate?: CandidateView, title?: string, isMatch: boolean,
 * }} Bar
 */

const MAX_STACK_TOKENS = 14; // a wider stack would not fit on a line
const MAX_VISIBLE_TOKENS = 500; // a longer excerpt is collapsed, except around its matches
const CONTEXT_TOKENS = 30;
const REFERENCE_NAMES = { gold: "gold", end_model: "trained" };

/**
 * Create an element for each word, and mark the words that overlap a match of `pattern`.
 * @type {(doc: DocumentView, pattern: RegExp | null) => HTMLElement[]}
 */
function renderWords(doc, pattern) {
  const text = doc.words.join("");
  const isMarked = new Uint8Array(text.length);
  for (const match of pattern ? text.matchAll(pattern) : []) {
    isMarked.fill(1, match.index, match.index + match[0].length);
  }
  let offset = 0;
  return doc.words.map((word, index) => {
    const trimmed = word.trimEnd();
    const isMatch = isMarked.subarray(offset, offset + trimmed.length).includes(1);
    offset += word.length;
    const content = isMatch ? [createElement("mark", trimmed), word.slice(trimmed.length)] : word;
    return createElement("span.word", { "data-token": doc.start + index }, content);
  });
}

/**
 * Return whether `matches` has an item of `type` for `span`, with all of `facets`.
 * @type {(matches: ItemView[], type: ItemType, span: TokenRange, facets: string[]) => boolean}
 */
function includesItem(matches, type, span, facets) {
  return matches.some(
    (item) =>
      item.type === type &&
      (!summary.task.predicts_bounds || (item.start === span.start && item.end === span.end)) &&
      facets.every((facet) => item.facets.includes(facet)),
  );
}

/** @type {(doc: DocumentView, region: RegionView, matches: ItemView[]) => Bar[]} */
function listPredictionBars(doc, region, matches) {
  /** @type {Bar[]} */
  const bars = doc.candidates
    .filter((candidate) => hasOverlap(candidate, region) && candidate.status !== "rejected")
    .map((candidate) => {
      const { start, end, label, status, score } = candidate;
      const text = `${label}${status === "accepted" ? "" : "?"} ${score.toFixed(2)}`;
      const facet = status === "accepted" ? `label:${label}` : status;
      const isMatch = includesItem(matches, "prediction", candidate, [facet]);
      return { start, end, label, text, candidate, isMatch, className: `result.${status}` };
    });
  const label = doc.default_label;
  if (label) {
    const isMatch = includesItem(matches, "prediction", region, [`label:${label}`]);
    const text = `${label} by default`;
    bars.push({ ...region, label, text, isMatch, className: "result.undecided" });
  }
  return bars;
}

/** @type {(region: RegionView, matches: ItemView[]) => Bar[]} */
function listReferenceBars(region, matches) {
  return region.items
    .filter((item) => item.type in REFERENCE_NAMES)
    .map((item) => {
      const [name, label] = [REFERENCE_NAMES[item.type], getFacetValue(item, "truth")];
      const differs = item.facets.includes("mistake");
      const absence = summary.task.predicts_bounds ? "none" : `not ${getFacetValue(item, "label")}`;
      return {
        ...item,
        label,
        text: `${differs ? "≠" : "✓"} ${name}: ${label || absence}`,
        isMatch: matches.includes(item),
        className: `reference.${name}${differs ? ".differs" : ""}`,
      };
    });
}

/** @type {(doc: DocumentView, region: RegionView, matches: ItemView[], hasRowPerSource: boolean) => Bar[]} */
function listVoteBars(doc, region, matches, hasRowPerSource) {
  const candidates = doc.candidates.filter((candidate) => hasOverlap(candidate, region));
  const groups = Map.groupBy(
    doc.votes.filter((vote) => hasOverlap(vote, region)),
    ({ start, end, label, source }) =>
      JSON.stringify([start, end, label, hasRowPerSource && source]),
  );
  return [...groups.values()]
    .sort((a, b) => b.length - a.length)
    .map((votes) => {
      const [vote] = votes;
      const sources = [...new Set(votes.map(({ source }) => source))];
      const overlapping = candidates.filter((candidate) => hasOverlap(candidate, vote));
      return {
        ...vote,
        text: `${vote.label} · ${sources.length > 1 ? `${sources.length} sources` : vote.source}`,
        title: sources.join(", "),
        candidate: overlapping.find(({ label }) => label === vote.label) ?? overlapping[0],
        isMatch: sources.some((source) =>
          includesItem(matches, "vote", vote, [`source:${source}`, `label:${vote.label}`]),
        ),
        className: "vote",
      };
    });
}

/** @type {(doc: DocumentView, bar: Bar) => HTMLElement} */
function renderBar(doc, bar) {
  const { className, label, text, title, candidate } = bar;
  if (!candidate)
    return applyLabelColor(createElement(`span.bar.${className}`, { title }, text), label);
  const candidateKey = getSpanKey(doc, candidate);
  async function showExplanation(event) {
    await updateRoute({ why: candidateKey }, true);
    if (!event.detail) findElement("#explanation")?.focus(); // activated by keyboard
  }
  const attributes = {
    type: "button",
    title,
    onclick: showExplanation,
    // Tab stops at a region's prediction, and at its votes only if it has no prediction.
    tabindex: className.startsWith("vote") && candidate.status !== "rejected" && -1,
    "data-candidate": candidateKey,
    "data-key": className + getSpanKey(doc, bar) + text,
  };
  return applyLabelColor(createElement(`button.bar.${className}`, attributes, text), label);
}

/** @type {(doc: DocumentView, region: RegionView, words: HTMLElement[], bars: Bar[]) => HTMLElement} */
function renderRegion(doc, region, words, bars) {
  const tokenCount = region.end - region.start;
  const isStacked =
    summary.task.predicts_bounds && tokenCount <= Math.min(words.length, MAX_STACK_TOKENS);
  const barNodes = bars.map((bar) => {
    const node = renderBar(doc, bar);
    node.classList.toggle("match", bar.isMatch);
    if (isStacked) {
      node.style.gridColumn = `${bar.start - region.start + 1} / ${bar.end - region.start + 1}`;
    } else if (bar.end - bar.start < tokenCount) {
      node.append(` ${quotePhrase(doc, bar)}`);
    }
    return node;
  });
  if (!isStacked) {
    const text = words.length > MAX_VISIBLE_TOKENS ? collapseExcerpt(words) : words;
    return createElement("div.whole", text, createElement("div.bars", barNodes));
  }
  // Only the outer columns grow under a wide bar, so that the words stay together.
  const widths = words.map((_, index) =>
    index && index < words.length - 1 ? "max-content" : "auto",
  );
  const style = `grid-template-columns:${widths.join(" ")}`;
  return createElement("span.stack", { style }, words, barNodes);
}

/**
 * Return the nodes of a passage without matches, with its middle replaced by a button.
 * @type {(nodes: HTMLElement[], headSize: number, tailSize: number) => HTMLElement[]}
 */
function collapsePassage(nodes, headSize, tailSize) {
  const hiddenNodes = nodes.slice(headSize, Math.max(nodes.length - tailSize, 0));
  if (hiddenNodes.length < CONTEXT_TOKENS) return nodes;
  const passage = createElement("span", { tabindex: -1, hidden: true }, hiddenNodes);
  const text = `Show ${formatCount(passage.querySelectorAll(".word").length, "more token")}`;
  function expandPassage() {
    button.remove();
    passage.hidden = false;
    passage.focus({ preventScroll: true });
  }
  const button = createButton(text, expandPassage, { class: "expand" });
  return nodes.toSpliced(headSize, hiddenNodes.length, button, passage);
}

/**
 * Collapse the passages between the nodes that have a match. Without any, keep the beginning.
 * @param {HTMLElement[]} nodes
 */
function collapseExcerpt(nodes) {
  const indices = nodes.flatMap((node, index) => (findElement("mark, .match", node) ? index : []));
  if (!indices.length) return collapsePassage(nodes, MAX_VISIBLE_TOKENS, 0);
  return [-1, ...indices].map((index, position) => [
    nodes[index],
    collapsePassage(
      nodes.slice(index + 1, indices[position]),
      index < 0 ? 0 : CONTEXT_TOKENS,
      position < indices.length ? CONTEXT_TOKENS : 0,
    ),
  ]);
}

/**
 * Render an excerpt. If the query has facets, only the regions with a match get bars.
 * @type {(doc: DocumentView, options: ExcerptOptions) => HTMLElement}
 */
export function renderExcerpt(doc, { query, hasRowPerSource }) {
  const words = renderWords(doc, compileSearch(query));
  const sliceWords = (start, end) => sliceTokens(doc, words, { start, end });
  const children = [];
  let offset = doc.start;
  for (const region of doc.regions) {
    const matches = findMatches(region, query.facets);
    if (region.start >= region.end || (Object.keys(query.facets).length && !matches.length))
      continue;
    const bars = [
      ...listPredictionBars(doc, region, matches),
      ...listReferenceBars(region, matches),
      ...listVoteBars(doc, region, matches, hasRowPerSource),
    ];
    if (!bars.length) continue;
    // Instances may overlap, and each word is rendered once.
    const [start, end] = [Math.max(region.start, offset), Math.max(region.end, offset)];
    const regionWords = sliceWords(start, end);
    children.push(sliceWords(offset, start), renderRegion(doc, region, regionWords, bars));
    offset = end;
  }
  const nodes = [...children, sliceWords(offset, Infinity)].flat();
  const remainingCount = doc.length - getExcerptEnd(doc);
  const matchCount = doc.remaining_match_count;
  return createElement(
    "div.excerpt",
    { dir: "auto" },
    doc.start > 0 && "… ",
    words.length > MAX_VISIBLE_TOKENS ? collapseExcerpt(nodes) : nodes,
    remainingCount > 0 &&
      createElement(
        "small",
        ` … ${formatCount(remainingCount, "more token")}`,
        matchCount ? `, with ${formatCount(matchCount, "more match")}` : "",
      ),
  );
}
