// The card of the Label screen: one excerpt in its editor, under a toolbar that stays in view.

import { createElement, createNote, findElement, setChildren } from "../dom.js";
import { applyLabelColor, getLabelNames } from "../labels.js";
import { createLink, getRoute } from "../router.js";
import { getExcerptEnd } from "../spans.js";
import { createActionButton } from "./actions.js";
import { SPLITS } from "./gold_header.js";

/**
 * @typedef {{
 *   accept(): unknown, skip(): unknown, undo(): unknown, chooseLabel(label: string): unknown,
 * }} CardCommands
 */

/** The key of each label, in order. L, S, U and V are commands. */
export const LABEL_KEYS = [..."1234567890abcdefghijkmnopqrtwxyz"];
const MIN_LABELS_FOR_SEARCH = 10;

/** @param {DocumentView} doc */
const toExcerptParams = (doc) => ({ doc: doc.key, from: doc.start && doc.start + 1 });

/** @type {(doc: DocumentView, view: string, params: RouteUpdate) => unknown} */
function renderExcerptLinks(doc, view, params) {
  const end = getExcerptEnd(doc);
  return [
    doc.start > 0 && createLink("From the start", view, { ...params, from: "" }),
    end < doc.length && createLink("Read on", view, { ...params, from: end + 1 }),
  ];
}

/** @param {DocumentView} doc */
export function renderDocumentActions(doc) {
  return [
    doc.gold && createElement("span.badge", `gold to ${SPLITS[doc.split ?? "train"].use}`),
    renderExcerptLinks(doc, "documents", { ...getRoute().params, doc: doc.key, page: "", why: "" }),
    createLink(
      doc.gold ? "Edit its gold" : "Label it",
      "label",
      { ...toExcerptParams(doc), picked: "1" },
      { class: "end" },
    ),
  ];
}

/** @param {DocumentView} doc */
function renderPassageNumber(doc) {
  const [previousCount, nextCount] = doc.adjacent_counts;
  const count = previousCount + 1 + nextCount;
  return count > 1 && createElement("b.passage", `Passage ${previousCount + 1} of ${count}`);
}

/** @type {(doc: DocumentView, editor: GoldEditor, hasRefusedEdit?: boolean) => HTMLElement} */
function renderGoldState(doc, editor, hasRefusedEdit) {
  const render = (text, modifier = "") =>
    createElement(`span.end.state${modifier}`, { role: "status" }, text);
  if (hasRefusedEdit) return render("Your last edit was not saved", ".error");
  if (editor.isComplete)
    return render(`Saved as gold to ${SPLITS[doc.split ?? "train"].use}`, ".saved");
  return render(
    doc.gold ? "Your edits are saved. Accept to confirm the rest" : "The model's guess",
  );
}

/** @type {(editor: GoldEditor, commands: CardCommands) => HTMLElement} */
function renderLabelButtons(editor, commands) {
  const labels = getLabelNames();
  const buttons = labels.map((label, index) => {
    const content = [LABEL_KEYS[index] && createElement("kbd", LABEL_KEYS[index]), label];
    const attributes = {
      class: "choice",
      "aria-pressed": editor.selectedLabels?.includes(label).toString(),
    };
    const button = createActionButton(content, () => commands.chooseLabel(label), attributes);
    return applyLabelColor(button, label);
  });
  /** @param {string} query */
  const findLabels = (query) =>
    labels.filter((label) => label.toLowerCase().includes(query.toLowerCase()));
  function filterButtons({ target }) {
    const matches = findLabels(target.value);
    buttons.forEach((button, index) => (button.hidden = !matches.includes(labels[index])));
  }
  function handleSearchKey({ key, target }) {
    const matches = findLabels(target.value);
    const label = matches.find((name) => name.length === target.value.length) ?? matches[0];
    const isChoice = key === "Enter" && target.value && label;
    if (!isChoice && key !== "Escape") return;
    target.value = "";
    filterButtons({ target });
    target.closest(".gold-card").focus({ preventScroll: true });
    if (isChoice) commands.chooseLabel(label);
  }
  const searchInput = createElement("input.label-search", {
    placeholder: "Find a label: /",
    "aria-label": "Find a label",
    oninput: filterButtons,
    onkeydown: handleSearchKey,
  });
  const hasSearch = labels.length >= MIN_LABELS_FOR_SEARCH;
  return createElement("div.row.choices", hasSearch && searchInput, buttons);
}

/**
 * Replace the children of `card`, and keep the focus in it. A label search in progress continues in
 * the new input, since its remaining keys would otherwise run as commands.
 * @type {(card: HTMLElement, content: unknown) => void}
 */
export function replaceCardContent(card, content) {
  const oldElement = document.activeElement;
  const hadFocus = card.contains(oldElement);
  setChildren(card, content);
  if (!hadFocus) return;
  const input = findElement(".label-search", card);
  if (!(oldElement instanceof HTMLInputElement && input instanceof HTMLInputElement))
    return card.focus({ preventScroll: true });
  input.value = oldElement.value;
  input.setSelectionRange(oldElement.selectionStart, oldElement.selectionEnd);
  input.dispatchEvent(new Event("input"));
  input.focus({ preventScroll: true });
}

/** @type {(text: string, key: string, command: () => unknown, attributes?: object) => HTMLElement} */
const createCommandButton = (text, key, command, attributes) =>
  createActionButton([text, createElement("kbd", key)], command, attributes);

/** @param {CardCommands} commands */
export function renderEmptyCard(commands) {
  return [
    createElement("p.empty", "Every text has gold, or was skipped."),
    createElement("div.actions", createCommandButton("Undo", "U", commands.undo)),
  ];
}

/**
 * @param {{doc: DocumentView, editor: GoldEditor, params: RouteUpdate,
 *   visit: {hasRefusedEdit?: boolean}}} item
 * @param {CardCommands} commands
 * @param {Record<string, string>} [shortcuts] The editor's keys.
 */
export function renderGoldCard({ doc, editor, params, visit }, commands, shortcuts) {
  const keys = Object.entries(shortcuts ?? {}).map(([key, text]) =>
    createElement("span", createElement("kbd", key), text),
  );
  const toolbar = createElement(
    "div.gold-toolbar",
    createElement(
      "div.row.actions",
      createCommandButton("Accept", "Enter", commands.accept, { class: "primary" }),
      createCommandButton("Skip", "S", commands.skip),
      createCommandButton("Undo", "U", commands.undo),
      renderPassageNumber(doc),
      renderGoldState(doc, editor, visit.hasRefusedEdit),
    ),
    renderLabelButtons(editor, commands),
  );
  return [
    toolbar,
    editor.node,
    editor.note && createNote(editor.note),
    createElement(
      "div.row.gold-footer",
      createElement("small", doc.id),
      createLink("See the votes", "documents", toExcerptParams(doc)),
      renderExcerptLinks(doc, "label", params),
      shortcuts && createElement("span.end.keys", keys),
    ),
  ];
}
