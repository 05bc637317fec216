"""`weak_textcat` learns from weak labels as weak labels."""

import random

import numpy as np
import pytest
import spacy
from scipy.special import expit, softmax
from spacy.training import Example

from spacy_weak.errors import WeakError
from spacy_weak.tasks.classes.loss import (
    SampleWeighter,
    compute_class_loss,
    stack_targets,
    to_heads,
)
from spacy_weak.tasks.classes.probe import LinearProbe, compute_pseudo_labels
from spacy_weak.tasks.classes.targets import ClassTargets
from spacy_weak.tasks.classes.task import ClassTask, UnitTask
from spacy_weak.tokens.aggregate import read_aggregate
from spacy_weak.tokens.gold import Gold, write_gold
from spacy_weak.training.targets import read_targets

pytestmark = pytest.mark.usefixtures("plain_tokenizer")

LABELS = ["A", "B", "C"]
WORDS = {"FOOD": ["soup", "bread", "cake", "rice"], "SPORT": ["goal", "match", "ball", "race"]}
SMALL = {
    "@architectures": "spacy.HashEmbedCNN.v2",
    **{"width": 16, "depth": 1, "embed_size": 200, "window_size": 1, "maxout_pieces": 2},
    **{"subword_features": False, "pretrained_vectors": None},
}


def item(label=None, source="rule", **fields):
    cats = {x: 0.8 if x == label else 0.1 for x in LABELS}
    voted = {"accepted": {label: 0.8}, "votes": [(source, label)]} if label else {}
    return ClassTargets(**{"cats": cats, **voted, **fields})


def gradient(one, multilabel=False):
    """For a model that has no idea yet."""
    scores = to_heads(np.full((1, 3), 0.5 if multilabel else 1 / 3), multilabel)
    targets = stack_targets(map(SampleWeighter(LABELS, multilabel, []).make_row, [one]))
    found = compute_class_loss(scores, targets)[1][0]
    return found[:, 1] if multilabel else found[0]


def test_the_posterior_is_the_target_and_undecided_texts_are_open():
    vote_confidence, unsure = item("A"), item("A", cats={"A": 0.5, "B": 0.4, "C": 0.1})
    assert (
        gradient(vote_confidence)[0] < gradient(unsure)[0] < 0
        and gradient(unsure)[1] < gradient(unsure)[2]
    )
    assert not gradient(item(undecided=["A"])).any()


@pytest.mark.parametrize("fields", [{"votes": [("rule", "!B")]}, {"gold": Gold(cats={"B": 0.0})}])
def test_a_veto_is_known_wrong(fields):
    assert np.sign(gradient(item(**fields))).tolist() == [-1, 1, -1]


def test_gold_overrules_the_rules_and_weighs_more():
    items = [item(label) for label in LABELS] + [item("A", gold=Gold(cats={"B": 1.0}))]
    targets = stack_targets(map(SampleWeighter(LABELS, False, items[:3]).make_row, items))
    assert targets.posterior[3, 0].tolist() == [0, 1, 0]
    assert targets.weight[:, 0] == pytest.approx([1, 1, 1, 2])


def test_sample_weight_conflicting_rule_lowers_it_unless_that_rule_is_broad():
    broad = [item("B", "broad")] * 2000
    texts = [
        item("A", votes=[("rule", "A"), *others])
        for others in ([], [("broad", "B")], [("narrow", "B")])
    ]
    rows = map(SampleWeighter(LABELS, False, broad + texts).make_row, texts)
    unopposed, against_broad, against_narrow = (row.weight.item() for row in rows)
    assert against_broad / unopposed == pytest.approx(1 - (13 / 2011) ** 0.7)
    assert against_narrow / unopposed == pytest.approx(0.05)


def test_each_of_several_labels_is_taught_or_left_open():
    one = item("A", is_multilabel=True, undecided=["B"])
    assert np.sign(gradient(one, True)).tolist() == [-1, 0, 1]
    assert np.sign(gradient(ClassTargets(gold=Gold(cats={"C": 1.0})), True)).tolist() == [0, 0, -1]
    assert np.sign(gradient(ClassTargets(gold=Gold(is_exhaustive=True)), True)).tolist() == [
        1,
        1,
        1,
    ]


def test_no_broad_rule_drowns_the_others():
    items = [item("A", "broad")] * 900 + [item("A", "narrow")] * 50 + [item("B")] * 50
    weight = stack_targets(map(SampleWeighter(LABELS, False, items).make_row, items)).weight[:, 0]
    assert weight.mean() == pytest.approx(1) and weight[900] > 5 * weight[0]
    assert 0.4 < weight[950:].sum() / 1000 < 0.5


@pytest.mark.parametrize("multilabel", [False, True])
def test_the_gradient_is_that_of_the_loss(multilabel):
    def scores(logits):
        return to_heads(expit(logits) if multilabel else softmax(logits, axis=1), multilabel)

    logits = np.random.default_rng(0).normal(size=(3, 3))
    items = [item("A"), item(), item("B", gold=Gold(cats={"C": 1.0}))]
    targets = stack_targets(map(SampleWeighter(LABELS, multilabel, items).make_row, items))
    loss, found = compute_class_loss(scores(logits), targets)
    for text, label in np.ndindex(3, 3):
        moved = logits.copy()
        moved[text, label] += 1e-6
        slope = (compute_class_loss(scores(moved), targets)[0] - loss) / 1e-6
        place = (text, label, 1) if multilabel else (text, 0, label)
        assert found[place] == pytest.approx(slope, abs=1e-4)


def clusters(spread):
    """Three classes of 200 texts, as an encoder might see them."""
    true = np.arange(600) % 3
    return true, (
        np.eye(3, 20)[true] + np.random.default_rng(0).normal(0, spread, (600, 20))
    ).astype("f")


def corrected(items, vectors):
    weak = stack_targets(map(SampleWeighter(LABELS, False, items).make_row, items))
    targets = compute_pseudo_labels(
        items, LABELS, weak, LinearProbe.fit(vectors, weak, False).compute_logits(vectors)
    )
    return targets.posterior[:, 0].argmax(1), targets.weight[:, 0] > 0


def test_the_probe_corrects_a_bad_rule_and_fills_gaps_but_leaves_gold():
    true, vectors = clusters(0.15)
    items = [item(LABELS[x], "good") for x in true[:200]]
    items += [item("A", "bad")] * 200 + [item()] * 199 + [item(gold=Gold(cats={"A": 1.0}))]
    labels, is_selected = corrected(items, vectors)
    assert (labels == true)[is_selected].mean() > 0.97 and is_selected[400:].mean() > 0.7
    assert (true[-1], labels[-1], is_selected[-1]) == (2, 0, True)


def test_a_weak_probe_leaves_good_labels_alone():
    true, vectors = clusters(1.0)
    labels, is_selected = corrected([item(LABELS[x]) for x in true], vectors)
    assert (labels == true)[is_selected].all() and is_selected.mean() > 0.6


def labeller(**config):
    nlp = spacy.blank("en")
    nlp.add_pipe("sentencizer")
    extent = {} if "units" in config else {"extent": "document"}
    words = nlp.add_pipe("weak_gazetteer", "words", config=extent)
    words.add_entries({label: own[:1] for label, own in WORDS.items()})
    nlp.add_pipe("weak_class_majority", config={"labels": list(WORDS), **config})
    return nlp


def trained(docs, encoder=SMALL, epochs=12):
    spacy.util.fix_random_seed(0)
    nlp = spacy.blank("en")
    nlp.config["training"]["max_epochs"] = epochs
    nlp.config["training"]["optimizer"]["learn_rate"] = 0.02
    nlp.add_pipe("weak_textcat", config={"model": {"encoder": encoder}})
    examples = [Example(nlp.make_doc(doc.text), doc) for doc in docs]
    optimizer = nlp.initialize(lambda: examples)
    for _ in range(epochs):
        nlp.update(examples, sgd=optimizer)
    return nlp


def texts(count=60):
    chance = random.Random(0)
    return [" ".join(chance.sample(own, 2)) for _ in range(count // 2) for own in WORDS.values()]


def test_it_labels_texts_that_no_rule_covers():
    nlp = trained(labeller().pipe(["", *texts()]))
    assert nlp("bread rice").cats["FOOD"] > 0.8 and nlp("race ball").cats["SPORT"] > 0.8
    assert nlp("").cats == {"FOOD": 0, "SPORT": 0}


@pytest.mark.slow
def test_it_is_multilabel_if_the_label_model_is():
    nlp = trained(labeller(multilabel=True).pipe([*texts(), *["soup goal", "hello there"] * 10]))
    assert min(nlp("soup goal").cats.values()) > 0.5 > max(nlp("hello there").cats.values())


def test_it_learns_from_plain_gold(nlp):
    docs = list(nlp.pipe(texts()))
    for doc, label in zip(docs, list(WORDS) * 30, strict=True):
        doc.cats = {x: float(x == label) for x in WORDS}
    model = trained(docs)
    assert model.evaluate([Example(model.make_doc(x.text), x) for x in docs])["cats_accuracy"] == 1


def test_units_are_lessons_of_their_own():
    doc = labeller(units="sents")("I like soup. Nothing here. What a goal.")
    found = [
        (doc[x.start : x.end].text, list(x.accepted))
        for x in UnitTask().make_targets(doc, read_aggregate(doc), Gold())
    ]
    assert found == [("I like soup.", ["FOOD"]), ("Nothing here.", []), ("What a goal.", ["SPORT"])]


def test_predictions_and_a_corpus_own_classes_are_no_gold():
    nlp = labeller()
    (doc := nlp.make_doc("soup")).cats = {"SPORT": 1.0}
    assert not read_targets(nlp(doc), ClassTask()).gold


def test_lessons_that_cannot_be_learned_are_refused():
    with pytest.raises(WeakError, match="default_label"):
        trained(labeller().pipe(["soup", "rice"]))
    with pytest.raises(WeakError, match="no text with a class"):
        trained(labeller().pipe(["rice"]))
    docs = list(labeller().pipe(texts(8)))
    write_gold(docs[0], Gold(cats={"Food": 1.0}))
    with pytest.raises(WeakError, match="Did you mean 'FOOD'"):
        trained(docs)


def test_long_texts_batches_and_saving(tiny_encoder, tmp_path):
    encoder = {"@architectures": "spacy_weak.Encoder.v1", "name": tiny_encoder}
    nlp = trained(labeller().pipe([*texts(8), "soup " + "a " * 2100]), encoder, epochs=2)
    some = ["a " * 500 + "soup", "a " * 500 + "goal", "", "rice"]
    alone = [nlp(text).cats for text in some]
    assert alone[0] != alone[1]
    nlp.to_disk(tmp_path)
    for doc, cats in zip(spacy.load(tmp_path).pipe(some), alone, strict=True):
        assert doc.cats == pytest.approx(cats, abs=1e-6)
