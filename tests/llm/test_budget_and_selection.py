"""The cache, the budget, and the selection of texts."""

import json
import subprocess
import sys
import threading
from collections import Counter

import pytest
import spacy
from llm.mock_server import HttpResponse, format_entities, make_completion, quote_known_names
from spacy.tokens import Span

from spacy_weak.errors import WeakError

TEXTS = [f"Ada Lovelace saw Oslo on day {index}" for index in range(40)]


def get_annotated_texts(docs):
    return [doc.text for doc in docs if "llm" in doc.spans]


def test_cache_key_depends_on_model_prompt_settings_and_text(server, build_pipeline, config):
    def count_calls(texts=TEXTS[:2], **settings):
        server.requests.clear()
        assert get_annotated_texts(build_pipeline(**settings).pipe(texts)) == texts
        return len(server.requests)

    assert count_calls(TEXTS[:2] * 3) == 2
    assert count_calls(TEXTS[:3]) == 1
    assert count_calls(label_map={"LOC": "GPE"}, timeout=5, max_reply_tokens=99, max_calls=0) == 0
    assert count_calls(labels=dict(reversed(config["labels"].items()))) == 0
    assert count_calls(model="other") == 2
    assert count_calls(labels={"PERSON": "a name", "LOC": "a place"}) == 2
    assert count_calls(settings={"temperature": 0.5}) == 2
    assert server.requests[0]["temperature"] == 0.5


def test_cache_relative_path_is_found_after_loading(server, build_pipeline, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    nlp = build_pipeline(cache="relative", labels={"LOC": "a place where $5 is enough"})
    nlp("Oslo")
    nlp.to_disk("saved")
    monkeypatch.chdir("saved")
    assert get_annotated_texts([spacy.load(tmp_path / "saved")("Oslo")]) == server.texts == ["Oslo"]


@pytest.mark.filterwarnings("ignore:'llm' so far")
def test_cache_higher_max_reply_tokens_invalidates_cut_off_only(server, build_pipeline):
    def handle_request(text, request):
        is_cut = text == "long" and request["max_tokens"] < 20
        return make_completion(format_entities(), "length" if is_cut else "stop")

    server.respond = handle_request
    assert get_annotated_texts(build_pipeline(max_reply_tokens=10).pipe(["long", "short"])) == [
        "short"
    ]
    assert get_annotated_texts(build_pipeline(max_reply_tokens=20).pipe(["long", "short"])) == [
        "long",
        "short",
    ]
    assert Counter(server.texts) == {"long": 2, "short": 1}


def test_budget_max_calls_stops_run_with_hint(server, build_pipeline):
    for _ in range(2):
        with pytest.raises(WeakError, match="raise `max_calls`"):
            list(build_pipeline(max_calls=25).pipe(TEXTS))
        assert len(server.requests) == 25
    assert sorted(get_annotated_texts(build_pipeline(offline=True).pipe(TEXTS))) == sorted(
        server.texts
    )
    assert get_annotated_texts(build_pipeline(max_calls=40).pipe(TEXTS)) == TEXTS
    assert sorted(server.texts) == sorted(TEXTS)


def test_budget_max_total_tokens_is_never_exceeded(server, build_pipeline):
    server.respond = lambda text, _: make_completion(quote_known_names(text), tokens=200)
    with pytest.raises(WeakError, match="raise `max_total_tokens`"):
        list(build_pipeline(max_total_tokens=5_000, max_reply_tokens=100).pipe(TEXTS))
    assert 4_400 <= 200 * len(server.requests) <= 5_000


def test_budget_retries_are_charged(server, build_pipeline):
    server.respond = lambda *_: HttpResponse(500)
    with pytest.raises(WeakError, match="max_calls"):
        list(build_pipeline(max_calls=3).pipe(TEXTS))
    assert len(server.requests) == 3


def test_depends_on_same_model_lists_other_source(build_pipeline):
    nlp = build_pipeline(
        build_pipeline(build_pipeline(name="a"), "b", labels=["LOC"]), "c", model="other"
    )
    assert [nlp.get_pipe(name).depends_on for name in "abc"] == [["b"], ["a"], []]


# Processes. Each waits for a line on its input, so that they start together.

SCRIPT = """
import json, sys, spacy
nlp = spacy.blank("en")
nlp.add_pipe("weak_llm", config=json.loads(sys.argv[1]))
print(flush=True), input()
list(nlp.pipe(sys.argv[2:]))
"""


def start_processes(count, config):
    command = [sys.executable, "-c", SCRIPT, json.dumps(config), *TEXTS]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    processes = [subprocess.Popen(command, text=True, **pipes) for _ in range(count)]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        print(file=process.stdin, flush=True)
    return processes


@pytest.mark.slow
def test_processes_same_cache_share_responses_and_budget(server, config):
    server.respond = lambda text, _: threading.Event().wait(0.1) or quote_known_names(text)
    for process in start_processes(2, config | {"max_calls": 30}):
        assert "raise `max_calls`" in process.communicate(timeout=120)[1]
    assert len(server.texts) == len(set(server.texts)) == 30


@pytest.mark.slow
def test_process_killed_repeats_only_calls_in_flight(server, config, build_pipeline):
    in_flight, killed, indices = threading.Semaphore(0), threading.Event(), iter(range(1000))

    def handle_request(text, request):
        if next(indices) >= 20:
            in_flight.release()
            killed.wait(120)
        return quote_known_names(text)

    server.respond = handle_request
    (process,) = start_processes(1, config | {"concurrency": 4})
    assert all(in_flight.acquire(timeout=120) for _ in range(4))
    process.kill()
    process.communicate()
    killed.set()
    assert get_annotated_texts(build_pipeline().pipe(TEXTS)) == TEXTS
    assert len(server.requests) == len(TEXTS) + 4


# The selection of texts.


def test_sample_larger_fraction_contains_smaller(server, build_pipeline):
    texts = [f"text {index}" for index in range(200)]
    small = get_annotated_texts(build_pipeline(sample=0.1).pipe(texts))
    large = get_annotated_texts(build_pipeline(sample=0.3).pipe(reversed(texts)))
    assert 10 <= len(small) <= 30 and 45 <= len(large) <= 75
    assert set(small) < set(large)
    assert len(server.requests) == len(large)


@pytest.mark.parametrize(
    ("first", "second", "category"),
    [
        ([], [], "uncovered"),
        ([(0, 1, "O")], [(0, 1, "COLOUR")], "uncovered"),
        ([(0, 1, "LOC")], [], None),
        ([(0, 1, "LOC")], [(0, 1, "ENT"), (1, 2, "PERSON"), (0, 1, "!PERSON")], None),
        ([(0, 1, "ENT")], [(0, 1, "!LOC")], None),
        ([(0, 1, "LOC")], [(0, 1, "PERSON")], "disputed"),
        ([(0, 1, "LOC")], [(0, 2, "LOC")], "disputed"),
        ([(0, 2, "LOC")], [(1, 2, "O")], "disputed"),
    ],
)
def test_only_selects_by_upstream_votes(build_pipeline, first, second, category):
    nlp = spacy.blank("xx")
    for only in ("uncovered", "disputed"):
        build_pipeline(nlp, only, only=only)
    labels = {"labels": ["PERSON", "LOC"], "label_groups": {"ENT": ["PERSON", "LOC"]}}
    nlp.add_pipe("weak_majority", config={**labels, "sources": ["first", "second"]})
    doc = nlp.make_doc("two words")
    doc.spans["first"] = [Span(doc, *vote) for vote in first]
    doc.spans["second"] = [Span(doc, *vote) for vote in second]
    doc = nlp(doc, disable=["weak_majority"])
    assert set(doc.spans) - {"first", "second"} == {category} - {None}


def test_only_without_upstream_sources_raises(build_pipeline):
    with pytest.raises(WeakError, match="needs other sources"):
        build_pipeline(only="uncovered")("Oslo")
