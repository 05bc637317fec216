import { createElement, createLoader, createNote, createPanel, setChildren } from "../dom.js";
import { formatCount, formatNumber } from "../format.js";
import { createLabelTag } from "../labels.js";
import { createLink } from "../router.js";
import { backend, summary } from "../state.js";
import { createSortableTable } from "../tables.js";

const SUGGESTIONS_TITLE = "Phrases for a word list";

/** @param {Suggestion[]} suggestions */
function renderSuggestions(suggestions) {
  /** @type {Column<Suggestion>[]} */
  const columns = [
    {
      title: "Phrase",
      isText: true,
      getValue: (row) => row.text,
      render: (text) =>
        createLink(createElement("b", text), "documents", { search: text, words: "1" }),
    },
    { title: "Label", isText: true, getValue: (row) => row.label, render: createLabelTag },
    { title: "Count", getValue: (row) => row.count, render: formatNumber },
    {
      title: "Example",
      isText: true,
      getValue: (row) => row.example,
      render: (text) => createElement("span.example", text),
    },
  ];
  if (backend.renderSuggestionActions) {
    columns.push({
      title: "Decide",
      getValue: () => null,
      render: (_, row) => backend.renderSuggestionActions?.(row, suggestions.indexOf(row)),
    });
  }
  return createPanel(
    SUGGESTIONS_TITLE,
    createNote(summary.task.phrase_description),
    suggestions.length
      ? createSortableTable("phrases", columns, suggestions)
      : createElement("p.empty", "None found."),
    backend.renderRejectedNote?.(),
  );
}

function renderUnvotedPanel() {
  return createPanel(
    "Texts with no vote",
    createNote("No rule says anything about these, so they show what the rules lack."),
    createLink(`Read ${formatCount(summary.unvoted, "text")} with no vote`, "documents", {
      show: "unvoted",
    }),
  );
}

function mountSuggestions() {
  const panels = createElement("div.pair");
  const phrases = createElement("div", createPanel(SUGGESTIONS_TITLE, createNote("Looking …")));
  const loadSuggestions = createLoader(backend.suggestPhrases, (suggestions) =>
    setChildren(phrases, renderSuggestions(suggestions)),
  );
  function update() {
    setChildren(panels, renderUnvotedPanel(), backend.renderEndModelPanel?.());
    return loadSuggestions(null);
  }
  return { node: createElement("div", createElement("h2", "Find more"), panels, phrases), update };
}

export const suggestionsView = { title: "Find more", mount: mountSuggestions };
