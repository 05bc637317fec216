"""`explain`: the contribution of each vote, abstention and feature to the score of a label."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from html import escape
from typing import Any

import numpy as np
from spacy import displacy
from spacy.tokens import Doc, Span

from ..errors import WeakError, describe_doc, format_suggestion
from ..models.estimator import AggregatorLike, validate_aggregator
from ..models.spans.preprocessing import ABBREVIATIONS
from ..tokens.posterior import ACCEPTED, UNDECIDED, UNVOTED, Posterior
from ..tokens.votes import Vote, Votes
from ..util.arrays import Bools, Floats, Ints, compute_log_odds
from .aggregation_result import AggregationResult
from .formatting import load_template
from .lf_statistics import compute_conflict_matrix

_COMPETITOR_WINDOW = 40  # candidates on each side
_MAX_COMPETITORS = 5
_MIN_COMPETITOR_PROBABILITY = 0.01
_MIN_SENTENCE_VALUE = 0.3  # `sentence` omits an abstention or a feature that contributes less
_MAX_SENTENCE_NAMES = 4
_MAX_QUOTED_TOKENS = 12
_HTML_CONTEXT_TOKENS = 20
_FEATURE_DESCRIPTIONS = {
    "prior": "how common the label is",
    "shape": "how the span and its neighbours look",
    "words": "the same words elsewhere",
    "alternatives": "the number of alternatives",
    ABBREVIATIONS: "the abbreviation's long form",
}
_STATUS_TEXTS = {"accepted": "Labelled", "undecided": "Perhaps", "rejected": "Not labelled"}


@dataclass
class Contribution:
    """What one source or one feature of the label model adds to a score.

    `role` is "voted", "silent" (the source abstained), "unseen" (it was not applied to the Doc),
    "ignored" or "model" (a feature). The polarity is "for" if a vote supports the label on exactly
    this span, "against" if one rules it out, "bounds" if one supports it with other bounds, and
    otherwise "". It is independent of the sign of `value`.
    """

    name: str
    role: str
    value: float
    votes: list[Vote] = field(default_factory=list)
    polarity: str = ""


@dataclass
class Explanation:
    """The score of one label on one span or text, as a sum of contributions.

    `parts` add up to the log-odds of `score`; for a majority vote, to `score` itself.
    """

    start: int
    end: int
    label: str
    score: float
    status: str  # "accepted", "undecided" or "rejected"
    unit: str  # "log-odds" or "share"
    parts: list[Contribution]
    competitors: list[tuple[int, int, str, float]]  # competing candidates, with their probabilities
    doc: Doc = field(repr=False)

    @property
    def total(self) -> float:
        """The sum of the contributions."""
        return sum(part.value for part in self.parts)

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON data of `spacy weak explain --json`."""
        return {
            "start": self.start,
            "end": self.end,
            "label": self.label,
            "score": self.score,
            "status": self.status,
            "unit": self.unit,
            "parts": [
                {
                    "name": x.name,
                    "role": x.role,
                    "value": x.value,
                    "votes": x.votes,
                    "stance": x.polarity,
                }
                for x in self.parts
            ],
            "rivals": self.competitors,
            "text": self.quote(self.start, self.end),
            "sentence": self.sentence,
        }

    @property
    def sentence(self) -> str:
        """The status and its main reasons, as one sentence."""
        supporting = _join_names([x.name for x in self.parts if x.polarity == "for"])
        reasons = [f"{supporting or 'no source'} voted for it"]
        negative = [x for x in self.parts if x.value < -_MIN_SENTENCE_VALUE]
        clauses = {
            "{} voted for other bounds": [x.name for x in self.parts if x.polarity == "bounds"],
            "{} voted against it": [x.name for x in self.parts if x.polarity == "against"],
            "the model infers a vote from {}": [
                x.name for x in self.parts if x.role == "model" and x.votes
            ],
        }
        if self.status != "accepted":
            clauses["{} stayed silent"] = [x.name for x in negative if x.role == "silent"]
            clauses["the model also weighs {}"] = [x.name for x in negative if x.role == "model"]
        reasons += [text.format(_join_names(names)) for text, names in clauses.items() if names]
        return f"{_STATUS_TEXTS[self.status]} {self.label}: {'; '.join(reasons)}."

    def quote(self, start: int, end: int) -> str:
        """Return the text of a token range on one line, truncated if it is long."""
        text = " ".join(self.doc[start : min(end, start + _MAX_QUOTED_TOKENS)].text.split())
        return text + " ..." * (end > start + _MAX_QUOTED_TOKENS)

    def format_votes(self, part: Contribution) -> str:
        """Format a contribution's votes, or its role if it has none."""
        if part.role != "voted":
            return {"unseen": "never saw the document", "model": ""}.get(part.role, part.role)
        return "; ".join(
            label
            if (start, end) == (self.start, self.end)
            else f"{label} on {self.quote(start, end)!r}"
            for start, end, label in part.votes
        )

    def __str__(self) -> str:
        width = max(len(part.name) for part in self.parts)
        return "\n".join(
            [
                self.sentence,
                f"{self.quote(self.start, self.end)!r} as {self.label}: "
                f"{self.status}, score {self.score:.2f}",
                *(
                    f"  {part.value:+6.2f}  {part.name:{width}}  {self.format_votes(part)}".rstrip()
                    for part in self.parts
                ),
                f"  {self.total:+6.2f}  in all ({self.unit})",
                *(
                    f"  rival: {self.quote(start, end)!r} as {label}, probability {probability:.2f}"
                    for start, end, label, probability in self.competitors
                ),
            ]
        )

    def _repr_html_(self) -> str:
        span, margin = self.doc[self.start : self.end], _HTML_CONTEXT_TOKENS
        context = self.doc[max(self.start - margin, 0) : self.end + margin]
        start, end = span.start_char - context.start_char, span.end_char - context.start_char
        entity = {"start": start, "end": end, "label": escape(self.label)}
        return load_template("explanation.html").render(
            explanation=self,
            rows=[(x.value, x.name, x.polarity, self.format_votes(x)) for x in self.parts],
            highlighted_text=displacy.render(
                {"text": context.text, "ents": [entity]}, style="ent", manual=True, jupyter=False
            ),
        )


def _join_names(names: list[str]) -> str:
    if len(names) > _MAX_SENTENCE_NAMES:
        names = [*names[: _MAX_SENTENCE_NAMES - 1], f"{len(names) - _MAX_SENTENCE_NAMES + 1} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def explain(aggregator: AggregatorLike, target: Doc | Span) -> list[Explanation]:
    """Explain the labels that a fitted aggregator gives to a Doc with votes.

    target: a Doc, for all its accepted and undecided labels; or a Span, for the candidate with its
        bounds, or else those that overlap it. If the Span has a label, that label is explained.
    """
    validate_aggregator(aggregator)
    doc, labels = target.doc, aggregator.estimator.labels
    result = AggregationResult(aggregator.estimator, aggregator.read([doc]))
    if isinstance(target, Doc):
        return explain_predictions(result, [doc])[0]
    if target.label_ and target.label_ not in labels:
        raise WeakError(
            f"Unknown label {target.label_!r}. {format_suggestion(target.label_, labels)}"
        )
    explanations = [
        explanation
        for posterior in result.posteriors
        if not target.label_ or target.label_ in posterior.scheme.labels
        for _, explanation in _explain_rows(
            result, posterior, *_find_candidates(result, posterior, target), [doc]
        )
    ]
    if not explanations:
        label = f" {target.label_}" if target.label_ else ""
        raise WeakError(f"No source votes{label} on {target.text!r} in {describe_doc(doc)}.")
    exact = [x for x in explanations if (x.start, x.end) == (target.start, target.end)]
    return exact or explanations


def _find_candidates(
    result: AggregationResult, posterior: Posterior, target: Span
) -> tuple[Ints, Ints]:
    """Return the posterior's rows that overlap `target`, and the label to explain for each."""
    offset = result.start[posterior.doc]
    overlaps = (posterior.start + offset < target.end) & (target.start < posterior.end + offset)
    rows = np.flatnonzero(overlaps & (posterior.status != UNVOTED) & result.voted[posterior.doc])
    if not target.label_:
        return rows, posterior.probability[rows].argmax(1)
    label = posterior.scheme.labels.index(target.label_)
    rows = rows[posterior.probability[rows, label] > 1e-200]
    return rows, np.full(len(rows), label)


def explain_predictions(
    result: AggregationResult,
    docs: Sequence[Doc],
    select: Callable[[Posterior], Bools] | None = None,
) -> list[list[Explanation]]:
    """Return each Doc's explanations, sorted by bounds and label.

    select: returns the mask of the candidates to explain; by default the accepted and undecided.
    """
    by_doc: list[list[Explanation]] = [[] for _ in docs]
    for posterior in result.posteriors:
        mask = select(posterior) if select else posterior.status >= UNDECIDED
        rows = np.flatnonzero(mask & result.voted[posterior.doc])
        for doc_index, explanation in _explain_rows(
            result, posterior, rows, posterior.get_best_labels(rows), docs
        ):
            by_doc[doc_index].append(explanation)
    return [sorted(items, key=lambda x: (x.start, x.end, x.label)) for items in by_doc]


def _explain_rows(
    result: AggregationResult, posterior: Posterior, rows: Ints, labels: Ints, docs: Sequence[Doc]
) -> Iterator[tuple[int, Explanation]]:
    """Yield the Doc index and the explanation for each pair of a row and a label index."""
    evidence, scores = posterior.evidence, posterior.calibrate(posterior.probability[rows, labels])
    used_votes = evidence.votes if evidence else result.votes
    features = (
        evidence.explain(rows, labels) if evidence else {"model": compute_log_odds(scores)[:, None]}
    )
    vote_values = features.pop("vote", np.zeros((len(rows), len(used_votes.sources))))
    source_values = vote_values + features.pop("silence", 0)
    vote_lookup = _VoteLookup(result, used_votes)
    for index, (row, label) in enumerate(zip(rows.tolist(), labels.tolist(), strict=True)):
        instance, name = int(posterior.doc[row]), posterior.scheme.labels[label]
        offset, doc_index = int(result.start[instance]), int(result.doc[instance])
        start, end = int(posterior.start[row]), int(posterior.end[row])
        parts = [
            *vote_lookup.iter_contributions(instance, (start, end, name), source_values[index]),
            *(
                Contribution(_FEATURE_DESCRIPTIONS.get(key, key), "model", float(values[index, 0]))
                for key, values in features.items()
            ),
        ]
        status = "undecided" if posterior.status[row] == UNDECIDED else "rejected"
        is_accepted = posterior.status[row] == ACCEPTED and posterior.label[row] == label
        explanation = Explanation(
            start + offset,
            end + offset,
            name,
            float(scores[index]),
            "accepted" if is_accepted else status,
            evidence.unit if evidence else "log-odds",
            sorted(parts, key=lambda part: (part.role == "model", -abs(part.value), part.name)),
            _find_competitors(posterior, row, label, offset),
            docs[doc_index],
        )
        yield doc_index, explanation


def _find_competitors(
    posterior: Posterior, row: int, label: int, offset: int
) -> list[tuple[int, int, str, float]]:
    """Return the most probable other labels of a candidate and of those that overlap it."""
    doc, start, end = posterior.doc, posterior.start, posterior.end
    window = np.arange(max(row - _COMPETITOR_WINDOW, 0), min(row + _COMPETITOR_WINDOW, len(doc)))
    overlaps = (doc[window] == doc[row]) & (start[window] < end[row]) & (start[row] < end[window])
    competitors = [
        (
            int(start[other]) + offset,
            int(end[other]) + offset,
            posterior.scheme.labels[column],
            float(posterior.probability[other, column]),
        )
        for other in window[overlaps]
        for column in np.flatnonzero(posterior.probability[other] >= _MIN_COMPETITOR_PROBABILITY)
        if (start[other], end[other], column) != (start[row], end[row], label)
    ]
    return sorted(competitors, key=lambda competitor: -competitor[3])[:_MAX_COMPETITORS]


class _VoteLookup:
    """An interval index of the votes as the sources cast them, before any preprocessing.

    used_votes: those that the label model used. They may include sources that it adds itself.
    """

    def __init__(self, result: AggregationResult, used_votes: Votes) -> None:
        self.result, self.scheme = result, result.estimator.scheme
        self.conflict_matrix = compute_conflict_matrix(result.estimator)
        self.columns = {name: column for column, name in enumerate(used_votes.sources)}
        self.built_in = [name for name in self.columns if name not in result.votes.sources]
        votes = result.votes.merge_sources(used_votes.with_sources(self.built_in))
        votes = votes.with_labels(self.scheme.vote_labels)
        self.votes = votes = votes.select_votes(np.lexsort((votes.start, votes.doc)))
        self.vote_starts = votes.offsets[votes.doc] + votes.start
        self.max_ends = np.maximum.accumulate(self.vote_starts + votes.end - votes.start)

    def iter_contributions(
        self, instance: int, candidate: Vote, values: Floats
    ) -> Iterator[Contribution]:
        """Yield each source's contribution. `values` has one for each source of `used_votes`."""
        votes, (start, end, label) = self.votes, candidate
        rows = slice(
            self.max_ends.searchsorted(votes.offsets[instance] + start, "right"),
            self.vote_starts.searchsorted(votes.offsets[instance] + end),
        )
        offset = int(self.result.start[instance])
        by_source: dict[int, list[Vote]] = defaultdict(list)
        columns = (x[rows].tolist() for x in (votes.source, votes.start, votes.end, votes.label))
        for source, vote_start, vote_end, vote_label in zip(*columns, strict=True):
            if vote_end > start:
                by_source[source].append(
                    (vote_start + offset, vote_end + offset, votes.labels[vote_label])
                )
        is_applied, source_values = votes.applied_mask[instance].tolist(), values.tolist()
        for source, name in enumerate(votes.sources):
            source_votes = by_source.get(source, [])
            value = source_values[self.columns[name]] if name in self.columns else 0.0
            if name in self.built_in:
                if value or source_votes:
                    description = _FEATURE_DESCRIPTIONS.get(name, name)
                    yield Contribution(description, "model", value, source_votes)
            else:
                role = "voted" if source_votes else "silent" if is_applied[source] else "unseen"
                polarity = self._get_polarity(source_votes, start + offset, end + offset, label)
                yield Contribution(
                    name, role if name in self.columns else "ignored", value, source_votes, polarity
                )

    def _get_polarity(self, votes: list[Vote], start: int, end: int, label: str) -> str:
        polarity, column = "", self.scheme.vote_index[label]
        to_scoring_bounds = self.result.estimator.task.to_scoring_bounds
        for vote_start, vote_end, vote_label in votes:
            row = self.scheme.vote_index[vote_label]
            supports = self.scheme.polarity[row, column] > 0
            if supports and to_scoring_bounds(vote_start, vote_end) == to_scoring_bounds(
                start, end
            ):
                return "for"
            if self.conflict_matrix[row, column]:
                polarity = "against"
            elif supports:
                polarity = polarity or "bounds"
        return polarity
