"""The selection of a text must not be evidence for the label model."""

import numpy as np
import pytest
import spacy
from scipy.special import logit
from spacy.tokens import Doc, Span

from spacy_weak.llm.selection import Selection, UpstreamSources
from spacy_weak.tokens.labels import LabelScheme

LABELS = ["A", "B"]
RULES = {f"{label}{index}": label for label in LABELS for index in range(4)}


def simulate_votes(only, accuracy, size=3_000):
    """Classes are equally common, but nearly all uncovered and disputed texts are of class B.
    Each result has a value for each text; the last two are the probability of B without the
    language model's votes and with them."""
    rng, nlp = np.random.default_rng(0), spacy.blank("xx")
    gold_labels = rng.choice(LABELS, size).tolist()
    docs = [Doc(nlp.vocab, words=["text"]) for _ in gold_labels]
    rates = {("A", "A"): 0.6, ("A", "B"): 0.01, ("B", "B"): 0.3, ("B", "A"): 0.12}
    for doc, label in zip(docs, gold_labels, strict=True):
        for rule, vote_label in RULES.items():
            doc.spans[rule] = [Span(doc, 0, 1, vote_label)] * (
                rng.random() < rates[label, vote_label]
            )
    upstream = UpstreamSources(list(RULES), LabelScheme(LABELS), multilabel=False)
    selected = np.array([Selection(None, [only]).includes_doc(doc, upstream) for doc in docs])

    def predict_probability_of_b(sources):
        config = {"labels": LABELS, "sources": sources}
        model = nlp.create_pipe("weak_naive_bayes", config=config).fit(docs)
        return np.array([doc.cats["B"] for doc in model.pipe(docs)])

    before = predict_probability_of_b(list(RULES))
    is_b = np.array(gold_labels) == "B"
    predicts_b = is_b == (rng.random(size) < accuracy)
    for index in selected.nonzero()[0]:
        docs[index].spans["llm"] = [Span(docs[index], 0, 1, LABELS[int(predicts_b[index])])]
    return selected, is_b, predicts_b, before, predict_probability_of_b([*RULES, "llm"])


def test_random_votes_on_disputed_texts_keep_posterior():
    selected, is_b, _, before, after = simulate_votes("disputed", accuracy=0.5)
    assert is_b[selected].mean() > 0.85
    shift = logit(after.clip(1e-4, 1 - 1e-4)) - logit(before.clip(1e-4, 1 - 1e-4))
    assert abs(shift[selected].mean() - shift[~selected].mean()) < 0.5


@pytest.mark.parametrize("only", ["uncovered", "disputed"])
def test_accurate_votes_on_selected_texts_lower_no_accuracy(only):
    selected, is_b, predicts_b, before, after = simulate_votes(only, accuracy=0.85)
    correct_before, correct_after = (before > 0.5) == is_b, (after > 0.5) == is_b
    best_single_accuracy = max(
        correct_before[selected].mean(), (predicts_b == is_b)[selected].mean()
    )
    assert correct_after[selected].mean() >= best_single_accuracy - 0.01
    assert correct_after[~selected].mean() >= correct_before[~selected].mean() - 0.01
