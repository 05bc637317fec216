// Token ranges in the excerpt of a document. Offsets are relative to the whole document.

const MAX_QUOTED_TOKENS = 12;

/** @type {(a: TokenRange, b: TokenRange) => boolean} */
export const hasOverlap = (a, b) => a.start < b.end && b.start < a.end;

/** @param {DocumentView} doc */
export const getExcerptEnd = (doc) => doc.start + doc.words.length;

/**
 * Return the region's items that match `query`, as regions.py defines it.
 * @type {(region: RegionView, query: FacetQuery) => ItemView[]}
 */
export function findMatches(region, query) {
  const itemsByType = Object.entries(query).map(([type, facets]) =>
    region.items.filter(
      (item) => item.type === type && facets.every((facet) => item.facets.includes(facet)),
    ),
  );
  return itemsByType.every((items) => items.length) ? (itemsByType[0] ?? []) : [];
}

/**
 * Return NAME of the item's facet "PREFIX:NAME", or else an empty string.
 * @type {(item: ItemView, prefix: string) => string}
 */
export function getFacetValue(item, prefix) {
  return (
    item.facets.find((facet) => facet.startsWith(`${prefix}:`))?.slice(prefix.length + 1) ?? ""
  );
}

/**
 * Compile the query's literal search text, as `compile_search` in server/browsing.py does.
 * @param {DocumentQuery} query
 */
export function compileSearch({ search, whole_words: matchesWholeWords }) {
  if (!search) return null;
  const pattern = search.split(/\s+/).map(RegExp.escape).join("\\s+");
  const wordCharacter = "[\\p{L}\\p{N}_]";
  return new RegExp(
    matchesWholeWords ? `(?<!${wordCharacter})${pattern}(?!${wordCharacter})` : pattern,
    "giu",
  );
}

/** @type {(doc: DocumentView, span: LabelledSpan) => string} */
export const getSpanKey = (doc, { start, end, label }) => [doc.key, start, end, label].join(":");

/**
 * Slice `items`, which has one item for each token of the excerpt.
 * @template Item
 * @param {DocumentView} doc
 * @param {Item[]} items
 * @param {TokenRange} range
 */
export function sliceTokens(doc, items, { start, end }) {
  return items.slice(Math.max(start - doc.start, 0), Math.max(end - doc.start, 0));
}

/** @type {(doc: DocumentView, range: TokenRange) => string} */
export function getPhrase(doc, range) {
  return sliceTokens(doc, doc.words, range).join("").trim().replace(/\s+/g, " ");
}

/** @type {(doc: DocumentView, range: TokenRange) => string} */
export function quotePhrase(doc, { start, end }) {
  const limit = start + MAX_QUOTED_TOKENS;
  return `“${getPhrase(doc, { start, end: Math.min(end, limit) })}${end > limit ? " …" : ""}”`;
}

/** @param {DocumentView} doc */
export const quoteExcerpt = (doc) =>
  quotePhrase(doc, { start: doc.start, end: getExcerptEnd(doc) });
