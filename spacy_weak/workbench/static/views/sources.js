import { createElement, createNote, createPanel } from "../dom.js";
import { addSign, formatCount, formatNumber, formatPercent } from "../format.js";
import { createLabelTag, getLabelNames } from "../labels.js";
import { createStatelessView, updateRoute } from "../router.js";
import { summary } from "../state.js";
import {
  createHeatMap,
  createMeter,
  createScoreColumns,
  createSortableTable,
  toPercentCell,
} from "../tables.js";
import { hasLabelsAndVetoes, linkToMatches } from "./filters.js";

const LEVEL_PREFIXES = { entity: "", token: "Token " };

const renderSourceName = (name) => createElement("span.source-name", name);

/**
 * Link to the row's `count` votes that pass `filters`. Only a subrow has a label.
 * @type {(content: unknown, row: SourceRow, count?: number, filters?: RouteUpdate, title?: string) => unknown}
 */
function linkToVotes(content, { source, label }, count, filters, title) {
  const params = { source, vote: label && `label:${label}`, ...filters };
  return linkToMatches(content, params, count, title);
}

/** @type {(fraction: number | null, row: SourceRow) => unknown} */
function renderAcceptance(fraction, row) {
  const lostCount = Math.round(row.votes * (1 - (fraction ?? 1)));
  const title = `Show the ${formatCount(lostCount, "vote")} that lost`;
  return linkToVotes(createMeter(fraction), row, lostCount, { fate: "lost" }, title);
}

/**
 * Link a precision to the mistakes that lower it. Only vetoes have their link at the token level.
 * @type {(precision: number | null, row: SourceRow, level: string) => unknown}
 */
function renderPrecision(precision, row, level) {
  const text = formatPercent(precision);
  const linkedLevel = row.gold?.entity.precision == null ? "token" : "entity";
  if (precision == null || precision === 1 || level !== linkedLevel) return text;
  const excludesVetoes = level === "entity" && hasLabelsAndVetoes(row);
  const filters = { gold: "mistake", ...(excludesVetoes && { vote: "positive" }) };
  return linkToVotes(text, row, undefined, filters, "Show its mistakes");
}

/** @type {(value: number | null, row: SourceRow) => unknown} */
function renderReliability(value, row) {
  const interval = row.reliability_interval?.map((bound) => formatPercent(bound, 0)).join("–");
  return value != null && [formatPercent(value, 0), createElement("small", ` ${interval}`)];
}

function renderAblation(change) {
  if (change == null) return null;
  return createElement(change >= 0.005 ? "span.harmful" : "span", addSign(formatPercent(change)));
}

/** @type {(title: string, hint: string, modifier?: string) => Column<SourceRow>} */
function createMeterColumn(title, hint, modifier) {
  return {
    title,
    hint,
    getValue: (row) => row[title.toLowerCase()],
    render: (value) => createMeter(value, modifier),
  };
}

function createSourceColumns() {
  const units = `${summary.task.coverage_noun}s`;
  /** @type {Column<SourceRow>[]} */
  const columns = [
    {
      title: "Source",
      isText: true,
      getValue: (row) => row.source,
      render: (name, row) => !row.label && linkToVotes(renderSourceName(name), row, row.votes),
    },
    {
      title: "Labels",
      isText: true,
      getValue: (row) => Object.keys(row.labels).join(" "),
      render: (_, row) => createElement("span.tags", Object.keys(row.labels).map(createLabelTag)),
    },
    {
      title: "Votes",
      getValue: (row) => row.votes,
      render: (count, row) => linkToVotes(formatNumber(count), row, count),
    },
    createMeterColumn("Coverage", `Share of the ${units} it saw that it votes on`),
    createMeterColumn("Overlap", `Share of its ${units} that another source labels too`),
    createMeterColumn(
      "Conflict",
      `Share of its ${units} on which another source contradicts it`,
      ".bad",
    ),
    {
      title: "Alone",
      hint: "Votes that no other source's label touches",
      getValue: (row) => row.only,
      render: (count, row) => linkToVotes(formatNumber(count), row, count, { fate: "alone" }),
    },
    {
      title: "Accepted",
      hint: "Share of its votes that the label model agrees with exactly",
      getValue: (row) => row.accepted,
      render: renderAcceptance,
    },
    {
      title: "Reliability",
      hint:
        "The model's estimate of how often it is exactly right, with an interval; " +
        "empty where other sources check too few of its votes",
      getValue: (row) => row.reliability,
      render: renderReliability,
    },
    {
      title: "Weight",
      hint: "Mean weight of a vote; less than 1 where it repeats other sources",
      getValue: (row) => row.weight,
      render: (value) => value?.toFixed(2),
    },
  ];
  if (!summary.gold) return columns;
  for (const level of summary.task.score_levels) {
    const [precision, ...others] = createScoreColumns(
      LEVEL_PREFIXES[level],
      (row) => row.gold?.[level],
    );
    columns.push(
      { ...precision, render: (value, row) => renderPrecision(value, row, level) },
      ...others,
    );
  }
  columns.push({
    title: "F1 without",
    hint: "Change in the model's F1 when it is fitted without this source",
    hasDivider: true,
    getValue: (row) => row.without,
    render: renderAblation,
  });
  return columns;
}

/** @param {boolean} showsLabelRows */
function renderSourceTable(showsLabelRows) {
  /** @param {SourceRow} row */
  function getLabelRows(row) {
    const entries = Object.entries(row.labels);
    if (!showsLabelRows || entries.length < 2) return [];
    return entries.map(([label, subrow]) => ({
      ...subrow,
      source: row.source,
      label,
      labels: { [label]: subrow },
    }));
  }
  const toggle = createElement("input", {
    type: "checkbox",
    name: "each",
    checked: showsLabelRows,
    "data-key": "each",
    onchange: () => updateRoute({ each: !showsLabelRows && "1" }, true),
  });
  const goldNote =
    summary.gold &&
    ` Scores are on ${formatCount(summary.gold.docs, "gold document")}; ` +
      "a source's recall is on the labels that it votes.";
  const rows = summary.sources.toSorted((a, b) => Number(!a.votes) - Number(!b.votes));
  return createElement(
    "section.panel",
    createElement(
      "div.row",
      createNote("Shares are in percent.", goldNote),
      createElement("label.end", toggle, " a row for each label"),
    ),
    createSortableTable("sources", createSourceColumns(), rows, getLabelRows),
  );
}

function renderAgreement() {
  const { sources, fractions } = summary.agreement;
  const isTruncated = sources.length < summary.sources.filter((row) => row.votes).length;
  const criterion = summary.task.predicts_bounds ? "span and label" : "label";
  const note = createNote(
    `The share of the row's votes that the column casts too, with the same ${criterion}.`,
    isTruncated && ` These are the ${sources.length} sources with most votes.`,
  );
  const getCell = (row, column) => (row === column ? null : toPercentCell(fractions[row][column]));
  return createPanel(
    "Agreement",
    note,
    createHeatMap("agreement", sources.map(renderSourceName), sources, getCell),
  );
}

/** @param {SourceRow} source */
function renderLearnedMatrix({ source, labels }) {
  const names = getLabelNames();
  const fractions = Object.values(labels).map(({ confusion }) =>
    names.map((name) => confusion[name]),
  );
  const getCell = (row, column) =>
    toPercentCell(fractions[row][column] ?? 1 - fractions[row].reduce((a, b) => a + b));
  const columnTitles = summary.task.predicts_bounds ? [...names, "none"] : names;
  const matrix = createHeatMap(
    source,
    Object.keys(labels).map(createLabelTag),
    columnTitles,
    getCell,
  );
  return createElement("div", createElement("h4", source), matrix);
}

function renderLearnedConfusions() {
  const note = createNote(
    "When a source votes the row's label, what the model believes that " +
      `${summary.task.prediction_noun} to be, in percent. ` +
      "A source is left out if the others check too few of its votes.",
  );
  const matrices = summary.sources
    .filter((row) => row.reliability != null)
    .map(renderLearnedMatrix);
  return createPanel("Learned confusions", note, createElement("div.matrices", matrices));
}

export const sourcesView = createStatelessView("Sources", (params) => [
  renderSourceTable(Boolean(params.each)),
  createElement("div.pair", renderAgreement(), renderLearnedConfusions()),
]);
