import numpy as np
import pytest
from spacy.tokens import Doc, Span
from voting import LABELS, fit_and_annotate, format_votes, make_doc_with_votes, make_random_docs

from spacy_weak import WeakError, training_docs
from spacy_weak.tokens.votes import read_votes, write_votes

AGGREGATORS = [
    ("weak_majority", {}),
    *(("weak_hmm", {"states": states}) for states in ("segments", "IO", "BIO", "BILUO")),
]


@pytest.fixture(params=AGGREGATORS, ids=lambda param: param[1].get("states", "majority"))
def run_aggregator(request, nlp):
    factory, settings = request.param
    return lambda docs, labels=LABELS, **config: fit_and_annotate(
        nlp, factory, docs, labels, **settings, **config
    )


def test_group_vote_alone_is_uncertain_and_missing_in_export(nlp, run_aggregator):
    doc = make_doc_with_votes(nlp, "Zorp left", names="ENT[0:1]")
    run_aggregator([doc], label_groups={"ENT": ["PER", "ORG"]})
    assert (format_votes(doc), format_votes(doc, "out_uncertain")) == ("", "ENT[0:1]")
    assert [token.ent_iob_ for token in next(training_docs([doc]))] == ["", "O"]


def test_nested_group_votes_support_specific_label(nlp, run_aggregator):
    doc = make_doc_with_votes(
        nlp, "Acme left", a="ENT[0:1]", b="ORG[0:1]", c="GROUP[0:1]", d="PER[0:1]"
    )
    run_aggregator([doc], label_groups={"ENT": ["PER", "GROUP"], "GROUP": ["ORG", "LOC"]})
    assert format_votes(doc) == "ORG[0:1]"


def test_overlapping_votes_of_one_source_yield_longest_span(nlp, run_aggregator):
    doc = make_doc_with_votes(nlp, "Oslo Bank Group said", a="ORG[0:3] LOC[0:1]")
    run_aggregator([doc])
    assert format_votes(doc) == "ORG[0:3]"


def test_majority_of_vetoes_rejects_span(nlp, run_aggregator):
    doc = make_doc_with_votes(nlp, "May left", a="PER[0:1]", b="O[0:1]", c="O[0:1]", d="O[0:1]")
    run_aggregator([doc])
    assert format_votes(doc) == ""


def test_vetoes_alone_create_no_entity(nlp, run_aggregator):
    doc = make_doc_with_votes(nlp, "May left", a="!PER[0:1]", b="!PER[0:1]")
    run_aggregator([doc])
    assert format_votes(doc) == format_votes(doc, "out_uncertain") == ""


def test_veto_of_one_label_selects_other_label(nlp, run_aggregator):
    doc = make_doc_with_votes(nlp, "May left", a="PER[0:1]", b="ORG[0:1]", c="!PER[0:1]")
    run_aggregator([doc])
    assert format_votes(doc) == "ORG[0:1]"


def test_overlapping_votes_yield_whole_voted_span(nlp, run_aggregator):
    doc = make_doc_with_votes(nlp, "about $ 50", a="MONEY[0:3]", b="MONEY[1:3]")
    run_aggregator([doc], ["MONEY"])
    assert format_votes(doc) in ("MONEY[0:3]", "MONEY[1:3]")


def test_span_with_more_votes_beats_longer_span(nlp, run_aggregator):
    doc = make_doc_with_votes(nlp, "a b c", a="X[0:2]", b="X[0:1]", c="X[0:1]")
    run_aggregator([doc], ["X"])
    assert format_votes(doc) == "X[0:1]"


def test_tie_between_labels_is_undecided(nlp, run_aggregator):
    doc = make_doc_with_votes(nlp, "a b", a="PER[0:1]", b="ORG[0:1]")
    run_aggregator([doc])
    assert format_votes(doc) == ""
    assert len(doc.spans["out_uncertain"]) == 1


def test_source_weights_break_tie(nlp, run_aggregator):
    doc = make_doc_with_votes(nlp, "a b", a="PER[0:1]", b="ORG[0:1]")
    run_aggregator([doc], weights={"a": 3})
    assert format_votes(doc) == "PER[0:1]"


def test_unknown_label_is_ignored_with_one_warning(nlp, run_aggregator):
    docs = [make_doc_with_votes(nlp, "a b", lf="PER[0:1] DATE[1:2]") for _ in range(3)]
    with pytest.warns(UserWarning, match="3 × 'DATE' from 'lf'") as warned:
        run_aggregator(docs)
    assert len(warned) == 1
    assert format_votes(docs[0]) == "PER[0:1]"


@pytest.mark.slow
@pytest.mark.parametrize("config", [{"sources": ["nmaes"]}, {"weights": {"nmaes": 2}}])
def test_unknown_source_name_raises_error(nlp, run_aggregator, config):
    with pytest.raises(WeakError, match="'nmaes'.*Did you mean 'names'"):
        run_aggregator([make_doc_with_votes(nlp, "a", names="PER[0:1]")], **config)


def test_labels_without_votes_raise_error(nlp, run_aggregator):
    with pytest.raises(WeakError, match=r"\(PERSON\).*The votes have: PER"):
        run_aggregator([make_doc_with_votes(nlp, "a", names="PER[0:1]")], ["PERSON"])


@pytest.mark.parametrize("config", [{"sources": ["nmaes"]}, {"labels": ["PERSON"]}])
def test_majority_without_fitting_raises_error_for_unknown_names(nlp, config):
    vote = nlp.add_pipe("weak_majority", config={"labels": LABELS, **config})
    with pytest.raises(WeakError, match="'names'|PER"):
        vote(make_doc_with_votes(nlp, "a", names="PER[0:1]"))


def test_other_span_groups_vote_only_if_listed_in_sources(nlp, run_aggregator):
    doc = make_doc_with_votes(nlp, "a b", lf="PER[0:1]")
    doc.spans["gold"] = [Span(doc, 1, 2, "ORG")]
    run_aggregator([doc])
    assert format_votes(doc) == "PER[0:1]"
    run_aggregator([doc], sources=["lf", "gold"])
    assert format_votes(doc) == "PER[0:1] ORG[1:2]"


def test_source_without_votes_during_fitting_is_accepted(nlp, run_aggregator):
    aggregator = run_aggregator(
        [make_doc_with_votes(nlp, f"N{i} b c", old="PER[0:1]", late="") for i in range(30)]
    )
    doc = aggregator(make_doc_with_votes(nlp, "N1 b c", old="", late="ORG[0:1]", new="LOC[2:3]"))
    assert format_votes(doc) == "ORG[0:1] LOC[2:3]"


def test_aggregator_handles_empty_docs_and_single_source(nlp, run_aggregator):
    docs = [
        make_doc_with_votes(nlp, "", only=""),
        make_doc_with_votes(nlp, "a", only=""),
        Doc(nlp.vocab, ["a"]),
    ]
    docs.append(make_doc_with_votes(nlp, "a b c d", only="PER[0:2] ORG[3:4]"))
    run_aggregator(docs)
    assert list(map(format_votes, docs)) == ["", "", "", "PER[0:2] ORG[3:4]"]
    with pytest.warns(UserWarning, match="no votes"):
        aggregator = run_aggregator(docs[:2])
    assert format_votes(aggregator(docs[-1])) == "PER[0:2] ORG[3:4]"


def test_unfitted_aggregator_raises_error_with_instructions(nlp):
    nlp.add_pipe("weak_hmm", config={"labels": LABELS})
    with pytest.raises(WeakError, match=r"not been fitted.*\.fit\("):
        nlp("a")


def test_multilabel_keeps_nested_spans(nlp, run_aggregator):
    doc = make_doc_with_votes(nlp, "Bank of Norway", a="ORG[0:3]", b="LOC[2:3]")
    run_aggregator([doc], multilabel=True, annotate_ents=True)
    assert format_votes(doc) == "ORG[0:3] LOC[2:3]"
    assert [ent.label_ for ent in doc.ents] == ["ORG"]
    assert len(next(training_docs([doc])).spans["sc"]) == 2


def test_exclusive_labels_compete_only_within_their_set(nlp, run_aggregator):
    doc = make_doc_with_votes(
        nlp, "Bank of Norway", a="ORG[0:3]", b="LOC[2:3]", c="PER[2:3]", d="ORG[0:3]"
    )
    run_aggregator([doc], exclusive_labels=[["ORG", "PER"]])
    assert format_votes(doc) == "ORG[0:3] LOC[2:3]"


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(8))
def test_output_is_valid_and_independent_of_input_order(nlp, run_aggregator, seed):
    groups, results = {"ENT": ["PER", "ORG"]}, []
    for step in (1, -1):
        docs = make_random_docs(nlp, seed, [*LABELS, "ENT", "O", "!ORG"], n_docs=40)
        for doc in docs:
            for name in list(doc.spans)[::step]:
                votes = read_votes(doc, name)
                del doc.spans[name]
                write_votes(doc, name, votes[::step])
        aggregator = run_aggregator(
            docs, LABELS[::step], label_groups=groups, sources=list("pqr")[::step]
        )
        results.append([(format_votes(doc), doc.spans["out"].attrs["scores"]) for doc in docs])
    assert results[0] == results[1]
    for doc in docs:
        spans = [*doc.spans["out"], *doc.spans["out_uncertain"]]
        assert sum(map(len, spans)) == len({token.i for span in spans for token in span})
        assert all(0 < score <= 1 for score in doc.spans["out"].attrs["scores"])
        np.testing.assert_allclose(sum(aggregator.token_probabilities(doc).values()), 1, atol=1e-6)


@pytest.mark.parametrize(
    "config, message",
    [
        ({"labels": []}, "No labels"),
        ({"labels": ["O"]}, "vetoes"),
        ({"labels": list(map(str, range(1001)))}, "limit of 1,000"),
        ({"label_groups": {"A": ["B"], "B": ["A"]}}, "cycle: A -> B -> A"),
        ({"label_groups": {"A": ["PERS"]}}, "Did you mean 'PER'"),
        ({"exclusive_labels": [["PER", "ORG"], ["PER"]]}, "two sets"),
        ({"states": "IOB"}, "use one of"),
    ],
)
def test_invalid_settings_raise_error(nlp, config, message):
    with pytest.raises(WeakError, match=message):
        nlp.add_pipe("weak_hmm", config={"labels": LABELS, **config})


def test_unopposed_vote_is_never_exported_as_outside(nlp):
    docs = [
        make_doc_with_votes(nlp, f"N{i} met me", a="PER[0:1]", b="PER[0:1]", c="")
        for i in range(200)
    ]
    atypical_docs = [
        make_doc_with_votes(nlp, "we met van der berg", a=vote, b="", c=other)
        for vote, other in (("PER[2:5]", ""), ("", "PER[2:5]"))
    ]
    fit_and_annotate(nlp, "weak_hmm", docs + atypical_docs)
    assert all(token.ent_iob_ != "O" for doc in training_docs(atypical_docs) for token in doc[2:])


def test_repeated_text_does_not_make_sources_copies(nlp):
    docs = [
        make_doc_with_votes(nlp, "a b c", a="X[0:2]", b="X[0:1]", c="X[0:1]") for _ in range(200)
    ]
    fit_and_annotate(nlp, "weak_hmm", docs, ["X"])
    assert format_votes(docs[0]) == "X[0:1]"
