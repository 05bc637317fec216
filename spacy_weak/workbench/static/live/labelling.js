// The Label screen. It holds the next texts ahead, so Accept shows one without a request, while
// the accepted text is saved in the background.

import { createElement, createLoader, findElement, getElement, setChildren } from "../dom.js";
import { getLabelNames } from "../labels.js";
import { openRoute, parsePositiveInteger, writeRoute } from "../router.js";
import { getExcerptEnd } from "../spans.js";
import { summary } from "../state.js";
import { isTextInputEvent, runAction, runInOrder, undoAction } from "./actions.js";
import { callApi } from "./api.js";
import { classEditorType } from "./class_editor.js";
import { LABEL_KEYS, renderEmptyCard, renderGoldCard, replaceCardContent } from "./gold_card.js";
import { createGoldHeader, SPLITS } from "./gold_header.js";
import { spanEditorType } from "./span_editor.js";
import { applyGuesses } from "./training.js";

/**
 * An excerpt on screen. `visit` is the same object until the user sees another one.
 * @typedef {{
 *   doc: DocumentView, editor: GoldEditor, params: RouteParams,
 *   visit: {cursor: TokenCursor, hasRefusedEdit?: boolean},
 * }} GoldItem
 */

const QUEUE_SIZE = 10;
const MIN_QUEUE_SIZE = 4;
const PAINT_TIMEOUT_MS = 100; // a hidden tab has no animation frames
const EDITOR_TYPES = { span: spanEditorType, class: classEditorType };
const skippedKeys = new Set();
/** @type {{node: HTMLElement, showRoute(params: RouteParams): unknown, reload(): unknown}} */
let labelScreen; // the one that was mounted last

const getEditorType = () => EDITOR_TYPES[summary.task.gold_editor];
/** @type {(params: RouteParams) => Split} */
const getRouteSplit = (params) => (params.purpose === SPLITS.dev.purpose ? "dev" : "train");

const waitForPaint = () =>
  new Promise((resolve) => {
    requestAnimationFrame(() => setTimeout(resolve));
    setTimeout(resolve, PAINT_TIMEOUT_MS);
  });

/**
 * Show an excerpt whose save was undone. Its route restores the split that it was saved to.
 * @param {RouteParams} params
 */
async function showUndoneExcerpt(params) {
  if (labelScreen.node.isConnected) await labelScreen.showRoute(params);
  else openRoute("label", params); // it waits for this Undo, so it must not be awaited
}

/**
 * The user's inputs are steps, which run in order. A step is bound to the excerpt that was on
 * screen at the input, and is dropped if an earlier step has replaced that excerpt.
 */
function mountLabelling() {
  const card = createElement("section.panel.gold-card", { tabindex: -1 });
  const focusCard = () => card.focus({ preventScroll: true });
  const header = createGoldHeader({
    supportsCsv: getEditorType().supportsCsv,
    onImport: () => labelScreen.reload(),
    onUndo: () => (labelScreen.node.isConnected ? labelScreen.reload() : openRoute("label")),
    onDone: focusCard,
  });
  /** @type {GoldItem | null} */
  let current = null;
  /** @type {DocumentView[]} */
  let queuedDocs = [];
  /** Texts that a response from before their save may still list. */
  const acceptedKeys = new Set();
  /** @type {RouteParams} The route as of the running step; the URL may be ahead of it. */
  let params = {};
  /** @type {Promise<unknown>} */
  let lastStep = Promise.resolve();
  let pendingNavigationCount = 0;
  let lastHash = "";
  let renderedLabels = "";
  let queueGeneration = 0;
  let isQueueEmpty = false;
  let isRefreshing = false;
  let needsRefresh = false;

  const loadCounts = createLoader(
    async () => ({ generation: queueGeneration, files: await callApi("get_gold_files") }),
    ({ generation, files }) =>
      generation === queueGeneration && header.render(files, getRouteSplit(params)),
  );

  /** @type {(step: () => unknown) => Promise<unknown>} */
  function enqueueStep(step) {
    const promise = lastStep.then(step);
    lastStep = promise.catch(() => {});
    return promise.then((result) => result); // a new promise, whose rejection is reported
  }

  /** @type {GoldEditorContext["runStep"]} */
  function runStep(step) {
    const visit = current?.visit;
    focusCard();
    return enqueueStep(() => current && current.visit === visit && step(current.editor));
  }

  const commands = {
    accept: () => runStep((editor) => editor.accept()),
    chooseLabel: (label) => runStep((editor) => editor.chooseLabel(label)),
    skip: () => runStep(skipDocument),
    undo() {
      focusCard();
      return enqueueStep(() => undoAction());
    },
  };

  /** Load the next texts and the counts. A step's response supersedes a background request. */
  async function loadQueue(isBackground = false) {
    const [split, generation] = [getRouteSplit(params), queueGeneration];
    const query = { split, skipped: [...skippedKeys, ...acceptedKeys], size: QUEUE_SIZE };
    const [docs, files] = await Promise.all([
      callApi("get_queue", query).then((queue) => applyGuesses(queue, split)),
      callApi("get_gold_files"),
    ]);
    if (!isBackground) queueGeneration++;
    else if (generation !== queueGeneration || split !== getRouteSplit(params)) {
      needsRefresh = true;
      return;
    }
    queuedDocs = docs;
    header.render(files, split);
  }

  /** @param {RouteParams} route */
  async function loadExcerpt(route) {
    const query = { key: route.doc, start: parsePositiveInteger(route.from) - 1 };
    const [doc] = await applyGuesses([await callApi("get_excerpt", query)], getRouteSplit(route));
    return doc;
  }

  /** Reload the queue, the counts and the gold on screen, without delaying any step. */
  async function refreshInBackground() {
    needsRefresh = true;
    if (isRefreshing) return;
    isRefreshing = true;
    try {
      while (needsRefresh && card.isConnected) {
        needsRefresh = false;
        await loadQueue(true);
        if (isQueueEmpty && findNextDoc()) showQueuedDoc(true);
        await refreshGold();
      }
    } finally {
      isRefreshing = false;
    }
  }

  async function refreshGold() {
    const item = current;
    if (!item) return;
    const queuedDoc = queuedDocs.find(({ key }) => key === item.doc.key);
    if (queuedDoc?.version === item.doc.version) return;
    const { gold, split, version } = await loadExcerpt(item.params);
    // Only the gold is replaced: new predictions must not change an excerpt that is being read.
    if (item === current && version !== item.doc.version)
      renderItem({ ...item.doc, gold, split, version }, item.params, item.visit);
  }

  /** @type {(doc: DocumentView, route: RouteParams, visit: GoldItem["visit"]) => void} */
  function renderItem(doc, route, visit) {
    const { create, shortcuts } = getEditorType();
    const saveGold = (change) => saveChange(item, change);
    const editor = create(doc, { saveGold, runStep, cursor: visit.cursor });
    const item = (current = { doc, editor, params: route, visit });
    [isQueueEmpty, renderedLabels] = [false, JSON.stringify(getLabelNames())];
    replaceCardContent(card, renderGoldCard(item, commands, shortcuts));
    card.style.setProperty("--toolbar-height", `${card.firstElementChild?.clientHeight}px`);
  }

  /** @type {(route: RouteParams, replace: boolean) => void} */
  function setRoute(route, replace) {
    params = route;
    if (!card.isConnected || pendingNavigationCount) return;
    writeRoute("label", params, replace);
    lastHash = location.hash;
  }

  /** @type {(doc: DocumentView, route: RouteParams, replace?: boolean) => void} */
  function showExcerpt(doc, route, replace = false) {
    const isSame = doc.key === current?.doc.key && doc.start === current.doc.start;
    setRoute(route, replace || isSame);
    renderItem(doc, route, isSame && current ? current.visit : { cursor: {} });
    if (isSame || !card.isConnected) return;
    const headerBottom = Math.max(getElement("header").getBoundingClientRect().bottom, 0);
    scrollBy(0, Math.min(card.getBoundingClientRect().top - headerBottom, 0));
  }

  /** @param {DocumentView} doc */
  const isPendingDoc = ({ key }) => !acceptedKeys.has(key) && !skippedKeys.has(key);
  const findNextDoc = () => queuedDocs.find(isPendingDoc);

  /** After Accept, reload only the counts. The refit that follows a pause reloads the queue. */
  async function refreshAfterAccept() {
    if (isRefreshing || queuedDocs.filter(isPendingDoc).length < MIN_QUEUE_SIZE)
      return refreshInBackground();
    return loadCounts(null);
  }

  function showQueuedDoc(replace = false) {
    const doc = findNextDoc();
    if (!doc) {
      [current, isQueueEmpty] = [null, true];
      setRoute({ purpose: params.purpose }, replace);
      return setChildren(card, renderEmptyCard(commands));
    }
    const from = doc.start ? String(doc.start + 1) : "";
    return showExcerpt(doc, { purpose: params.purpose, doc: doc.key, from }, replace);
  }

  async function showNextDoc() {
    if (!findNextDoc()) await runInOrder(() => loadQueue());
    showQueuedDoc();
  }

  async function skipDocument() {
    skippedKeys.add(current?.doc.key);
    await showNextDoc();
    refreshInBackground();
  }

  /** @type {(route: RouteParams, replace?: boolean) => Promise<void>} */
  async function showRoute(route, replace = false) {
    [params, isQueueEmpty] = [route, false];
    acceptedKeys.clear(); // the pending saves have settled
    try {
      const [doc] = await Promise.all([route.doc ? loadExcerpt(route) : null, loadQueue()]);
      if (doc) showExcerpt(doc, route, replace);
      else showQueuedDoc(true);
    } catch (error) {
      // The previous excerpt must not be saved under the new route.
      current = null;
      setChildren(card, createElement("p.error", error instanceof Error && error.message));
    }
  }

  /** @type {(item: GoldItem, change: GoldChange) => Promise<void>} */
  async function saveChange({ doc, editor, params: route, visit }, change) {
    // A text that the user picked is not a random sample, so it never joins the dev split.
    const split = route.picked ? "train" : getRouteSplit(route);
    const request = { key: doc.key, version: doc.version, split, ...change.gold };
    const isFinished = change.isAccepted && !editor.hasNextExcerpt;
    // The server's work on the save must not compete with painting the next text.
    const painted = isFinished && waitForPaint();
    let savedDoc = doc;
    const saving = runAction({
      description: change.description,
      async save() {
        await painted;
        const { edits, ...fields } = await callApi(change.endpoint, request);
        savedDoc = { ...doc, ...fields };
        return edits;
      },
      undo: (edits) => callApi("undo_save", { edits }).then(() => showUndoneExcerpt(route)),
    });
    saving.then((isSaved) => {
      if (!isSaved) acceptedKeys.delete(doc.key);
      return isSaved && isFinished ? refreshAfterAccept() : refreshInBackground();
    });
    if (isFinished) {
      acceptedKeys.add(doc.key);
      return showNextDoc();
    }
    const isSaved = await saving;
    // After a refusal, a new visit drops the inputs that assumed this edit.
    visit.hasRefusedEdit = !isSaved;
    renderItem(savedDoc, route, isSaved ? visit : { ...visit });
    if (isSaved && change.isAccepted) {
      const nextRoute = { ...route, from: String(getExcerptEnd(doc) + 1) };
      showExcerpt(await loadExcerpt(nextRoute), nextRoute);
    }
  }

  /** @type {(event: KeyboardEvent) => (() => unknown) | undefined} */
  function findKeyCommand(event) {
    const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
    if (event.altKey || (event.repeat && !key.startsWith("Arrow"))) return undefined;
    if (event.ctrlKey || event.metaKey) return event.key === "z" ? commands.undo : undefined;
    const label = getLabelNames()[LABEL_KEYS.indexOf(key)];
    if (label) return () => commands.chooseLabel(label);
    if (getEditorType().keyPattern?.test(key))
      return () => runStep((editor) => editor.handleKey?.(key, event.shiftKey));
    const searchInput = key === "/" && findElement(".label-search", card);
    if (searchInput) return () => searchInput.focus();
    return { Enter: commands.accept, s: commands.skip, u: commands.undo }[key];
  }

  /** @param {KeyboardEvent} event */
  function handleKey(event) {
    const { target } = event;
    const isOnControl = target instanceof Element && target.closest("a, button, summary");
    if (isTextInputEvent(event) || (isOnControl && event.key === "Enter")) return;
    const command = findKeyCommand(event);
    if (!command) return;
    event.preventDefault();
    command();
  }

  /** @param {RouteParams} route */
  async function update(route) {
    // Without a navigation, the summary has changed, or the link to the open route was used.
    if (location.hash === lastHash) {
      if (document.activeElement?.matches(`a[href="${CSS.escape(lastHash)}"]`)) focusCard();
      if (current && renderedLabels !== JSON.stringify(getLabelNames()))
        renderItem(current.doc, current.params, { ...current.visit });
      refreshInBackground();
      return;
    }
    lastHash = location.hash;
    pendingNavigationCount++;
    focusCard(); // Enter must now accept, and not follow the link again
    await enqueueStep(async () => {
      await runInOrder(() => pendingNavigationCount--);
      await showRoute(route, true);
    });
  }

  /** Show the gold as it is after an import or its Undo. */
  function reload() {
    return enqueueStep(async () => {
      await runInOrder(() => {});
      await showRoute(current && params.picked ? params : { purpose: params.purpose });
    });
  }

  const title = createElement("h2", "Label");
  const node = createElement("div.narrow", title, header.node, card, header.unfinishedList);
  labelScreen = { node, showRoute, reload };
  return { node, update, handleKey };
}

export const labellingView = { title: "Label", mount: mountLabelling };
