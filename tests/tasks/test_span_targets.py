import json
from collections import Counter

import numpy as np
import pytest
import spacy
from spacy.tokens import Doc, DocBin
from spacy.training import Example

from spacy_weak.tasks.spans.tags import compute_likelihoods, decode_spans
from spacy_weak.tasks.spans.targets import SpanTargets
from spacy_weak.tasks.spans.task import SpanTask
from spacy_weak.tokens.gold import Gold, write_gold
from spacy_weak.training.loop import compute_checkpoint_frequency, format_progress, make_batcher
from spacy_weak.training.readers import make_targets_reader
from spacy_weak.training.targets import read_targets

pytestmark = pytest.mark.usefixtures("plain_tokenizer")


@pytest.fixture
def rules():
    nlp = spacy.blank("en")
    nlp.add_pipe("weak_gazetteer", "names").add_entries({"P": ["Ann Lee", "Bo"], "O": ["the"]})
    nlp.add_pipe("weak_majority", "vote", config={"labels": ["P"]})
    return nlp


def test_what_each_kind_of_weak_label_says_about_tags():
    vetoes, rival = [(3, 4, "O"), (4, 5, "!B")], [(0, 1, "B", 0.4)]
    targets = SpanTargets([(0, 2, "A", 0.8)], [(2, 3, "A")], vetoes, rival)
    expected = [
        [0, 1, 0, 0.4, 0],
        [0, 0, 1, 0, 0],
        [1, 1, 1, 1, 1],
        [1, 0, 0, 0, 0],
        [1, 0.3, 0.3, 0, 0],
        [1, 0.3, 0.3, 0.3, 0.3],
    ]
    np.testing.assert_allclose(compute_likelihoods(targets, 6, "AB", 0.3), expected, atol=1e-6)


def test_spans_from_tags_stay_within_their_text():
    tags = np.array([[0, 1, 0], [0.25, 0, 0.75], [0, 0, 1], [0, 1, 0], [1, 0, 0]])
    assert decode_spans(tags, [2, 0, 3], ["A"]) == [
        [(0, 1, "A", 0.25), (0, 2, "A", 0.75)],
        [],
        [(0, 1, "A", 1), (1, 2, "A", 1)],
    ]


def test_gold_wins_where_it_is_known(rules):
    doc = rules("Bo met Cy and Bo and Bo")
    write_gold(doc, Gold([(2, 3, "P")], missing=[(3, 7)], incorrect=[(6, 7, "P")]))
    targets = read_targets(doc, SpanTask())
    assert sorted(span[:2] for span in targets.entities) == [(2, 3), (4, 5)]
    outside_only = compute_likelihoods(targets, len(doc), "P", 0.1)[:, 1:].sum(axis=1) == 0
    assert outside_only.nonzero()[0].tolist() == [0, 1, 6]


def test_passages_cover_the_text_and_keep_entities_whole(rules):
    doc = rules("Ann Lee saw " * 100)
    parts = [(x.start, x.end, x) for x in read_targets(doc, SpanTask()).split(doc, 17)]
    assert [token for start, end, _ in parts for token in range(start, end)] == [*range(300)]
    found = [
        doc[by_token + a : by_token + b].text
        for by_token, _, part in parts
        for a, b, *_ in part.entities
    ]
    assert found == ["Ann Lee"] * 100
    assert max(end - start for start, end, _ in parts) <= 18


def test_the_reader_repeats_gold_more_and_ignores_the_corpus_own(rules, tmp_path):
    docs = list(rules.pipe(["Bo sings", "Cy sings", "Di sings"]))
    write_gold(docs[2], Gold([(0, 1, "P")]))
    DocBin(docs=docs).to_disk(corpus := tmp_path / "corpus.spacy")
    record = {"text": "Cy sings", "spans": [{"start": 0, "end": 2, "label": "P"}]}
    (gold := tmp_path / "gold.jsonl").write_text(json.dumps(record))
    examples = list(make_targets_reader(corpus, gold, min_words=0)(rules))
    seen = Counter(
        (eg.text, len(read_targets(eg.reference, SpanTask()).entities)) for eg in examples
    )
    assert seen == {("Bo sings", 1): 12, ("Cy sings", 1): 48, ("Di sings", 0): 12}


@pytest.mark.slow
def test_the_budget_holds_and_favours_texts_with_labels(rules, tmp_path):
    texts = [f"{'Bo' if number % 10 == 0 else 'it'} {number}" for number in range(1000)]
    DocBin(docs=rules.pipe(texts)).to_disk(corpus := tmp_path / "corpus.spacy")
    rules.add_pipe("weak_tagger")
    examples = list(make_targets_reader(corpus, max_words=400)(rules))
    assert len({example.text for example in examples}) == len(examples) == 200
    assert sum("Bo" in example.text for example in examples) > 40


@pytest.mark.parametrize("count", [1, 5, 11, 12, 400])
def test_batches_use_every_example_and_end_on_a_checkpoint(nlp, count):
    docs = [Doc(nlp.vocab, ["a"] * (1 + number**3 % 97)) for number in range(count)]
    examples = [Example(doc, doc) for doc in docs]
    batches = list(make_batcher(words=50, eval_frequency=10)(examples))
    assert all(batches)
    assert sorted(id(eg) for batch in batches for eg in batch) == sorted(map(id, examples))
    assert count <= 10 or len(batches) % 10 == 1


def test_checkpoints_and_time_left():
    assert [compute_checkpoint_frequency(n) for n in (0, 1, 30, 150, 20000)] == [
        100,
        1,
        30,
        75,
        100,
    ]
    assert format_progress(0.25, 30) == " 25% done in 0:00:30, about 0:01:30 left"
