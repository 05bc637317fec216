// The entry point of the report, whose data is embedded in the HTML file.

import { getElement } from "./dom.js";
import { formatCount, formatNumber } from "./format.js";
import { renderRoute, startRouter } from "./router.js";
import { compileSearch, findMatches } from "./spans.js";
import { setBackend, setSummary } from "./state.js";
import { documentsView } from "./views/documents.js";
import { overviewView } from "./views/overview.js";
import { sourcesView } from "./views/sources.js";
import { suggestionsView } from "./views/suggestions.js";

/**
 * @type {{
 *   summary: Summary, sample_count: number, gold_count: number, docs: DocumentView[],
 *   suggestions: Suggestion[],
 * }}
 */
const payload = JSON.parse(getElement("#payload").textContent);
const documentTexts = payload.docs.map((doc) => doc.words.join(""));

/** @param {number} missingCount How many matches of the followed link are not in the report. */
function describeSample(missingCount) {
  const truncatedCount = payload.docs.filter((doc) => doc.words.length < doc.length).length;
  const { docs, gold } = payload.summary;
  const sentences = [
    missingCount > 0 &&
      `This report omits ${formatCount(missingCount, "more match")}; the workbench shows all.`,
    payload.sample_count === docs
      ? `All ${formatCount(docs, "document")} of the corpus are here.`
      : `A sample of ${formatNumber(payload.sample_count)} of the ${formatNumber(docs)} documents: ` +
        "in equal parts evenly spaced ones, the least certain and the most disputed.",
    gold &&
      `So are ${formatNumber(payload.gold_count)} of the ${formatCount(gold.docs, "gold document")}.`,
    truncatedCount > 0 &&
      `The end of ${formatCount(truncatedCount, "long document")} is omitted, and not searched.`,
  ];
  return sentences.filter(Boolean).join(" ");
}

/**
 * Count the matches of `facets`. An instance has an item in each of its regions, and counts once.
 * @type {(doc: DocumentView, facets: FacetQuery) => number}
 */
function countMatches(doc, facets) {
  const items = doc.regions.flatMap((region) => findMatches(region, facets));
  return new Set(items.map((item) => JSON.stringify(item))).size;
}

/** @param {DocumentQuery} query */
async function listDocuments(query) {
  const { facets, scope, size, key } = query;
  const pattern = compileSearch(query);
  const corpusSize = scope === "corpus" ? payload.sample_count : payload.docs.length;
  const matches = payload.docs
    .filter((doc, index) => {
      if (key) return doc.key === key;
      const isInScope = ["corpus", "all"].includes(scope) ? index < corpusSize : doc.gold;
      return isInScope && (!pattern || documentTexts[index].search(pattern) >= 0);
    })
    .map((doc) => ({ doc, count: countMatches(doc, facets) }))
    .filter(({ count }) => count || !Object.keys(facets).length);
  const page = Math.max(Math.min(query.page, Math.ceil(matches.length / size)), 1);
  return {
    total: matches.length,
    match_count: matches.reduce((total, { count }) => total + count, 0),
    corpus_size: corpusSize,
    page,
    docs: matches.slice((page - 1) * size, page * size).map(({ doc }) => doc),
  };
}

setBackend({ listDocuments, describeSample, suggestPhrases: async () => payload.suggestions });
setSummary(payload.summary);
startRouter({
  overview: overviewView,
  sources: sourcesView,
  documents: documentsView,
  more: suggestionsView,
});
renderRoute();
