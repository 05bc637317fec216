import { createElement, createMetric, createNote } from "../dom.js";
import { formatCount, formatNumber, formatPercent } from "../format.js";
import { applyLabelColor, createLabelTag } from "../labels.js";
import { createLink } from "../router.js";
import { project } from "./project.js";

/** @param {MatchView} example */
function renderMatch({ key, start, label, before, match, after, etf }) {
  const content = [before, applyLabelColor(createElement("b", match), label), after];
  return createElement(
    "li",
    createLink(content, "documents", { doc: key, from: start > 300 && start - 30 }),
    etf && createElement("details", createElement("summary", "ETF"), createElement("pre", etf)),
  );
}

/** @param {LabelChange} change */
function renderLabelChange({ text, old_label: oldLabel, new_label: newLabel, count }) {
  const renderLabel = (label) =>
    label === null ? createElement("small", "none") : createLabelTag(label);
  const target =
    oldLabel === newLabel ? createElement("small", "other bounds") : renderLabel(newLabel);
  return createElement(
    "tr",
    createElement("td.text.wrap", text),
    createElement("td", renderLabel(oldLabel), " → ", target),
    createElement("td", `${formatNumber(count)}×`),
  );
}

/** @param {PreviewScores} scores */
function renderPreviewScores({
  precision,
  match_count: matchCount,
  f1_before: before,
  f1_after: after,
}) {
  const selector = ["span.down", "span", "span.up"][Math.sign(after - before) + 1];
  return [
    createMetric(
      precision == null ? "–" : `${formatPercent(precision)}%`,
      `right, of ${formatCount(matchCount, "match")} in the gold`,
    ),
    createMetric(
      [`${formatPercent(before)} → `, createElement(selector, formatPercent(after))],
      "F1 on the gold",
    ),
  ];
}

/** @param {ExampleCheck[]} checks */
function renderExampleChecks(checks) {
  const failures = checks.filter((check) => check.error);
  return createElement(
    "div.example-checks",
    createElement(
      "h4",
      `Examples that pass: ${checks.length - failures.length} of ${checks.length}`,
    ),
    failures.map(({ text, error }) => createElement("p.error", `“${text}”: ${error}.`)),
  );
}

/** @type {(result: PreviewResult, file: RuleFileView) => unknown} */
export function renderPreview(result, file) {
  const { totals, scores, changes, is_done: isDone, match_count: matchCount } = result;
  const suffix = isDone ? "" : " so far";
  // An example has no matches of its own: it changes which phrases its source votes on.
  const nouns = file.rule_type === "examples" ? ["new vote", "new votes"] : ["match", "matches"];
  const matchNoun = nouns[matchCount === 1 ? 0 : 1];
  const changeCounts = [
    createElement("span.up", `+${formatNumber(totals.added)}`),
    createElement("span.down", ` −${formatNumber(totals.removed)}`),
    ` ~${formatNumber(totals.changed)}`,
  ];
  const matchList = matchCount
    ? createElement("ul.matches", result.examples.map(renderMatch))
    : createNote(`None${suffix}.`, file.rule_type === "words" && " Entries match whole words.");
  const weightHint = [
    " The labels agree with it already, or other votes outweigh it: see ",
    createElement("code", "weights"),
    ` in ${project.labeller}.`,
  ];
  const changeList = changes.length
    ? createElement("table.changes", createElement("tbody", changes.map(renderLabelChange)))
    : createNote("None.", isDone && matchCount > 0 && weightHint);
  return [
    !isDone &&
      createElement("progress", {
        value: result.progress,
        "aria-label": "How much of the corpus has been searched",
      }),
    result.example_checks.length > 0 && renderExampleChecks(result.example_checks),
    createElement(
      "div.metrics",
      createMetric(
        formatNumber(matchCount),
        `${matchNoun} in ${formatCount(result.doc_count, "document")}${suffix}`,
      ),
      createMetric(changeCounts, "labels added, removed, changed"),
      scores && renderPreviewScores(scores),
    ),
    createElement(
      "div.pair",
      createElement("div", createElement("h4", "Matches"), matchList),
      createElement("div", createElement("h4", "Labels that change"), changeList),
    ),
  ];
}
