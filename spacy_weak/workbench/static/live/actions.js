// The page's only save path. Actions run one at a time, in the order of their calls. Each is
// either acknowledged by the server, or listed as unsaved until the user dismisses its error.

import { createButton, createElement, findElement, getElement, setChildren } from "../dom.js";
import { formatCount } from "../format.js";
import { ApiError, showToast } from "./api.js";

/**
 * An edit. `save` must use only values that were read when the user acted.
 * @template Result
 * @typedef {object} Action
 * @property {string} description An imperative that names the item: `Add “Oslo” to places as LOC`.
 * @property {() => Promise<Result>} save Sends the requests, and rejects if one is refused.
 * @property {(result: Result) => Promise<unknown>} [undo] Reverts `save`, and shows the item.
 * @property {(result: Result) => string} [formatMessage] The text of a toast with an Undo button.
 * @property {(result: Result) => boolean} [hasChanges] If false, there is nothing to undo.
 */
/** @typedef {{description: string, undo(): Promise<unknown>}} UndoStep */

/** @type {UndoStep[]} The acknowledged actions of this tab. */
const undoSteps = [];
/** @type {Promise<unknown>} */
let lastTask = Promise.resolve();
let pendingCount = 0;
const saveStatus = createElement("p", { id: "save-status", role: "status" });
const failureList = createElement("div", { id: "failures" });

/**
 * Run `task` after all earlier actions have settled. A task must not await another one.
 * @template Result
 * @param {() => Result | Promise<Result>} task
 * @returns {Promise<Result>}
 */
export function runInOrder(task) {
  const promise = lastTask.then(task);
  // The caller gets a promise of its own, so a rejection that it ignores is still reported.
  lastTask = promise.catch(() => {});
  return promise.then((result) => result);
}

function renderSaveStatus() {
  const failureCount = failureList.querySelectorAll(".unsaved").length;
  const failureText = failureCount > 0 && `${formatCount(failureCount, "edit")} not saved`;
  saveStatus.classList.toggle("failure", failureCount > 0);
  setChildren(saveStatus, failureText || (pendingCount > 0 && "Saving …"));
}

/**
 * Show an error until the user dismisses it, and return its element.
 * @type {(title: string, error: unknown, ...buttons: HTMLElement[]) => HTMLElement}
 */
function showFailure(title, error, ...buttons) {
  if (!(error instanceof ApiError)) reportError(error);
  const text = `${title}. ${error instanceof Error ? error.message : error}`;
  const notice = createElement(
    "div.notice.failure",
    { role: "alert" },
    createElement("span", text),
    buttons,
    createButton("Dismiss", () => dismissFailure(notice)),
  );
  [...failureList.children].find((other) => other.textContent === notice.textContent)?.remove();
  failureList.append(notice);
  return notice;
}

/** @param {Element | null} notice */
function dismissFailure(notice) {
  notice?.remove();
  renderSaveStatus();
}

/** @type {(task: () => Promise<boolean>) => Promise<boolean>} */
function runPendingTask(task) {
  pendingCount++;
  renderSaveStatus();
  return runInOrder(task).finally(() => {
    pendingCount--;
    renderSaveStatus();
  });
}

/**
 * Save an edit after the earlier ones. Resolve to true once it is acknowledged, and to false once
 * its error is shown.
 * @template Result
 * @param {Action<Result>} action
 * @returns {Promise<boolean>}
 */
export function runAction({ description, save, undo, formatMessage, hasChanges }) {
  return runPendingTask(async () => {
    let result;
    try {
      result = await save();
    } catch (error) {
      showFailure(`Not saved: ${description}`, error).classList.add("unsaved");
      return false;
    }
    const step = undo &&
      hasChanges?.(result) !== false && { description, undo: () => undo(result) };
    if (step) undoSteps.push(step);
    if (formatMessage)
      showToast(formatMessage(result), { onUndo: step && (() => undoAction(step)) });
    return true;
  });
}

/**
 * Undo `selectedStep`, or else this tab's last action. A refused step stays on the stack.
 * @param {UndoStep} [selectedStep]
 */
export function undoAction(selectedStep) {
  return runPendingTask(async () => {
    const step = selectedStep ?? undoSteps.at(-1);
    if (!step || !undoSteps.includes(step)) {
      showToast("There is nothing to undo in this tab.");
      return false;
    }
    function removeStep() {
      if (step && undoSteps.includes(step)) undoSteps.splice(undoSteps.indexOf(step), 1);
      dismissFailure(findElement(".refused-undo", failureList));
    }
    try {
      await step.undo();
    } catch (error) {
      dismissFailure(findElement(".refused-undo", failureList));
      const keepButton = createButton("Keep this edit", removeStep);
      showFailure(`Not undone: ${step.description}`, error, keepButton).classList.add(
        "refused-undo",
      );
      return false;
    }
    removeStep();
    showToast(`Undone: ${step.description}.`);
    return true;
  });
}

/**
 * Create a button for an action on one item. It ignores the second click of a double click and a
 * held Enter key, which would reach the button of the next item.
 * @type {(content: unknown, onActivate: () => unknown, attributes?: object) => HTMLElement}
 */
export function createActionButton(content, onActivate, attributes = {}) {
  return createButton(content, (event) => event.detail < 2 && onActivate(), {
    onkeydown: (event) => event.repeat && event.key === "Enter" && event.preventDefault(),
    ...attributes,
  });
}

/** @param {KeyboardEvent} event */
export const isTextInputEvent = ({ target }) =>
  target instanceof Element && target.matches("input, textarea, select");

/** @param {KeyboardEvent} event */
function handleUndoKey(event) {
  const isUndoKey = (event.ctrlKey || event.metaKey) && event.key === "z" && !event.altKey;
  if (!isUndoKey || event.defaultPrevented || isTextInputEvent(event)) return;
  event.preventDefault();
  if (!event.repeat) undoAction();
}

/** Add the save status and the error list to the page, and bind Ctrl+Z. */
export function startActions() {
  getElement("#status").before(saveStatus);
  getElement("#notices").after(failureList);
  addEventListener("keydown", handleUndoKey);
  addEventListener("beforeunload", (event) => pendingCount > 0 && event.preventDefault());
}
