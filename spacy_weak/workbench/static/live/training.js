// The Train view, the run's status in the header, and the trained model's guesses.

import {
  createButton,
  createElement,
  createMetric,
  createNote,
  createPanel,
  findElement,
  getElement,
  setChildren,
} from "../dom.js";
import { formatCount, formatNumber, formatPercent } from "../format.js";
import { createLink, getRoute, renderRoute } from "../router.js";
import { getExcerptEnd } from "../spans.js";
import { summary } from "../state.js";
import { ApiError, callApi } from "./api.js";

const TRAINING_POLL_INTERVAL_MS = 1000;
// By the stage names of `spacy weak evaluate`.
const STAGE_TITLES = { "label model": "Rules", "trained model": "End model", pipeline: "Pipeline" };
const RESULT_TITLES = {
  finished: "Training finished",
  failed: "Training failed",
  cancelled: "Training cancelled",
};

/** @type {TrainingStatus | undefined} Undefined until the project is loaded. */
let trainingStatus;
let trainingRequestCount = 0;
let isResultUnseen = false;

/** @param {number} seconds */
function formatDuration(seconds) {
  if (seconds < 90) return formatCount(Math.max(Math.round(seconds), 1), "second");
  const minutes = Math.round(seconds / 60);
  return minutes < 120 ? formatCount(minutes, "minute") : `${(minutes / 60).toFixed(1)} hours`;
}

/** @param {RunProgress} progress */
const describeStep = ({ steps, step_index: index }) => `step ${index + 1} of ${steps.length}`;

/** @param {RunProgress} progress */
function describeTimeLeft({ seconds_left: secondsLeft, later_seconds: laterSeconds }) {
  const current = secondsLeft
    ? `About ${formatDuration(secondsLeft)} left in this step.`
    : "This step has no estimate yet.";
  if (!laterSeconds) return current;
  return `${current} The later steps took ${formatDuration(laterSeconds)} in the last run.`;
}

/** @param {GuessStatus} guesses */
const describeGuessModel = ({ stage, run_number: runNumber }) =>
  `the ${STAGE_TITLES[stage].toLowerCase()} of run ${runNumber}`;

/** @param {RunProgress} progress */
function renderRunningStep(progress) {
  const steps = progress.steps.map((name, index) =>
    createElement(
      index < progress.step_index ? "li.done" : "li",
      { "aria-current": index === progress.step_index && "step" },
      name,
    ),
  );
  const percent = progress.fraction == null ? "" : `${formatPercent(progress.fraction, 0)}% done. `;
  return [
    createElement("ol.steps", steps),
    createElement("progress", { value: progress.fraction, "aria-label": describeStep(progress) }),
    createElement("p", progress.description),
    createNote(percent, describeTimeLeft(progress)),
    createNote(progress.log.at(-1)),
  ];
}

/** @param {RunProgress | null} progress */
function renderRunProgress(progress) {
  if (!progress) return null;
  if (progress.result === "running") return renderRunningStep(progress);
  if (progress.result !== "failed") return createNote(`${RESULT_TITLES[progress.result]}.`);
  const log = progress.log.length > 0 && createElement("pre", progress.log.join("\n"));
  const message = createElement("div", createElement("b", progress.error), log);
  return createElement("div.notice.failure", { role: "alert" }, message);
}

/** @type {(run: TrainingRun, stage: string) => HTMLElement} */
function renderScoreCell(run, stage) {
  if (!run.scores[stage]) return createElement("td", "–");
  const { score, interval } = run.scores[stage];
  return createElement(
    "td",
    createElement(stage === run.best_stage ? "b" : "span", formatPercent(score)),
    interval && createElement("small", interval.map((x) => formatPercent(x, 0)).join("–")),
  );
}

/** @param {TrainingRun[]} runs */
function renderRunHistory(runs) {
  const scoredRuns = runs.filter((run) => Object.keys(run.scores).length);
  const latest = scoredRuns.at(-1);
  const hasOtherDev = (run) => scoredRuns.includes(run) && run.dev_hash !== latest?.dev_hash;
  const rows = runs.map((run, index) =>
    createElement(
      hasOtherDev(run) ? "tr.other-dev" : "tr",
      createElement("th", { scope: "row" }, index + 1, hasOtherDev(run) && " *"),
      Object.keys(STAGE_TITLES).map((stage) => renderScoreCell(run, stage)),
      createElement("td.divided", formatNumber(run.train_count)),
      createElement("td", formatNumber(run.dev_count)),
      createElement(
        "td.text.divided",
        new Date(run.start_time).toLocaleString("en", { dateStyle: "medium", timeStyle: "short" }),
      ),
    ),
  );
  const titles = ["Run", ...Object.values(STAGE_TITLES), "Train gold", "Dev gold", "Started"];
  const headers = titles.map((title) =>
    createElement(title === "Started" ? "th.text" : "th", { scope: "col" }, title),
  );
  const table = createElement(
    "table",
    { id: "runs" },
    createElement("thead", createElement("tr", headers)),
    createElement("tbody", rows.toReversed()),
  );
  const attributes = { tabindex: 0, role: "region", "aria-label": "Runs", "data-key": "runs" };
  return createPanel(
    "Scores",
    createNote(
      latest
        ? `${latest.metric} on the dev gold, with 95% intervals from ten texts on. The recommended stage is in bold.`
        : "A run has scores only if there is dev gold.",
    ),
    createElement("div.scroll", attributes, table),
    runs.some(hasOtherDev) &&
      createNote("* Scored on other dev gold than the latest scores, and so not comparable."),
  );
}

/** @param {DevSizeEstimate} estimate */
function renderDevSize(estimate) {
  const current =
    estimate.margin == null
      ? "There is no dev gold yet."
      : `On your ${formatCount(estimate.dev_count, "dev text")}, a difference of less than ` +
        `${formatPercent(estimate.margin, estimate.margin < 0.1 ? 1 : 0)} points can be chance.`;
  const method = estimate.measured_count
    ? `Estimated from the differences between the stages on ${estimate.measured_count} dev texts`
    : "Until a run has measured how much the scores vary, this assumes one label for each text, " +
      `and that only one of two models is right on ${formatPercent(estimate.assumed_discordance, 0)}% of them`;
  const metrics = estimate.required_counts.map(([difference, count]) =>
    createMetric(
      formatNumber(Number(count.toPrecision(2))),
      `texts for ${formatPercent(difference, 0)} points`,
    ),
  );
  const link = createLink(
    "Label dev texts",
    "label",
    { purpose: "measure" },
    { "data-key": "dev" },
  );
  return createPanel(
    "Dev texts needed",
    createElement("p", current, " ", link),
    createElement("div.metrics", metrics),
    createNote(`${method}, at 95% confidence.`),
  );
}

/** @param {GuessStatus | null} guesses */
function renderGuessSource(guesses) {
  if (!guesses) return createNote("The guesses under Label come from the current rules.");
  const model = describeGuessModel(guesses);
  if (guesses.error) return createElement("p.error", `Cannot use ${model}: ${guesses.error}`);
  if (!guesses.is_ready) return createNote(`Loading ${model}, for the guesses under Label …`);
  return createNote(
    `The train queue's guesses come from ${model}, and the dev queue's from the current rules.`,
  );
}

function mountTraining() {
  /** @param {"start_training" | "cancel_training"} endpoint */
  const createRunButton = (text, endpoint, attributes) =>
    createButton(
      text,
      async ({ currentTarget }) => {
        if (currentTarget.ariaDisabled === "true") return;
        currentTarget.ariaDisabled = "true"; // unlike `disabled`, this keeps the focus
        await callApi(endpoint).finally(() => (currentTarget.ariaDisabled = null));
        if (endpoint === "start_training") currentTarget.ariaDisabled = "true";
        await refreshTraining();
      },
      attributes,
    );
  // Two buttons, so that a double click on Train cannot cancel.
  const startButton = createRunButton("Train", "start_training", { class: "primary" });
  const cancelButton = createRunButton("Cancel", "cancel_training", {});
  const goldNote = createNote();
  const [progressNode, historyNode, devSizeNode] = [0, 1, 2].map(() => createElement("div"));
  const renderedJson = new Map();

  /** Render only changed data, so that scroll offsets and selected text are kept. */
  function renderIfChanged(node, data, render) {
    if (renderedJson.get(node) === JSON.stringify(data)) return;
    renderedJson.set(node, JSON.stringify(data));
    setChildren(node, render());
  }

  function update() {
    if (!trainingStatus) return refreshTraining();
    const { progress, runs, guesses, history_error: error, dev_size: devSize } = trainingStatus;
    const isRunning = progress?.result === "running";
    const hadFocus = document.activeElement === cancelButton;
    startButton.ariaDisabled = String(isRunning);
    cancelButton.hidden = !isRunning;
    if (hadFocus && !isRunning) startButton.focus();
    goldNote.textContent = isRunning
      ? "You can go on labelling. What you save now is used by the next run."
      : `Runs the project's workflow with ${formatCount(trainingStatus.train_count, "train text")} ` +
        `and ${formatCount(devSize.dev_count, "dev text")} of gold.`;
    const shownProgress = isRunning ? progress : { ...progress, seconds_left: null };
    renderIfChanged(progressNode, shownProgress, () => renderRunProgress(progress));
    renderIfChanged(historyNode, [runs, guesses, error], () => [
      error && createElement("div.notice.failure", error),
      runs.length > 0 && [renderRunHistory(runs), renderGuessSource(guesses)],
    ]);
    renderIfChanged(devSizeNode, devSize, () => renderDevSize(devSize));
    isResultUnseen = false;
    return renderTrainingLink();
  }

  const buttons = createElement("div.row", startButton, cancelButton);
  const controls = createElement("section.panel", goldNote, buttons, progressNode);
  const title = createElement("h2", "Train");
  const node = createElement("div.narrow.training", title, controls, historyNode, devSizeNode);
  return { node, update };
}

/** Show the run's step in the header, and then its result until the Train view is opened. */
function renderTrainingLink() {
  const progress = trainingStatus?.progress;
  const link =
    findElement("#training-link") ?? createLink("", "train", {}, { id: "training-link" });
  if (!progress || (progress.result !== "running" && !isResultUnseen)) return link.remove();
  const text = RESULT_TITLES[progress.result] ?? `Training: ${describeStep(progress)}`;
  if (link.textContent !== text) link.textContent = text;
  if (!link.isConnected) getElement("#status").before(link);
}

async function refreshTraining() {
  const requestNumber = ++trainingRequestCount;
  const status = await callApi("get_training_status");
  if (requestNumber !== trainingRequestCount) return;
  isResultUnseen ||= status.progress?.result === "running";
  trainingStatus = status;
  if (getRoute().view === "train") await renderRoute();
  else renderTrainingLink();
}

export async function pollTraining() {
  for (;;) {
    if (summary)
      await refreshTraining().catch((error) => error instanceof ApiError || reportError(error));
    const interval = trainingStatus ? TRAINING_POLL_INTERVAL_MS : TRAINING_POLL_INTERVAL_MS / 10;
    await new Promise((resolve) => setTimeout(resolve, interval));
  }
}

/** @type {(doc: DocumentView, spans: LabelledSpan[], model: GuessStatus) => DocumentView} */
function replaceCandidates(doc, spans, model) {
  const candidates = spans
    .filter(({ start, end }) => doc.start < end && start < getExcerptEnd(doc))
    .map((span) => ({
      ...span,
      status: "accepted",
      sentence: `${span.label} is the guess of ${describeGuessModel(model)}.`,
      score: 1,
      total: 0,
      contributions: [],
      competitors: [],
    }));
  return { ...doc, candidates, default_label: null };
}

/**
 * Replace the candidates of train texts by the best stage's predictions, where those are ready.
 * The server predicts the others for a later call. Dev texts keep the label model's candidates.
 * @type {(docs: DocumentView[], split: Split) => Promise<DocumentView[]>}
 */
export async function applyGuesses(docs, split) {
  if (split !== "train") return docs;
  const status = trainingStatus ?? (await callApi("get_training_status"));
  const model = status.guesses;
  if (!model) return docs;
  const spansByKey = await callApi("get_guesses", { keys: docs.map(({ key }) => key) });
  return docs.map((doc) =>
    spansByKey[doc.key] ? replaceCandidates(doc, spansByKey[doc.key], model) : doc,
  );
}

export const trainingView = { title: "Train", mount: mountTraining };
