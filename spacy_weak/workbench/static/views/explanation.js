import { createElement, createNote } from "../dom.js";
import { addSign } from "../format.js";
import { createLabelTag } from "../labels.js";
import { quotePhrase } from "../spans.js";
import { backend, summary } from "../state.js";

const STANCE_TITLES = {
  for: "Voted for it",
  bounds: "Voted for other bounds",
  against: "Voted against it",
  "": "Other evidence",
};

/** @param {ContributionView[]} contributions */
function renderContributions(contributions) {
  const maxMagnitude = Math.max(...contributions.map(({ value }) => Math.abs(value)), 0.01);
  return Object.entries(STANCE_TITLES).map(([polarity, title]) => {
    const selector = `tr.${polarity || "other"}`;
    const rows = contributions
      .filter((contribution) => contribution.polarity === polarity)
      .map(({ name, value, description }) => {
        const style = `width:${(50 * Math.abs(value)) / maxMagnitude}%`;
        return createElement(
          selector,
          createElement("td.text", name, createElement("small", description)),
          createElement("td.magnitude", createElement(value < 0 ? "i.down" : "i.up", { style })),
          createElement("td", addSign(value.toFixed(2))),
        );
      });
    const header = createElement(selector, createElement("th.text", { colspan: 3 }, title));
    return rows.length > 0 && [header, rows];
  });
}

/**
 * Render the evidence for and against a candidate's label.
 * @param {DocumentView} doc
 * @param {CandidateView} candidate
 */
export function renderExplanation(doc, candidate) {
  const { contributions, competitors, total, score } = candidate;
  const totalRow = createElement(
    "tr.total",
    createElement("td.text", { colspan: 2 }, `In all (${summary.unit})`),
    createElement("td", addSign(total.toFixed(2))),
  );
  const hasPositiveOpposition =
    summary.task.predicts_bounds &&
    contributions.some(({ polarity, value }) => polarity === "against" && value > 0);
  return [
    createElement("h3", quotePhrase(doc, candidate), " ", createLabelTag(candidate.label)),
    createElement("p.sentence", candidate.sentence),
    backend.renderPhraseActions?.(doc, candidate),
    createElement(
      "table.contributions",
      createElement("tbody", renderContributions(contributions), totalRow),
    ),
    createNote(
      `That gives a score of ${score.toFixed(2)}.`,
      hasPositiveOpposition &&
        " A vote against can still add a little: it says that something is here.",
    ),
    competitors.map(({ text, label, probability }) =>
      createNote(
        `${label === candidate.label ? "Other bounds" : "Rival"}: “${text}” as `,
        createLabelTag(label),
        `, probability ${probability}`,
      ),
    ),
  ];
}
