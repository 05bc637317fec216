"""Suggested phrases for a word list, and suggested documents to annotate."""

import random

import numpy as np
import pytest
import spacy

from spacy_weak import analyze
from spacy_weak.cli.suggest import write_word_list
from spacy_weak.errors import WeakError
from spacy_weak.matcher import candidates as c
from spacy_weak.tokens.doc_utils import hash_text

CITIES = ["Oslo", "Paris", "Lima", "Rome"]
TRIPS = [f"We flew to {x} with {y}." for x in [*CITIES, "Madrid"] for y in ("Anna", "a friend")]


def make_pipeline(entries, factory="weak_hmm", **config):
    nlp = spacy.blank("en")
    nlp.add_pipe("weak_gazetteer", name="list", config=config).add_entries(entries)
    nlp.add_pipe(factory, config={"labels": list(entries)})
    return nlp


def make_analysis(nlp, texts):
    name, aggregator = nlp.pipeline[-1]
    docs = list(nlp.pipe(texts, disable=[name]))
    return analyze(aggregator.fit(docs), docs)


def get_texts(phrases):
    return [phrase["text"] for phrase in phrases]


def test_find_candidates_random_roles_match_brute_force():
    random.seed(0)
    roles, ends = np.array(random.choices(range(6), k=600)), np.arange(20, 601, 20).repeat(20)
    expected = set()
    for first in range(600):
        for size in range(1, min(c.MAX_TOKENS, ends[first] - first) + 1):
            part = list(roles[first : first + size])
            edge = c.CAPITALISED if c.STOP in part else c.WORD
            if c.BREAK not in part and min(part[0], part[-1]) >= edge:
                expected.add((first, size))
    assert set(zip(*c.find_candidates(roles, ends), strict=True)) == expected


@pytest.mark.slow
@pytest.mark.network
def test_suggest_same_contexts_ranks_by_encoder():
    texts = [f"We talked about {x} again." for x in [*CITIES, "Algebra", "Madrid", "Tennis"] * 2]
    result = make_analysis(make_pipeline({"LOC": CITIES}), texts).suggest_wordings(1, like="list")
    assert (get_texts(result), result[0]["count"]) == (["Madrid"], 2)


def test_suggest_weekday_is_excluded():
    companies = ["Acme", "Globex", "Initech", "Hooli"]
    texts = [f"Then we called {x} about it." for x in [*companies, "Friday", "Umbrella"] * 3]
    result = get_texts(
        make_analysis(make_pipeline({"ORG": companies}), texts).suggest_wordings(encoder=None)
    )
    assert result == ["Umbrella"]


def test_suggest_without_extra_ranks_by_features(monkeypatch):
    monkeypatch.setattr(
        "spacy_weak.tasks.spans.suggestions.get_default_embeddings", lambda lang: None
    )
    result = make_analysis(make_pipeline({"LOC": CITIES}), TRIPS).suggest_wordings(like="list")
    assert result[0]["text"] == "Madrid"


@pytest.mark.slow
@pytest.mark.network
def test_suggest_unknown_or_empty_source_raises():
    with pytest.raises(WeakError, match="Did you mean 'list'"):
        make_analysis(make_pipeline({"LOC": CITIES}), TRIPS).suggest_wordings(like="lists")
    with pytest.warns(UserWarning):
        without_votes = make_analysis(make_pipeline({"LOC": ["Atlantis"]}), TRIPS)
    assert without_votes.suggest_wordings() == []
    assert len(without_votes.worth_labelling(3)) == 3
    with pytest.raises(WeakError, match="no positive vote"):
        without_votes.suggest_wordings(like="list")


def test_suggest_command_output_loads_in_gazetteer(weak, tmp_path):
    make_pipeline({"LOC": CITIES}).to_disk(tmp_path / "labeller")
    (tmp_path / "texts.txt").write_text("\n".join(TRIPS), encoding="utf-8")
    command = "suggest labeller texts.txt --like list --words more.txt --count 1 --encoder none"
    assert "Wrote 1 phrases" in weak(command)
    assert "may hold your entries" in weak(command, fails=True)
    nlp = spacy.blank("en")
    nlp.add_pipe("weak_gazetteer", name="more").add_file(tmp_path / "more.txt", "LOC")
    doc = nlp("We flew to Madrid.")
    assert [span.text for span in doc.spans["more"]] == ["Madrid"]


def test_write_word_list_special_characters_round_trip(tmp_path):
    entries = ["C#", "#metoo", "Zürich", "x" * 40]
    phrases = [{"text": x, "label": "A", "count": 2, "example": f"# {x} # b"} for x in entries]
    write_word_list(phrases, tmp_path / "list.txt")
    nlp = spacy.blank("en")
    nlp.add_pipe("weak_gazetteer", name="more").add_file(tmp_path / "list.txt", "A")
    doc = nlp(" b ".join(entries))
    assert [span.text for span in doc.spans["more"]] == entries
    with pytest.raises(WeakError, match="--label"):
        write_word_list([*phrases, {**phrases[0], "label": "B"}], tmp_path / "two.txt")


def test_worth_labelling_mixed_corpus_returns_diverse_texts():
    random.seed(0)

    def make_text(prefix, size):
        return " ".join([prefix, *(f"w{random.randrange(5000)}" for _ in range(size))])

    texts = [make_text(prefix, 6) for prefix in ("buy", "song", "other") * 60]
    texts += [make_text("buy song", 300) for _ in range(5)]
    texts += [f"buy song now at this shop n{n}" for n in range(30)]
    texts += [texts[0].replace(" ", "  "), "", " "]
    nlp = make_pipeline({"A": ["buy"], "B": ["song"]}, "weak_naive_bayes", extent="document")
    result = make_analysis(nlp, texts)
    first = result.worth_labelling(30)
    assert {doc[0].text for doc in first} == {"buy", "song", "other"}
    assert sum("shop" in doc.text for doc in first) == 1
    all_docs = result.worth_labelling(1000)
    assert all_docs[:30] == first
    assert result.worth_labelling(0) == []
    assert sorted(map(hash_text, all_docs)) == sorted({hash_text(x) for x in texts if x.strip()})
