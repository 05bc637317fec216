import {
  createButton,
  createElement,
  createLoader,
  createNote,
  findElement,
  getElement,
  setChildren,
} from "../dom.js";
import { formatCount, formatNumber } from "../format.js";
import { createLink, createPager, getRoute, updateRoute } from "../router.js";
import { getSpanKey } from "../spans.js";
import { backend, summary } from "../state.js";
import { renderExplanation } from "./explanation.js";
import { renderExcerpt } from "./excerpt.js";
import {
  createFilterForm,
  DOCUMENTS_PER_PAGE,
  toDocumentQuery,
  validateFilters,
} from "./filters.js";

/** @type {WeakMap<Element, DocumentView>} */
export const documentsByArticle = new WeakMap();

/** @type {(result: DocumentPage, query: DocumentQuery) => string} */
function describeResult({ total, match_count: matchCount, corpus_size: corpusSize }, { facets }) {
  const nouns = { vote: "vote", end_model: "disagreement", instance: summary.task.instance_noun };
  const [type] = Object.keys(facets);
  const documents = `${formatNumber(total)} of ${formatCount(corpusSize, "document")}`;
  if (!type || (type === "instance" && matchCount === total)) return documents;
  return `${formatCount(matchCount, nouns[type] ?? "label")} in ${documents}`;
}

function mountDocuments() {
  const filters = createFilterForm();
  const list = createElement("div", { id: "list", tabindex: -1 });
  const ignoredNote = createElement("p.note", { id: "ignored", role: "status" });
  const sidebar = createElement("aside", {
    id: "explanation",
    tabindex: -1,
    "aria-label": "Explanation",
    onkeydown: ({ key }) => key === "Escape" && closeExplanation(),
  });
  /** @type {{query: string, docs: DocumentView[], summary: Summary, hasRowPerSource: boolean} | undefined} */
  let rendered;

  function closeExplanation() {
    findElement(".selected", list)?.focus();
    updateRoute({ why: "" }, true);
  }

  function updateExplanation() {
    const key = getRoute().params.why ?? "";
    const bar = findElement(`[data-candidate="${CSS.escape(key)}"]`, list);
    findElement(".selected", list)?.classList.remove("selected");
    bar?.classList.add("selected");
    const doc = bar && rendered?.docs.find((view) => key.startsWith(`${view.key}:`));
    const candidate = doc?.candidates.find((span) => getSpanKey(doc, span) === key);
    sidebar.classList.toggle("open", Boolean(candidate));
    if (!doc || !candidate)
      return setChildren(sidebar, createNote("Choose a label or a vote to see why."));
    const closeButton = createButton("×", closeExplanation, {
      class: "close",
      "aria-label": "Close the explanation",
    });
    setChildren(sidebar, closeButton, renderExplanation(doc, candidate));
  }

  /** @type {(result: DocumentPage, query: DocumentQuery) => void} */
  function renderList(result, query) {
    const { docs, total, page } = result;
    const { params } = validateFilters(getRoute().params);
    const hasRowPerSource = filters.rowToggle.checked;
    const options = { query, hasRowPerSource };
    const articles = docs.map((doc) => {
      const header = createElement(
        "div.row",
        createElement("small", doc.id),
        backend.renderDocumentActions?.(doc),
      );
      const article = createElement("article", header, renderExcerpt(doc, options));
      documentsByArticle.set(article, doc);
      return article;
    });
    const note = query.key
      ? createLink("Show all documents", "documents")
      : backend.describeSample?.(Number(params.total) - result.match_count);
    filters.countOutput.textContent = describeResult(result, query);
    const hadFocus = list.contains(document.activeElement);
    setChildren(
      list,
      note && createNote(note),
      articles,
      !total && createElement("p.empty", "No document passes these filters."),
      createPager(page, Math.ceil(total / DOCUMENTS_PER_PAGE)),
    );
    if (rendered && rendered.query !== JSON.stringify(query)) {
      scrollTo(0, 0);
      if (hadFocus) list.focus({ preventScroll: true });
    }
    rendered = { query: JSON.stringify(query), docs, summary, hasRowPerSource };
    updateExplanation();
  }

  const loadDocuments = createLoader(backend.listDocuments, renderList);

  /** @param {RouteParams} routeParams */
  async function update(routeParams) {
    const { params, ignored } = validateFilters(routeParams);
    ignoredNote.hidden = !ignored.length;
    ignoredNote.textContent = `These filters no longer apply, and are ignored. ${ignored.join("; ")}`;
    filters.update(params);
    const query = toDocumentQuery(params);
    const isCurrent =
      rendered?.query === JSON.stringify(query) &&
      rendered.summary === summary &&
      rendered.hasRowPerSource === filters.rowToggle.checked;
    if (isCurrent) updateExplanation();
    else await loadDocuments(query);
  }

  // The sticky header and filter bar can wrap, so page.css needs their measured heights.
  const observer = new ResizeObserver(() => {
    const { style } = document.documentElement;
    style.setProperty("--header-height", `${getElement("header").offsetHeight}px`);
    style.setProperty("--filters-height", `${filters.node.offsetHeight}px`);
    if (!filters.node.isConnected) observer.disconnect();
  });
  observer.observe(filters.node);
  observer.observe(getElement("header"));

  const columns = createElement("div.split", list, sidebar);
  return {
    node: createElement(
      "div",
      createElement("h2", "Documents"),
      filters.node,
      ignoredNote,
      columns,
    ),
    update,
  };
}

export const documentsView = { title: "Documents", mount: mountDocuments };
