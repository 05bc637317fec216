"""Retries, configuration errors, and redaction of the key."""

import logging
import socket
import threading
import time
import traceback
from collections import Counter

import pytest
from llm.mock_server import HttpResponse, MockServer, format_entities, quote_known_names

from spacy_weak.errors import WeakError
from spacy_weak.llm.dispatch import ConcurrencyLimiter

TEXTS = [f"Oslo {index}" for index in range(60)]
KEY = "sk-test-0123456789"


def count_votes(docs):
    return [len(doc.spans["llm"]) if "llm" in doc.spans else None for doc in docs]


def test_requests_after_first_run_concurrently(server, build_pipeline):
    barrier = threading.Barrier(4, timeout=20)

    def handle_request(text, request):
        if len(server.requests) > 1:
            barrier.wait()
        return quote_known_names(text)

    server.respond = handle_request
    assert count_votes(build_pipeline(concurrency=4).pipe(TEXTS[:9])) == [1] * 9
    assert not barrier.broken


def test_limiter_growing_latency_bounds_limit():
    limiter, call = ConcurrencyLimiter(max_limit=32), 1 / 12  # latency as a fraction of the timeout
    for _ in range(1_000):
        limiter.record_success(call * int(limiter.limit))
    assert 1 < limiter.limit < 12


@pytest.mark.parametrize(
    "failure",
    [HttpResponse(500), HttpResponse(503), HttpResponse(429), HttpResponse(200, {"error": "busy"})],
)
def test_request_transient_error_is_retried(server, build_pipeline, failure):
    attempt_counts = Counter()

    def handle_request(text, request):
        attempt_counts[text] += 1
        return failure if attempt_counts[text] < 3 else quote_known_names(text)

    server.respond = handle_request
    assert count_votes(build_pipeline().pipe(TEXTS[:10])) == [1] * 10
    assert len(server.requests) == 30


def test_request_timeout_is_retried(server, build_pipeline):
    release = threading.Event()

    def handle_request(text, request):
        if len(server.requests) == 1:
            release.wait(20)
            return format_entities()
        return quote_known_names(text)

    server.respond = handle_request
    assert count_votes([build_pipeline(timeout=0.5)("Oslo")]) == [1]
    release.set()


def test_retry_after_header_pauses_all_requests(server, build_pipeline):
    times = []

    def handle_request(text, request):
        times.append(time.monotonic())
        return (
            HttpResponse(429, headers={"Retry-After": "0.3"})
            if len(times) == 1
            else quote_known_names(text)
        )

    server.respond = handle_request
    assert count_votes(build_pipeline().pipe(TEXTS[:5])) == [1] * 5
    assert times[1] - times[0] >= 0.3


def test_text_persistent_failure_writes_no_group_and_is_not_cached(server, build_pipeline):
    server.respond = lambda text, _: (
        HttpResponse(500, "oops") if text == TEXTS[0] else quote_known_names(text)
    )
    with pytest.warns(UserWarning, match="1 failed.*oops"):
        assert count_votes(build_pipeline().pipe(TEXTS[:3])) == [None, 1, 1]
    server.respond, server.requests = quote_known_names, []
    assert count_votes(build_pipeline().pipe(TEXTS[:3])) == [1, 1, 1]
    assert server.texts == TEXTS[:1]


@pytest.mark.parametrize("failure", [HttpResponse(500), HttpResponse(429)])
def test_server_persistent_failure_stops_run(server, build_pipeline, failure):
    server.respond = lambda *_: failure
    with pytest.raises(WeakError, match="keeps failing"):
        list(build_pipeline(concurrency=4).pipe(TEXTS))
    assert len(set(server.texts)) < 15


@pytest.mark.parametrize(
    ("failure", "message", "calls"),
    [
        (HttpResponse(401), "No key was sent.*set `key_variable`", 1),
        (HttpResponse(404), "doesn't serve the model 'm'", 1),
        (HttpResponse(429, {"error": {"code": "insufficient_quota"}}), "no credit", 1),
        (
            HttpResponse(429, headers={"Retry-After": "Fri, 01 Jan 2100 00:00:00 GMT"}),
            "again later",
            1,
        ),
        (HttpResponse(403, "no access"), "no access.*key_variable", 6),
        (HttpResponse(400, "invalid model"), "rejects every request.*invalid model", 6),
        (HttpResponse(200, "<html>"), "rejects every request.*no chat completion", 6),
    ],
)
def test_configuration_error_stops_after_few_calls(server, build_pipeline, failure, message, calls):
    server.respond = lambda *_: failure
    nlp = build_pipeline()
    with pytest.raises(WeakError, match=message):
        list(nlp.pipe(TEXTS))
    assert len(server.requests) == calls
    server.respond = quote_known_names
    assert count_votes(nlp.pipe(TEXTS)) == [1] * len(TEXTS)


def test_server_rejecting_mid_run_stops_run(server, build_pipeline):
    server.respond = lambda text, _: (
        HttpResponse(400, "low balance") if len(server.requests) > 5 else "?"
    )
    with pytest.raises(WeakError, match="low balance"):
        list(build_pipeline(concurrency=1).pipe(TEXTS[:10]))
    server.respond = quote_known_names
    assert count_votes(build_pipeline().pipe(TEXTS[5:10])) == [1] * 5


def test_server_unreachable_raises(build_pipeline):
    with socket.socket() as reserved:  # bound, so nobody else has the port; but not listening
        reserved.bind(("127.0.0.1", 0))
        nlp = build_pipeline(base_url=f"http://127.0.0.1:{reserved.getsockname()[1]}/v1")
        with pytest.raises(WeakError, match="Can't reach .* correct `base_url`"):
            list(nlp.pipe(TEXTS))


@pytest.mark.parametrize(
    ("field", "error_message"),
    [
        ("response_format", HttpResponse(400, "bad request")),
        ("response_format", HttpResponse(500, "response_format is invalid")),
        ("temperature", HttpResponse(400, "'temperature' does not support 0")),
        ("max_tokens", HttpResponse(400, "Use 'max_completion_tokens' instead.")),
    ],
)
def test_request_rejected_field_is_omitted(server, build_pipeline, field, error_message):
    server.respond = lambda text, request: (
        error_message if field in request else quote_known_names(text)
    )
    assert count_votes(build_pipeline().pipe(TEXTS[:10])) == [1] * 10
    assert len(server.requests) == 11
    assert len(server.requests[-1]) == len(server.requests[0]) - (field != "max_tokens")


def test_client_redirect_and_proxy_are_ignored(server, build_pipeline, monkeypatch):
    with MockServer() as other:
        for variable in ("OPENAI_BASE_URL", "HTTP_PROXY", "http_proxy"):
            monkeypatch.setenv(variable, other.url.removesuffix("/v1"))
        for variable in ("NO_PROXY", "no_proxy"):
            monkeypatch.delenv(variable, raising=False)
        server.respond = lambda *_: HttpResponse(
            307, headers={"Location": f"{other.url}/chat/completions"}
        )
        with pytest.raises(WeakError, match="status 307"):
            build_pipeline()("Oslo")
        assert not other.requests


@pytest.mark.filterwarnings("ignore:'llm' so far")
def test_key_echoed_by_server_is_redacted(server, build_pipeline, tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("OPENAI_API_KEY", f"{KEY}\n")
    caplog.set_level(logging.DEBUG)
    server.respond = lambda text, _: (
        f"Your key is {KEY}" if text == "Oslo" else HttpResponse(401, KEY)
    )
    nlp = build_pipeline(key_variable="OPENAI_API_KEY")
    nlp("Oslo")
    with pytest.raises(WeakError) as raised:
        nlp("Bergen")
    nlp.to_disk(tmp_path / "saved")
    assert server.keys == [f"Bearer {KEY}"] * 2
    assert KEY not in "".join(traceback.format_exception(raised.value)) + caplog.text
    files = [file for file in tmp_path.rglob("*") if file.is_file()]
    assert not [file for file in files if KEY.encode() in file.read_bytes()]


def test_key_in_config_raises(server, build_pipeline):
    for settings in (
        {"base_url": server.url.replace("//", f"//me:{KEY}@")},
        {"base_url": f"{server.url}?key={KEY}"},
        {"key_variable": KEY},
        {"settings": {"api_key": KEY}},
    ):
        with pytest.raises(WeakError) as raised:
            build_pipeline(**settings)
        assert KEY not in str(raised.value)
