"""Suggested phrases for spans: uncovered phrases, ranked by their similarity to known mentions."""

from collections.abc import Iterator

import numpy as np

from ...analysis.phrase_suggestions import AUTO_ENCODER, PhraseQuery, SuggestedPhrase, TokenTable
from ...lang.en.lists import read_word_list
from ...matcher.candidates import find_candidates, find_run_boundaries
from ...ml.similarity import score_by_centroid
from ...scorer import Spans
from ...tokens.labels import OUTSIDE
from ...util.arrays import Bools, Floats, Ints, expand_ranges, sum_by_group
lazy from ...ml.embeddings import Embeddings, get_default_embeddings

_MAX_CANDIDATES = 20_000
_MIN_LOG_ODDS = -1.0
_AUTO_ENCODER_MAX_MENTIONS = 300  # distinct ones; with more, the lexical features do as well
_MAX_ENCODED_CANDIDATES = 1_000
_MAX_ENCODED_MENTIONS = 150  # for each label
_SHORTLIST_COUNT_WEIGHT = 0.5  # of the log count, beside the log-odds, in selecting what to encode
_MIN_BACKGROUND_SIZE = 200  # among fewer candidates, every word would seem frequent
_RATE_SMOOTHING = 5

# The log-odds are a weighted sum of features. The weights, without and with an encoder, come from
# a logistic regression on the top-ranked phrases of NCBI, laptops, WikiGold and restaurants.
_FEATURE_WEIGHTS = {
    "bias": (-4.0, -5.6),
    "log_count": (0.34, 0.27),
    "boundary_rate": (0.4, 0.8),
    "uncovered_rate": (1.7, 2.2),
    # How much more frequent a value is among the mentions than among the candidates.
    "case_lift": (0.1, 0.18),
    "first_word_lift": (0.48, 0.47),
    "suffix_lift": (0.55, 0.48),
    "neighbour_lift": (0.47, 0.48),
    # How much more probable a mention is at the tokens with a value than at any token.
    "shape_rate": (0.23, 0.19),
    "edge_word_rate": (0.15, 0.1),
    "neighbour_rate": (0.18, 0.2),
    "embedding_similarity": (0.0, 4.1),
}


class _Occurrences:
    """Token ranges in a `TokenTable`. `last_token` is inclusive."""

    def __init__(self, start: Ints, length: Ints) -> None:
        self.start, self.length, self.last_token = start, length, start + length - 1

    def select_rows(self, rows: Ints) -> _Occurrences:
        return _Occurrences(self.start[rows], self.length[rows])


class _KnownMentions:
    """One label's mentions. `distinct` has one for each phrase, the most frequent first."""

    def __init__(self, tokens: TokenTable, start: Ints, length: Ints) -> None:
        self.occurrences = _Occurrences(start, length)
        _, rows, counts = np.unique(tokens.hash_phrases(start, length), True, return_counts=True)
        self.distinct = self.occurrences.select_rows(rows[np.argsort(-counts, kind="stable")])


class _CandidatePhrases:
    """The phrases that most often occur uncovered, and with a boundary on both sides.

    `occurrences` are the uncovered ones, and `phrase` has the phrase index of each. `distinct` has
    one occurrence for each phrase, between boundaries if possible.
    """

    def __init__(self, tokens: TokenTable, is_covered: Bools) -> None:
        start, length = find_candidates(tokens.roles, tokens.doc_ends)
        covered_before = np.concatenate([[0], is_covered.cumsum()])
        is_uncovered = covered_before[start + length] == covered_before[start]
        has_boundary = find_run_boundaries(tokens.roles, tokens.doc_ends, start, length)
        keys, phrase = np.unique(tokens.hash_phrases(start, length), return_inverse=True)
        totals, counts, delimited_counts = (
            np.bincount(x, minlength=len(keys))
            for x in (phrase, phrase[is_uncovered], phrase[is_uncovered & has_boundary.all(1)])
        )
        priority = np.where(counts > 1, counts, 0) + 3 * delimited_counts
        size = min(int(np.count_nonzero(priority)), _MAX_CANDIDATES)
        selected = np.argsort(-priority, kind="stable")[:size]
        self.counts, self.uncovered_rate = counts[selected], counts[selected] / totals[selected]
        boundary_counts = sum_by_group(phrase, has_boundary, len(keys))[selected]
        self.boundary_rate = ((boundary_counts + 0.5) / (totals[selected, None] + 1)).prod(1)
        new_index = np.full(len(keys), -1)
        new_index[selected] = np.arange(size)
        rows = np.flatnonzero(is_uncovered & (new_index[phrase] >= 0))
        self.phrase = new_index[phrase[rows]]
        self.occurrences = _Occurrences(start[rows], length[rows])
        order = np.argsort(~has_boundary[rows].all(1), kind="stable")
        first_rows = np.unique(self.phrase[order], return_index=True)[1]
        self.distinct = self.occurrences.select_rows(order[first_rows])


def suggest_mentions(query: PhraseQuery) -> Iterator[SuggestedPhrase]:
    """Yield phrases that are similar to the known mentions, best first. For one source, every
    phrase that it does not cover is a candidate, and no minimum score applies."""
    result, tokens, positives, is_for_source, encoder, lang = query
    start, end, label = Spans.from_votes(positives)
    mentions = {
        positives.labels[x]: _KnownMentions(tokens, start[label == x], (end - start)[label == x])
        for x in np.unique(label)
    }
    # A vote for O covers nothing, because catch-all rules cast it on unknown tokens.
    labelled = result.votes.with_labels([x for x in result.votes.labels if x != OUTSIDE])
    is_covered = np.zeros(positives.n_tokens, dtype=bool)
    for votes in [positives] if is_for_source else [positives, labelled]:
        is_covered[expand_ranges(*Spans.from_votes(votes)[:2])[1]] = True
    candidates = _CandidatePhrases(tokens, is_covered)
    if not len(candidates.counts):
        return
    if encoder == AUTO_ENCODER:
        is_small = (
            sum(len(x.distinct.start) for x in mentions.values()) < _AUTO_ENCODER_MAX_MENTIONS
        )
        embeddings = get_default_embeddings(lang) if is_for_source or is_small else None
    else:
        embeddings = Embeddings(encoder) if encoder else None
    scores = _score_phrases(tokens, candidates, list(mentions.values()), embeddings)
    # Its capital makes "Friday" similar to names, so dates are suggested only for labels of dates.
    is_date = np.array([text in read_word_list("calendar") for text in tokens.form_texts])[
        tokens.form
    ]
    rejects_dates = [is_date[x.distinct.start].mean() <= 0.1 for x in mentions.values()]
    phrases, labels = candidates.distinct, list(mentions)
    scores[np.outer(is_date[phrases.start] | is_date[phrases.last_token], rejects_dates)] = -np.inf
    best_scores = scores.max(1)
    count = (best_scores > (-np.inf if is_for_source else _MIN_LOG_ODDS)).sum()
    for index in np.argsort(-best_scores, kind="stable")[:count]:
        yield SuggestedPhrase(
            int(phrases.start[index]),
            int(phrases.length[index]),
            int(candidates.counts[index]),
            labels[scores[index].argmax()],
        )


def _score_phrases(
    tokens: TokenTable,
    candidates: _CandidatePhrases,
    mentions: list[_KnownMentions],
    embeddings: Embeddings | None,
) -> Floats:
    """Return log-odds of shape (phrases, labels). With an encoder, only a shortlist is scored, and
    the other phrases get -inf."""
    by_label = list(_compute_features(tokens, candidates, mentions))
    features = {name: np.column_stack([x[name] for x in by_label]) for name in by_label[0]}
    scores = np.sum([_FEATURE_WEIGHTS[name][0] * x for name, x in features.items()], axis=0)
    if embeddings is None:
        return scores
    priority = scores.max(1) + _SHORTLIST_COUNT_WEIGHT * np.log(candidates.counts)
    rows = np.argsort(-priority, kind="stable")[:_MAX_ENCODED_CANDIDATES]
    features = {name: values[rows] for name, values in features.items()}
    selections: list[tuple[_Occurrences, Ints | slice]] = [(candidates.distinct, rows)]
    selections += [(x.distinct, slice(_MAX_ENCODED_MENTIONS)) for x in mentions]
    vectors, *mention_vectors = (
        embeddings.embed_texts(tokens.get_texts(phrases.start[index], phrases.length[index]))
        for phrases, index in selections
    )
    features["embedding_similarity"] = np.column_stack(
        [score_by_centroid(vectors, examples) for examples in mention_vectors]
    )
    scores[:] = -np.inf
    scores[rows] = np.sum([_FEATURE_WEIGHTS[name][1] * x for name, x in features.items()], axis=0)
    return scores


def _compute_features(
    tokens: TokenTable, candidates: _CandidatePhrases, mentions: list[_KnownMentions]
) -> Iterator[dict[str, Floats]]:
    """Yield each label's lexical features, with a value for each candidate phrase."""
    phrases, occurrences, counts = candidates.distinct, candidates.occurrences, candidates.counts
    word, texts = tokens.word, tokens.form_texts
    case = np.array(list(map(_classify_case, texts)))[tokens.form]
    suffix = np.unique([text[-3:].lower() for text in texts], return_inverse=True)[1][tokens.form]
    before = tokens.get_neighbours(occurrences.start, -1)
    after = tokens.get_neighbours(occurrences.last_token, 1)
    ngram_shapes = [tokens.shape]  # of the 1, 2, ... tokens that start at each token
    for step in range(1, phrases.length.max()):
        keys = ngram_shapes[-1] * len(word) + np.roll(tokens.shape, -step)
        ngram_shapes.append(np.unique(keys, return_inverse=True)[1])
    for known, distinct in ((x.occurrences, x.distinct) for x in mentions):
        neighbour_lift = _compute_lift(tokens.get_neighbours(known.start, -1), before)
        neighbour_lift += _compute_lift(tokens.get_neighbours(known.last_token, 1), after)
        neighbour_rate = _compute_rate(np.roll(word, 1), known.start, occurrences.start)
        neighbour_rate += _compute_rate(np.roll(word, -1), known.last_token, occurrences.last_token)
        shape_rate = np.zeros(len(counts))
        for length, shape in enumerate(ngram_shapes, 1):
            mask, known_starts = phrases.length == length, known.start[known.length == length]
            shape_rate[mask] = _compute_rate(shape, known_starts, phrases.start[mask])
        yield {
            "bias": np.ones(len(counts)),
            "log_count": np.log(counts),
            "boundary_rate": candidates.boundary_rate,
            "uncovered_rate": candidates.uncovered_rate,
            "case_lift": _compute_lift(
                *(case[x.start] * 4 + case[x.last_token] for x in (distinct, phrases))
            ),
            "first_word_lift": _compute_lift(word[distinct.start], word[phrases.start]),
            "suffix_lift": _compute_lift(suffix[distinct.last_token], suffix[phrases.last_token]),
            # A mean over the occurrences, shrunk towards 0 where they are few.
            "neighbour_lift": np.bincount(candidates.phrase, neighbour_lift) / (counts + 2),
            "shape_rate": shape_rate,
            # The phrase's own occurrences are excluded, since they are no evidence against it.
            "edge_word_rate": _compute_rate(word, known.start, phrases.start, counts)
            + _compute_rate(word, known.last_token, phrases.last_token, counts),
            "neighbour_rate": np.bincount(candidates.phrase, neighbour_rate) / counts,
        }


def _compute_rate(values: Ints, known: Ints, queries: Ints, excluded: Ints | int = 0) -> Floats:
    """Return log(P(known | value) / P(known)) for the value of each token in `queries`.

    values: a categorical feature of every token. `known` and `queries` are token indices.
    excluded: for each query, a number of tokens with its value that are not counted.
    """
    prior, totals = (len(known) + 0.1) / len(values), np.bincount(values)
    hits = np.bincount(values[known], minlength=len(totals))[values[queries]]
    rate = (hits + _RATE_SMOOTHING * prior) / (totals[values[queries]] - excluded + _RATE_SMOOTHING)
    return np.log(rate / prior).clip(-4, 4)


def _compute_lift(known: Ints, queries: Ints) -> Floats:
    """Return the log ratio of each query value's frequencies in `known` and in `queries`."""
    size = max(known.max(), queries.max()) + 1
    scale = len(known) / max(len(queries), _MIN_BACKGROUND_SIZE)
    expected = np.bincount(queries, minlength=size) * scale
    return np.log((np.bincount(known, minlength=size) + 0.5) / (expected + 0.5))[queries]


def _classify_case(text: str) -> int:
    """Return 0 for lower case, 1 for an initial capital, 2 for upper case and 3 for a non-word."""
    return 3 if not text.isalpha() else 2 if text.isupper() else int(text[0].isupper())
