import { createButton, createElement, findElement } from "../dom.js";

const TOAST_DURATION_MS = 10_000;
let toastTimer = 0;

/** A failed request. Its message is meant for the user. */
export class ApiError extends Error {}

/**
 * @template {keyof Endpoints} Name
 * @param {Name} endpoint
 * @param {object} parameters
 * @returns {Promise<Endpoints[Name]>}
 */
export async function callApi(endpoint, parameters = {}) {
  const response = await fetch(`/api/${endpoint}`, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(parameters),
  }).catch(() => null);
  if (!response) throw new ApiError("The server does not respond. Start `spacy weak serve` again.");
  const body = await response
    .json()
    .catch(() => ({ error: "The server failed. See its terminal for the traceback." }));
  if (!response.ok) throw new ApiError(body.error);
  return body;
}

/**
 * Show a short message at the bottom of the window.
 * @param {string} text
 * @param {{onUndo?: (() => unknown) | false, isError?: boolean}} options
 */
export function showToast(text, { onUndo, isError } = {}) {
  const closeToast = () => findElement("#toast")?.remove();
  clearTimeout(toastTimer);
  closeToast();
  const undoButton =
    onUndo &&
    createButton("Undo", () => {
      closeToast();
      onUndo();
    });
  const closeButton = createButton("×", closeToast, { "aria-label": "Close" });
  const attributes = {
    id: "toast",
    role: isError ? "alert" : "status",
    class: isError && "failure",
  };
  document.body.append(createElement("div", attributes, text, undoButton, closeButton));
  toastTimer = setTimeout(closeToast, TOAST_DURATION_MS);
}

/** @param {PromiseRejectionEvent} event */
export function showApiError(event) {
  if (!(event.reason instanceof ApiError)) return;
  event.preventDefault();
  showToast(event.reason.message, { isError: true });
}
