// The filters of the view Documents: their form, their route parameters and the links to them.

import { createButton, createElement, setOptions, toOptions } from "../dom.js";
import { getLabelNames, isVeto } from "../labels.js";
import { createLink, getRoute, openRoute, parsePositiveInteger, updateRoute } from "../router.js";
import { backend, summary } from "../state.js";

export const DOCUMENTS_PER_PAGE = 20;
const MAX_UNGROUPED_SOURCES = 12; // with more sources, identical votes share a row by default

/** @type {Record<string, {title: string, type: ItemType, facet: string}>} */
const CONDITIONS = {
  accepted: { title: "Labels given", type: "prediction", facet: "accepted" },
  undecided: { title: "Undecided", type: "prediction", facet: "undecided" },
  uncertain: { title: "Uncertain", type: "prediction", facet: "uncertain" },
  conflict: { title: "Sources conflict", type: "vote", facet: "conflict" },
  unvoted: { title: "No vote", type: "instance", facet: "unvoted" },
  disagrees: { title: "Trained model disagrees", type: "end_model", facet: "mistake" },
};
const VOTE_OUTCOMES = {
  "": "where it voted",
  won: "where it won",
  lost: "where it lost",
  alone: "where it was alone",
};
const MODEL_MATCH_TYPES = {
  mistake: "Any mistake",
  wrong: "Wrong",
  missed: "Missed",
  spurious: "Spurious",
  right: "Right",
};
const SOURCE_MATCH_TYPES = {
  mistake: "Its mistakes",
  wrong: "Its wrong votes",
  spurious: "Its spurious votes",
  right: "Its right votes",
  missed: "Missed by the label model",
};

/** @param {SourceRow} source */
export const hasLabelsAndVetoes = (source) =>
  new Set(Object.keys(source.labels).map(isVeto)).size > 1;

/**
 * List the selects. `name` is the route parameter. `getOptions` takes the parameters of the
 * preceding filters, and returns a falsy value if the filter doesn't apply.
 * @returns {{name: string, title: string, getOptions(params: RouteParams): any}[]}
 */
function listFilters() {
  const labels = toOptions(getLabelNames());
  const sources = toOptions(summary.sources.map((row) => row.source));
  const conditions = Object.entries(CONDITIONS)
    .filter(([, { type }]) => type !== "end_model" || backend.hasEndModelLabels?.())
    .map(([name, { title }]) => [name, title]);
  const hasTrainGold = backend.hasTrainGold?.();

  /** @param {RouteParams} params */
  function listVoteOptions({ source }) {
    const row = summary.sources.find((other) => other.source === source);
    return (
      row && [
        ["", "Any vote"],
        ...(hasLabelsAndVetoes(row) ? [["positive", "Any but a veto"]] : []),
        ...Object.keys(row.labels).map((label) => [`label:${label}`, `Votes ${label}`]),
      ]
    );
  }
  return [
    { name: "label", title: "Final label", getOptions: () => [["", "Any label"], ...labels] },
    { name: "source", title: "Source", getOptions: () => [["", "Any source"], ...sources] },
    { name: "vote", title: "Label of its vote", getOptions: listVoteOptions },
    {
      name: "fate",
      title: "What became of its vote",
      getOptions: ({ source }) => source && Object.entries(VOTE_OUTCOMES),
    },
    { name: "show", title: "Show", getOptions: () => [["", "Everything"], ...conditions] },
    {
      name: "gold",
      title: "Gold",
      getOptions: ({ source }) =>
        (summary.gold || hasTrainGold) && [
          ["", "With or without gold"],
          ["gold", "With gold"],
          ...Object.entries(source ? SOURCE_MATCH_TYPES : MODEL_MATCH_TYPES),
        ],
    },
    {
      name: "truth",
      title: "Gold label",
      getOptions: ({ gold }) => gold && [["", "Any gold label"], ...labels],
    },
    {
      name: "split",
      title: "Gold split",
      getOptions: ({ gold }) =>
        gold &&
        backend.hasTrainGold && [
          ["", "Either split"],
          ["dev", "To measure with"],
          ["train", "To learn from"],
        ],
    },
  ];
}

/**
 * Remove the filters that the form cannot show, such as a source that no longer exists.
 * @param {RouteParams} routeParams
 */
export function validateFilters(routeParams) {
  const params = { ...routeParams };
  const ignored = [];
  for (const { name, title, getOptions } of listFilters()) {
    if (!params[name] || (getOptions(params) || []).some(([value]) => value === params[name]))
      continue;
    ignored.push(`${title}: ${params[name]}`);
    delete params[name];
  }
  return { params, ignored };
}

/**
 * Convert valid route parameters to a query. regions.py defines the facets.
 * @type {(params: RouteParams) => DocumentQuery}
 */
export function toDocumentQuery(params) {
  const { label, source, vote, fate, show, gold, truth, split } = params;
  const search = (params.search ?? "").trim();
  const matchType = gold !== "gold" && gold;
  const scoresSource = source && matchType !== "missed";
  const labelType = matchType && !scoresSource ? "gold" : "prediction";
  const condition = CONDITIONS[show];
  // The first type that has a facet is the one that is counted.
  /** @type {Record<ItemType, unknown[]>} */
  const facetsByType = {
    vote: [source && `source:${source}`, vote, fate, scoresSource && matchType],
    gold: [!scoresSource && matchType, truth && `truth:${truth}`],
    end_model: [],
    prediction: [],
    instance: [],
  };
  facetsByType[labelType].push(label && `label:${label}`);
  if (condition) facetsByType[condition.type].push(condition.facet);
  const entries = Object.entries(facetsByType)
    .map(([type, facets]) => [type, facets.filter(Boolean)])
    .filter(([, facets]) => facets.length);
  // The statistics cover only the corpus, but a search also finds the texts that only gold has.
  const scope = gold ? split || "gold" : search ? "all" : "corpus";
  return {
    search,
    whole_words: Boolean(params.words),
    facets: Object.fromEntries(entries),
    scope: /** @type {DocumentQuery["scope"]} */ (scope),
    page: parsePositiveInteger(params.page),
    size: DOCUMENTS_PER_PAGE,
    key: params.doc ?? "",
    start: parsePositiveInteger(params.from) - 1,
  };
}

/**
 * Link to the `count` matches of the filters `params`. Gold filters select the dev split, which the
 * scores cover. Without matches, return `content`.
 * @type {(content: unknown, params: RouteUpdate, count?: number, title?: string) => unknown}
 */
export function linkToMatches(content, params, count, title) {
  if (count === 0) return content;
  const split = params.gold && backend.hasTrainGold && "dev";
  // The report may have only a sample, and then says how many matches it omits.
  const total = backend.describeSample && count;
  return createLink(content, "documents", { ...params, split, total }, { title });
}

export function createFilterForm() {
  /** @type {(name: string, value: string, replace?: boolean) => Promise<void>} */
  function setFilter(name, value, replace = false) {
    const { params } = validateFilters(getRoute().params);
    const changes = { [name]: value, page: "", why: "", doc: "", from: "", total: "" };
    return openRoute("documents", validateFilters({ ...params, ...changes }).params, replace);
  }
  const searchInput = createElement("input", {
    type: "search",
    name: "search",
    placeholder: "Search the text",
    "aria-label": "Search the text",
    // Only the first character of a search adds a history entry.
    oninput: (event) => setFilter("search", event.target.value, Boolean(getRoute().params.search)),
  });
  const wordToggle = createElement("input", {
    type: "checkbox",
    name: "words",
    onchange: (event) => setFilter("words", event.target.checked ? "1" : ""),
  });
  const selects = listFilters().map(({ name, title }) =>
    createElement("select", {
      name,
      "aria-label": title,
      onchange: (event) => setFilter(name, event.target.value),
    }),
  );
  const rowToggle = createElement("input", {
    type: "checkbox",
    name: "each",
    onchange: (event) => updateRoute({ each: event.target.checked ? "1" : "0" }, true),
  });
  const clearButton = createButton("Clear filters", () => {
    searchInput.focus();
    openRoute("documents", { each: getRoute().params.each });
  });
  const countOutput = createElement("output.end", { id: "count" });
  const node = createElement(
    "form.filters",
    { role: "search", onsubmit: (event) => event.preventDefault() },
    searchInput,
    createElement("label", wordToggle, " whole words"),
    selects,
    clearButton,
    createElement("label", rowToggle, " a row for each source"),
    countOutput,
  );

  /** @param {RouteParams} params */
  function update(params) {
    if (searchInput.value !== (params.search ?? "")) searchInput.value = params.search ?? "";
    wordToggle.checked = Boolean(params.words);
    rowToggle.checked = params.each
      ? params.each === "1"
      : summary.sources.length <= MAX_UNGROUPED_SOURCES;
    listFilters().forEach(({ name, getOptions }, index) => {
      const options = getOptions(params);
      selects[index].hidden = !options;
      setOptions(selects[index], options || [], params[name]);
    });
    clearButton.hidden = !params.search && !selects.some((select) => select.value);
  }
  return { node, rowToggle, countOutput, update };
}
