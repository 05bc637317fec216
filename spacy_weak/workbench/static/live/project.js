// Polls the server, and renders the current view again when the project has changed.

import {
  createButton,
  createElement,
  createNote,
  createPanel,
  getElement,
  setChildren,
} from "../dom.js";
import { formatCount, formatNumber, formatPercent } from "../format.js";
import { createLink, getRoute, renderRoute } from "../router.js";
import { setSummary, summary } from "../state.js";
import { createActionButton, runAction } from "./actions.js";
import { ApiError, callApi } from "./api.js";
import { renderStartup } from "./repair.js";

/** @typedef {ServerStatus & {isOffline?: boolean}} PollResult */

const POLL_INTERVAL_MS = { busy: 150, idle: 500 };

/** @type {ProjectView} Undefined until the project is loaded. */
export let project;
/** @type {PollResult} */
let serverStatus = {
  activity: null,
  error: null,
  missing_file: null,
  version: null,
  end_model: null,
};
let isSummaryStale = true;
let isAblationRequested = false;

export const hasEndModelLabels = () => Boolean(serverStatus.end_model?.done_count);
const isShowingAblation = () => ["overview", "sources"].includes(getRoute().view);

/** @param {PollResult} status */
function describeStatus({ activity, error, isOffline }) {
  if (isOffline) return { text: "No server", icon: "i.broken" };
  if (activity) return { text: `${activity} …`, icon: "i.busy" };
  return error ? { text: "Out of date", icon: "i.broken" } : { text: "Up to date", icon: "i" };
}

/** @param {string} path */
function renderCreateButton(path) {
  const save = () => callApi("create_rule_file", { path });
  return createActionButton("Create it", () => runAction({ description: `Create ${path}`, save }));
}

/** @param {PollResult} status */
function renderStatus(status) {
  const { error, isOffline } = status;
  const { text, icon } = describeStatus(status);
  const score = summary?.gold ? `F1 ${formatPercent(summary.gold.model.entity.f1)}` : "";
  const node = getElement("#status");
  if (node.textContent !== score + text) {
    setChildren(
      node,
      score && createElement("b", score),
      createElement(icon),
      createElement("span", text),
    );
  }
  if (error !== serverStatus.error || status.missing_file !== serverStatus.missing_file) {
    const retryButton = !isOffline && createButton("Try again", () => callApi("reload_project"));
    const notice = createElement(
      "div.notice.failure",
      { role: "alert" },
      createElement("span", error),
      status.missing_file && renderCreateButton(status.missing_file),
      retryButton,
    );
    setChildren(getElement("#notices"), error && notice);
  }
}

/** The ablation takes one fit for each source, so it is requested last, and only when visible. */
async function loadAblation() {
  isAblationRequested = true;
  const response = await callApi("get_summary", { ablation: true });
  if (response.project.version !== project.version) return;
  setSummary(response.summary);
  if (isShowingAblation()) renderRoute();
}

export async function refreshProject() {
  /** @type {PollResult} */
  const status = await callApi("get_status").catch((error) => ({
    ...serverStatus,
    activity: null,
    error: error.message,
    isOffline: true,
  }));
  // A restarted server reuses version numbers.
  isSummaryStale ||= status.isOffline || status.version !== project?.version;
  const isFirstLoad = !summary;
  const loadsSummary = isSummaryStale && status.version && !status.isOffline;
  if (loadsSummary) {
    const response = await callApi("get_summary");
    setSummary(response.summary);
    project = response.project;
    isSummaryStale = isAblationRequested = false;
  }
  const hasEndModelChanged =
    JSON.stringify(status.end_model) !== JSON.stringify(serverStatus.end_model);
  renderStatus(status);
  serverStatus = status;
  if (!summary) await renderStartup(status);
  if (loadsSummary || (hasEndModelChanged && getRoute().view === "more")) renderRoute(isFirstLoad);
  const isIdle = !status.activity && !status.isOffline;
  if (summary?.gold && !isAblationRequested && isIdle && isShowingAblation()) loadAblation();
}

export async function pollServer() {
  for (;;) {
    await refreshProject().catch((error) => error instanceof ApiError || reportError(error));
    // On the Label screen, each save schedules a refit that the user does not wait for.
    const isWaiting = serverStatus.activity && getRoute().view !== "label";
    const interval = isWaiting ? POLL_INTERVAL_MS.busy : POLL_INTERVAL_MS.idle;
    await new Promise((resolve) => setTimeout(resolve, interval));
  }
}

export function renderEndModelPanel() {
  const status = serverStatus.end_model;
  if (!status || !summary.task.compares_end_model) return null;
  const doneCount = status.done_count;
  const description = status.exists
    ? "The model often finds what the rules miss, and overrules their slips."
    : "Once the workflow has trained a model, it can be compared with the rules here.";
  const progress = doneCount
    ? `It has labelled ${formatNumber(doneCount)} of ${formatCount(status.total_count, "document")} …`
    : "Loading the model …";
  const resultLink = createLink(
    `Read the disagreements (${formatCount(doneCount, "document")} compared)`,
    "documents",
    { show: "disagrees" },
  );
  const startButton = createButton(
    doneCount ? "Compare the new model" : "Compare with the trained model",
    () => callApi("start_end_model"),
    { "data-key": "compare" },
  );
  const canStart = status.exists && !status.is_running && (!doneCount || status.is_outdated);
  return createPanel(
    "Where the trained model disagrees",
    createNote(description),
    status.error && createElement("p.error", status.error),
    status.is_running && createNote(progress),
    createElement("div.row", doneCount > 0 && resultLink, canStart && startButton),
  );
}
