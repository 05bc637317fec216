import numpy as np
import pytest
from scipy.special import expit
from spacy.tokens import DocBin, Span
from voting import fit_and_annotate, format_votes, make_doc_with_votes

from spacy_weak import WeakError, analyze, explain, training_docs
from spacy_weak.models.classes.matrix import sample_rows

AGGREGATORS = [
    ("weak_class_majority", {}),
    ("weak_naive_bayes", {}),
    ("weak_naive_bayes", {"emissions": "multinomial"}),
]


@pytest.fixture(params=AGGREGATORS, ids=["majority", "rates", "multinomial"])
def run_aggregator(request, nlp):
    factory, settings = request.param
    return lambda docs, labels="ABC", **config: fit_and_annotate(
        nlp, factory, docs, list(labels), **settings, **config
    )


def get_accepted_labels(doc):
    return {span.label_ for span in doc.spans["out"]}


def simulate_crowd(accuracies, row_count=2000, balance=0.5):
    rng = np.random.default_rng(0)
    gold = (rng.random(row_count) > balance).astype(int)
    is_correct = rng.random((row_count, len(accuracies))) < accuracies
    matrix = np.where(is_correct, gold[:, None], 1 - gold[:, None])
    return np.where(rng.random(matrix.shape) < 0.6, matrix, -1), gold


def test_label_with_most_votes_is_accepted(nlp, run_aggregator):
    doc = make_doc_with_votes(nlp, "x", a="A", b="A", c="B", d="C")
    run_aggregator([doc])
    assert get_accepted_labels(doc) == {"A"}
    assert max(doc.cats, key=doc.cats.get) == "A"
    assert sum(doc.cats.values()) == pytest.approx(1)


@pytest.mark.parametrize("labels", ["ABC", "CBA"])
def test_tie_is_undecided_and_not_exported(nlp, run_aggregator, labels):
    doc = make_doc_with_votes(nlp, "x", a="A", b="B")
    run_aggregator([doc], labels)
    assert not get_accepted_labels(doc)
    assert doc.cats["A"] == pytest.approx(doc.cats["B"])
    assert not list(training_docs([doc]))


def test_tie_in_unidentifiable_corpus_stays_undecided(nlp):
    docs = [
        make_doc_with_votes(nlp, "x", a="A", b="A", c="B", d="C"),
        make_doc_with_votes(nlp, "y", a="A", c="B"),
    ]
    fit_and_annotate(nlp, "weak_naive_bayes", docs, list("ABC"))
    assert list(map(get_accepted_labels, docs)) == [{"A"}, set()]


def test_groups_and_vetoes_restrict_labels(nlp, run_aggregator):
    docs = [make_doc_with_votes(nlp, "x", a="AB", b="!A"), make_doc_with_votes(nlp, "y", a="AB")]
    run_aggregator(docs, label_groups={"AB": ["A", "B"]})
    assert get_accepted_labels(docs[0]) == {"B"}
    assert "C" not in get_accepted_labels(docs[1])


def test_fixed_prior_is_kept_and_never_overrides_vote(nlp):
    docs = [make_doc_with_votes(nlp, f"w{i}", a="B" * (i > 0)) for i in range(50)]
    fit_and_annotate(nlp, "weak_naive_bayes", docs, ["A", "B"], prior={"A": 0.9, "B": 0.1})
    assert docs[0].cats == pytest.approx({"A": 0.9, "B": 0.1})
    assert not get_accepted_labels(docs[0])
    assert get_accepted_labels(docs[1]) == {"B"}


def test_learned_prior_matches_class_balance(nlp):
    matrix, _ = simulate_crowd([0.9, 0.85, 0.8, 0.8], balance=0.8)
    config = {"labels": ["A", "B"], "prior": "learned", "n_iter": 100}
    bayes = nlp.add_pipe("weak_naive_bayes", config=config).fit_matrix(matrix)
    assert bayes.predict_proba([[-1] * 4])[0] == pytest.approx([0.8, 0.2], abs=0.12)


def test_default_label_is_assigned_to_texts_without_votes(nlp, run_aggregator):
    docs = [
        make_doc_with_votes(nlp, f"w{i} x", a="A" * (i % 3 == 0), b="A" * (i % 6 == 0))
        for i in range(90)
    ]
    run_aggregator(docs, "AB", default_label="B")
    assert [get_accepted_labels(doc) for doc in docs] == [
        {"B"} if i % 3 else {"A"} for i in range(90)
    ]
    assert docs[1].cats == {"A": 0, "B": 1}


@pytest.mark.parametrize("copies", [1, 40])
def test_multilabel_decides_each_label_independently(nlp, run_aggregator, copies):
    votes = [{"a": "A", "b": ""}, {"a": "", "b": "B"}, {"a": "A", "b": "B"}, {"a": "", "b": ""}]
    docs = [make_doc_with_votes(nlp, "x", **source_votes) for source_votes in votes * copies]
    run_aggregator(docs, "AB", multilabel=True)
    expected = [{"A"}, {"B"}, {"A", "B"}, set()]
    assert list(map(get_accepted_labels, docs[:4])) == expected
    assert [{x for x, p in doc.cats.items() if p > 0.5} for doc in docs[:4]] == expected
    assert [doc.cats for doc in training_docs(docs[:4])] == [
        {"A": 1, "B": 0},
        {"A": 0, "B": 1},
        {"A": 1, "B": 1},
    ]


def test_undecided_label_is_omitted_from_export(nlp):
    doc = make_doc_with_votes(nlp, "x", a="A", b="B", c="C")
    fit_and_annotate(nlp, "weak_naive_bayes", [doc], list("ABC"), exclusive_labels=[["A", "B"]])
    (exported,) = training_docs([doc])
    assert exported.cats == {"C": 1}
    assert exported.user_data["probabilities"] == doc.cats


def test_cats_and_votes_round_trip_through_docbin(nlp, run_aggregator):
    doc = make_doc_with_votes(nlp, "x y", a="A", b="")
    run_aggregator([doc])
    (loaded,) = DocBin().from_bytes(DocBin(docs=[doc]).to_bytes()).get_docs(nlp.vocab)
    assert loaded.cats == doc.cats
    assert format_votes(loaded, "a") == format_votes(loaded) == "A[0:2]"


def test_sentence_units_are_labelled_separately(nlp, run_aggregator):
    doc = make_doc_with_votes(nlp, "Good . Bad . Hm .", words="A[0:1] B[2:3]", sentences="B[2:4]")
    for token in doc:
        token.is_sent_start = token.i % 2 == 0
    run_aggregator([doc], "AB", units="sents")
    assert format_votes(doc) == "A[0:2] B[2:4]"
    assert not doc.cats
    assert [(d.text, d.cats["A"]) for d in training_docs([doc])] == [("Good . ", 1), ("Bad . ", 0)]


def test_exact_vote_on_unit_does_not_count_for_overlapping_unit(nlp, run_aggregator):
    doc = make_doc_with_votes(nlp, "a b c", lf="A[0:2]")
    doc.spans["mentions"] = [Span(doc, 0, 2), Span(doc, 1, 3)]
    run_aggregator([doc], "AB", units="mentions")
    assert format_votes(doc) == "A[0:2]"
    assert len(doc.spans["out"].attrs["units"]) == 2


def test_word_features_override_single_incorrect_vote(nlp):
    texts = {"A": "cheap pills offer now", "B": "lovely song great voice"}
    docs = [
        make_doc_with_votes(nlp, texts[x], a=x * (i % 2), b=x * (i % 3 > 0))
        for i in range(40)
        for x in "AB"
    ]
    docs += [
        make_doc_with_votes(nlp, "what", a="A", b="B") for _ in range(6)
    ]  # conflicts: sources make errors
    docs.append(make_doc_with_votes(nlp, texts["B"], a="A", b=""))
    fit_and_annotate(nlp, "weak_naive_bayes", docs, ["A", "B"])
    assert get_accepted_labels(docs[-1]) == {"B"}
    fit_and_annotate(nlp, "weak_naive_bayes", docs, ["A", "B"], use_text=False)
    assert get_accepted_labels(docs[-1]) == {"A"}


@pytest.mark.parametrize("emissions", ["rates", "multinomial"])
def test_fit_matrix_approaches_optimal_accuracy(nlp, emissions):
    accuracies = np.array([0.95, 0.9, 0.6, 0.55, 0.55, 0.6, 0.75])
    matrix, gold = simulate_crowd(accuracies)
    config = {"labels": ["yes", "no"], "emissions": emissions, "n_iter": 20}
    bayes = nlp.add_pipe("weak_naive_bayes", config=config).fit_matrix(matrix)
    best = ((matrix == 1) * 1.0 - (matrix == 0)) @ np.log(accuracies / (1 - accuracies)) > 0
    assert (bayes.predict(matrix) == gold).mean() > (best == gold).mean() - 0.025
    assert bayes.predict([[-1] * 7, [1] * 7]).tolist() == [-1, 1]


def test_fit_matrix_with_gold_corrects_incorrect_majority(nlp):
    matrix, gold = simulate_crowd([0.9, 0.2, 0.2, 0.9, 0.2])
    bayes = nlp.add_pipe("weak_naive_bayes", config={"labels": ["A", "B"], "n_iter": 30})
    assert (bayes.fit_matrix(matrix).predict(matrix) == gold).mean() < 0.5
    bayes.fit_matrix(matrix, gold=np.where(np.arange(len(gold)) < 200, gold, -1))
    assert (bayes.predict(matrix) == gold).mean() > 0.8


def test_to_matrix_predictions_match_doc_predictions(nlp, run_aggregator):
    docs = [make_doc_with_votes(nlp, "x", a="B", b=""), make_doc_with_votes(nlp, "y", a="A", b="A")]
    aggregator = run_aggregator(docs, "BA", sources=["b", "a"])
    matrix, sources = aggregator.to_matrix(docs)
    assert (matrix.tolist(), sources) == ([[-1, 0], [1, 1]], ["b", "a"])
    expected = [[doc.cats["B"], doc.cats["A"]] for doc in docs]
    np.testing.assert_allclose(aggregator.predict_proba(matrix), expected)


@pytest.mark.parametrize(
    "matrix, message",
    [
        ([[0, 1], [1, 2]], "Row 1, column 1"),
        ([[0.5, 1]], "Row 0, column 0"),
        ([[0, None]], "Row 0, column 1"),
        ([0, 1], "shape"),
    ],
)
def test_fit_matrix_with_invalid_matrix_raises_error(nlp, matrix, message):
    with pytest.raises(WeakError, match=message):
        nlp.add_pipe("weak_naive_bayes", config={"labels": ["A", "B"]}).fit_matrix(matrix)


def test_fit_matrix_with_invalid_gold_raises_error(nlp):
    bayes = nlp.add_pipe("weak_naive_bayes", config={"labels": ["A", "B"]})
    with pytest.raises(WeakError, match="`gold` needs"):
        bayes.fit_matrix([[0, 1], [1, 1]], gold=[0, 2])


@pytest.mark.slow
@pytest.mark.parametrize("source_count, dtype", [(4, "int8"), (15, "int64"), (16, "float32")])
def test_row_prediction_is_independent_of_matrix(nlp, source_count, dtype):
    rng = np.random.default_rng(0)
    matrix = rng.integers(-1, 3, (40, source_count)).astype(dtype)[rng.integers(0, 40, 100)]
    bayes = nlp.add_pipe("weak_naive_bayes", config={"labels": list("CAB")}).fit_matrix(matrix)
    for predict in (bayes.predict, bayes.predict_proba):
        np.testing.assert_allclose(predict(matrix), [predict([row])[0] for row in matrix])
        assert len(predict(matrix[:0])) == 0


def test_repeated_texts_change_no_decision(nlp):
    votes = [{"a": "A", "b": "A", "c": "B", "d": "C"}, {"a": "A", "b": "B"}]
    docs = [make_doc_with_votes(nlp, "x", **source_votes) for source_votes in votes * 50]
    fit_and_annotate(nlp, "weak_naive_bayes", docs, list("ABC"))
    assert list(map(get_accepted_labels, docs[:2])) == [{"A"}, set()]


def test_imbalanced_rules_without_conflicts_are_all_accepted(nlp):
    rng = np.random.default_rng(0)
    classes = rng.choice(list("ABC"), 400, p=[0.9, 0.05, 0.05]).tolist()
    texts = (" ".join(f"w{index}" for index in rng.integers(0, 300, 15)) for _ in classes)
    docs = [
        make_doc_with_votes(nlp, text, **{x.lower(): x})
        for text, x in zip(texts, classes, strict=True)
    ]
    fit_and_annotate(nlp, "weak_naive_bayes", docs, list("ABC"))
    assert list(map(get_accepted_labels, docs)) == [{x} for x in classes]


def test_majority_of_outside_votes_leaves_text_undecided(nlp, run_aggregator):
    doc = make_doc_with_votes(nlp, "x", a="A", b="O", c="O")
    run_aggregator([doc])
    assert not get_accepted_labels(doc)


def test_predictions_are_not_read_as_gold(nlp, run_aggregator):
    docs = [make_doc_with_votes(nlp, "x", a="A"), make_doc_with_votes(nlp, "y", a="B")]
    docs[0].cats = {"B": 1.0}
    run_aggregator(docs)
    gold = analyze(run_aggregator(docs), docs, gold=docs).to_dict()["gold"]
    assert gold["model"]["entity"] == {"precision": 0, "recall": 0, "f1": 0}


def test_fit_matrix_with_gold_corrects_votes_without_overlap(nlp):
    matrix = np.array([[0, -1], [-1, 0], [-1, -1]] * 60)
    gold = np.array([0, 1, -1] * 60)
    bayes = nlp.add_pipe("weak_naive_bayes", config={"labels": ["A", "B"]})
    assert bayes.fit_matrix(matrix, gold=gold).predict(matrix[:2]).tolist() == [0, 1]


@pytest.mark.parametrize("copies", [0, 5])
def test_accurate_dense_sources_are_not_treated_as_copies(nlp, copies):
    rng = np.random.default_rng(0)
    gold, accuracy = rng.integers(0, 2, 5000), np.linspace(0.8, 0.97, 6)
    matrix = gold[:, None] ^ (rng.random((len(gold), 6)) > accuracy)
    best_possible = (2 * matrix - 1) @ np.log(accuracy / (1 - accuracy)) > 0
    matrix = np.hstack([matrix, matrix[:, [0] * copies]])
    bayes = nlp.add_pipe("weak_naive_bayes", config={"labels": ["A", "B"]}).fit_matrix(matrix)
    assert (bayes.predict(matrix) == gold).mean() > (best_possible == gold).mean() - 0.002


def test_few_dissenting_sources_do_not_tie_with_fifty(nlp):
    rng = np.random.default_rng(0)
    gold = rng.integers(0, 2, 2000)
    matrix = gold[:, None] ^ (rng.random((len(gold), 50)) > rng.uniform(0.85, 0.98, 50))
    bayes = nlp.add_pipe("weak_naive_bayes", config={"labels": ["A", "B"]}).fit_matrix(matrix)
    assert (bayes.predict(matrix) == gold).all()


def simulate_high_coverage_rules(seed):
    """Simulate twenty unipolar rules for two classes, each with high coverage."""
    rng = np.random.default_rng(seed)
    gold, rule_labels = (rng.random(2000) < 0.3).astype(int), np.arange(20) % 2
    rates = np.where(gold[:, None] == rule_labels, rng.uniform(0.4, 0.8, 20), [0.35, 0.1] * 10)
    return np.where(rng.random(rates.shape) < rates, rule_labels, -1), gold


@pytest.mark.parametrize("seed", range(3))
def test_class_with_high_coverage_rules_does_not_dominate(nlp, seed):
    matrix, gold = simulate_high_coverage_rules(seed)
    majority = (matrix == 1).sum(1) > (matrix == 0).sum(1)
    config = {"labels": ["A", "B"], "n_iter": 30}
    bayes = nlp.add_pipe("weak_naive_bayes", config=config).fit_matrix(matrix)
    assert (bayes.predict(matrix) == gold).mean() > (majority == gold).mean()


def test_abstentions_are_explained_and_select_no_unsupported_class(nlp):
    matrix, _ = simulate_high_coverage_rules(0)
    docs = [
        make_doc_with_votes(nlp, "a", **{f"r{i}": ["A", "B", ""][x] for i, x in enumerate(row)})
        for row in [*matrix[:300], [0] + [-1] * 19]
    ]
    bayes = fit_and_annotate(nlp, "weak_naive_bayes", docs, ["A", "B", "C"])
    assert get_accepted_labels(docs[-1]) == {"A"}
    (explanation,) = explain(bayes, docs[-1])
    assert {part.name: part for part in explanation.parts}["r2"].value < 0
    assert expit(explanation.total) == pytest.approx(docs[-1].cats["A"])


def test_sample_rows_with_rare_source_keeps_all_rows():
    matrix = np.random.default_rng(0).integers(0, 2, (30_000, 3))
    assert 2500 < len(sample_rows(matrix, 2)) < 3500
    matrix[20:, 0] = -1
    assert len(sample_rows(matrix, 2)) == len(matrix)


def make_three_class_docs(nlp, copies=0):
    """Simulate six sources that abstain most on class C, a veto, and copies of the first."""
    rng, docs = np.random.default_rng(0), []
    for gold in rng.integers(0, 3, 400):
        predicted = np.where(rng.random(6) < 0.87, gold, rng.integers(0, 3, 6))
        fires = rng.random(6) < [0.95, 0.9, 0.3][gold]
        votes = {f"s{i}": "ABC"[predicted[i]] * int(fires[i]) for i in range(6)}
        veto = "!A" if gold and rng.random() < 0.3 else ""
        docs.append(
            make_doc_with_votes(
                nlp, "a", v=veto, **votes, **{f"c{i}": votes["s0"] for i in range(copies)}
            )
        )
    return docs


def make_doc_with_abstentions(nlp, **votes):
    return make_doc_with_votes(nlp, "a", **{"v": "", **{f"s{i}": "" for i in range(6)}, **votes})


def test_abstentions_with_veto_do_not_override_only_vote(nlp):
    bayes = fit_and_annotate(nlp, "weak_naive_bayes", make_three_class_docs(nlp), list("ABC"))
    assert bayes.estimator.label_model.models[0].parameters.abstention is not None
    for index in range(6):
        assert get_accepted_labels(
            bayes(make_doc_with_abstentions(nlp, v="!A", **{f"s{index}": "B"}))
        ) == {"B"}


def test_source_with_zero_weight_equals_absent_source(nlp):
    plain, docs = make_three_class_docs(nlp), make_three_class_docs(nlp, copies=2)
    fit_and_annotate(nlp, "weak_naive_bayes", plain, list("ABC"))
    bayes = fit_and_annotate(nlp, "weak_naive_bayes", docs, list("ABC"), weights={"c0": 0, "c1": 0})
    assert [doc.cats for doc in docs] == [pytest.approx(doc.cats) for doc in plain]
    assert not get_accepted_labels(bayes(make_doc_with_abstentions(nlp, c0="A")))


def test_vote_keeps_full_weight_if_copies_were_not_applied(nlp):
    bayes = fit_and_annotate(
        nlp, "weak_naive_bayes", make_three_class_docs(nlp, copies=4), list("ABC")
    )
    alone, copied = (
        make_doc_with_abstentions(nlp, s0="A"),
        make_doc_with_abstentions(nlp, s0="A", c0="A", c1="A", c2="A", c3="A"),
    )
    assert bayes(alone).cats["A"] == pytest.approx(bayes(copied).cats["A"], abs=0.06)
