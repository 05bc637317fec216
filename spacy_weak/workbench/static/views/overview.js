import { createElement, createMetric, createNote, createPanel } from "../dom.js";
import { formatCount, formatNumber, formatPercent } from "../format.js";
import { createLabelTag, getLabelNames } from "../labels.js";
import { createStatelessView } from "../router.js";
import { summary } from "../state.js";
import { createHeatMap, createMeter, createScoreColumns, createSortableTable } from "../tables.js";
import { linkToMatches } from "./filters.js";

const VISIBLE_FINDING_COUNT = 5;
const SEVERE_FINDINGS = ["model_loses", "harmful", "low_precision", "no_source"];

function renderMetrics() {
  const { gold, task, labels, undecided, unvoted } = summary;
  const predictionCount = labels.reduce((total, row) => total + row.decided, 0);
  const unvotedCaption = `${task.instance_noun}s with no vote (${formatPercent(summary.unvoted_share)}%)`;
  const createCountMetric = (count, caption, show) =>
    linkToMatches(createMetric(formatNumber(count), caption), { show }, count);
  return createElement(
    "div.metrics",
    gold && createMetric(formatPercent(gold.model.entity.f1), "F1, label model"),
    gold && createMetric(formatPercent(gold.majority.entity.f1), "F1, majority vote"),
    createCountMetric(predictionCount, "labels given", "accepted"),
    createCountMetric(undecided, "undecided", "undecided"),
    createCountMetric(unvoted, unvotedCaption, "unvoted"),
  );
}

function renderFindings() {
  const items = summary.findings.map(({ kind, text }) =>
    createElement(SEVERE_FINDINGS.includes(kind) ? "li.severe" : "li", text),
  );
  const collapsed = items.slice(VISIBLE_FINDING_COUNT);
  return createPanel(
    "What to look at",
    createElement("ul.findings", items.slice(0, VISIBLE_FINDING_COUNT)),
    collapsed.length > 0 &&
      createElement(
        "details",
        createElement("summary", `${collapsed.length} more`),
        createElement("ul.findings", collapsed),
      ),
  );
}

function renderLabelTable() {
  const { gold, task } = summary;
  /** @type {Column<LabelRow>[]} */
  const columns = [
    {
      title: "Label",
      isText: true,
      getValue: (row) => row.label,
      render: (label, row) => linkToMatches(createLabelTag(label), { label }, row.decided),
    },
    {
      title: "Given",
      getValue: (row) => row.decided,
      render: (count, { label }) => linkToMatches(formatNumber(count), { label }, count),
    },
    {
      title: "Coverage",
      hint: `Share of the ${task.coverage_noun}s that have a vote for it`,
      getValue: (row) => row.coverage,
      render: (fraction) => createMeter(fraction),
    },
    {
      title: "Sources",
      getValue: (row) => row.sources.length,
      render: (count, row) => createElement("span", { title: row.sources.join(", ") }, count),
    },
  ];
  if (gold) {
    columns.push(
      ...createScoreColumns("Model ", (row) => gold.model.labels[row.label]?.entity),
      ...createScoreColumns("Vote ", (row) => gold.majority.labels[row.label]?.entity),
    );
  }
  const description = gold
    ? "Precision, recall and F1 of the label model and of the majority vote, " +
      `on ${formatCount(gold.docs, "gold document")}.`
    : "With gold to measure with, each label also gets its precision, recall and F1.";
  return createPanel(
    "Labels",
    createNote(description),
    createSortableTable("labels", columns, summary.labels),
  );
}

/**
 * @param {string} title
 * @param {Confusion[]} confusions
 * @param {boolean} hasLinks Whether a cell links to its documents.
 */
function renderConfusionMatrix(title, confusions, hasLinks) {
  const labels = getLabelNames().filter((label) =>
    confusions.some(({ gold, given }) => gold === label || given === label),
  );
  const byGoldLabel = Map.groupBy(confusions, ({ gold }) => gold);
  const rowLabels = byGoldLabel.has(null) ? [...labels, null] : labels;
  const isBoundsError = ({ verdict, gold, given }) => verdict === "wrong" && gold === given;
  const columns = labels.map((label) => ({
    name: label,
    matches: (confusion) => confusion.given === label && !isBoundsError(confusion),
  }));
  if (summary.task.predicts_bounds) columns.push({ name: "other bounds", matches: isBoundsError });
  columns.push({ name: "missed", matches: ({ given }) => given === null });

  function getCell(rowIndex, columnIndex) {
    const row = byGoldLabel.get(rowLabels[rowIndex]) ?? [];
    const confusion = row.find(columns[columnIndex].matches);
    if (!confusion) return null;
    const { gold, given, verdict, count } = confusion;
    const fraction = count / row.reduce((total, cell) => total + cell.count, 0);
    const params = { gold: verdict, truth: gold, label: given };
    return {
      intensity: gold === null ? 0.3 : 0.1 + 0.8 * fraction,
      content: hasLinks ? linkToMatches(formatNumber(count), params, count) : formatNumber(count),
      isError: verdict !== "right",
    };
  }

  const rowTitles = rowLabels.map((label) => (label === null ? "spurious" : createLabelTag(label)));
  const columnTitles = columns.map(({ name }) => name);
  return createPanel(
    title,
    createNote("Each row is a gold label, and each column the label that it got."),
    createHeatMap(title, rowTitles, columnTitles, getCell),
  );
}

export const overviewView = createStatelessView("Overview", () => {
  const { docs, tokens, sources, aggregator, findings, gold } = summary;
  return [
    createNote(
      `${formatCount(docs, "document")}, ${formatCount(tokens, "token")} and ` +
        `${formatCount(sources.length, "source")}, merged by ${aggregator}.`,
    ),
    renderMetrics(),
    findings.length > 0 && renderFindings(),
    renderLabelTable(),
    gold &&
      createElement(
        "div.pair",
        renderConfusionMatrix("Confusions of the label model", gold.model.confusions, true),
        renderConfusionMatrix("Confusions of the majority vote", gold.majority.confusions, false),
      ),
  ];
});
