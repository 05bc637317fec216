"""Provider-specific failures, which must not count or be cached as responses."""

import json
import threading
import time

import pytest
from llm.mock_server import HttpResponse, format_entities, make_completion, quote_known_names

pytestmark = pytest.mark.filterwarnings("ignore:'llm' so far")
OSLO = format_entities(("Oslo", "LOC"))


@pytest.mark.parametrize(
    "failure",
    [
        HttpResponse(200, {"choices": [], "usage": 5}),
        HttpResponse(200, {"choices": None}),
        HttpResponse(200, {"choices": [{"finish_reason": "stop"}]}),
        HttpResponse(200, {**make_completion(format_entities()).body, "error": {"code": 502}}),
        HttpResponse(200, "\n\n"),
        HttpResponse(200, '{"choices": ['),
        make_completion(format_entities(), "error"),
        make_completion("", "abort"),
        make_completion(None, "insufficient_system_resource"),
        make_completion(OSLO[:-5], "unheard_of"),
        make_completion("", None),
    ],
)
def test_failed_completion_is_retried_and_not_cached(server, build_pipeline, failure):
    server.respond = lambda *_: failure
    assert "llm" not in build_pipeline()("Oslo").spans
    server.requests.clear()
    server.respond = lambda *_: failure if len(server.requests) == 1 else OSLO
    assert len(build_pipeline()("Oslo").spans["llm"]) == 1


@pytest.mark.parametrize("finish_reason", [None, "eos", "unheard_of"])
def test_unusual_finish_reason_with_complete_json_is_accepted(
    server, build_pipeline, finish_reason
):
    server.respond = lambda *_: make_completion(OSLO, finish_reason)
    assert len(build_pipeline()("Oslo").spans["llm"]) == 1
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    "rejection",
    [
        HttpResponse(400, "over the context length"),
        HttpResponse(500, "context size"),
        HttpResponse(200, "<html>"),
    ],
)
def test_rejected_text_is_requested_in_next_run(server, build_pipeline, rejection):
    server.respond = lambda text, _: rejection if text.endswith("Oslo") else format_entities()
    nlp = build_pipeline()
    assert "llm" not in nlp("Oslo").spans
    assert nlp.get_pipe("llm").counts == {"rejected": 1}
    server.respond = quote_known_names
    assert len(build_pipeline()("Oslo").spans["llm"]) == 1


@pytest.mark.parametrize(
    ("rejection", "keeps_schema"),
    [
        (HttpResponse(400, "System role not supported"), True),
        (HttpResponse(500, "Conversation roles must alternate user/assistant"), True),
        (HttpResponse(400, "Developer instruction is not enabled"), True),
        (HttpResponse(422, "invalid messages"), False),
    ],
)
def test_rejected_system_role_moves_instructions_to_user_message(
    server, build_pipeline, rejection, keeps_schema
):
    server.respond = lambda _, body: rejection if body["messages"][0]["role"] == "system" else OSLO
    assert len(build_pipeline()("In Oslo").spans["llm"]) == 1
    content = server.requests[0]["messages"][0]["content"] + "\n\nIn Oslo"
    assert server.requests[-1]["messages"] == [{"role": "user", "content": content}]
    assert ("response_format" in server.requests[-1]) == keeps_schema


def make_truncating_handler(context_length, tokens_per_word=2):
    def handle_request(text, request):
        word_count = len(json.dumps(request["messages"]).split())
        usage = {"prompt_tokens": min(tokens_per_word * word_count, context_length)}
        return HttpResponse(200, make_completion(OSLO).body | {"usage": usage})

    return handle_request


@pytest.mark.parametrize(("context_length", "word_count"), [(4096, 2100), (2050, 1100), (700, 900)])
def test_truncated_prompt_is_reported_and_not_cached(
    server, build_pipeline, context_length, word_count
):
    text = "Oslo" + " word" * word_count
    server.respond = make_truncating_handler(context_length)
    with pytest.warns(UserWarning, match="1 truncated prompt.*`max_characters`"):
        assert "llm" not in build_pipeline(max_characters=20_000)(text).spans
    server.respond = make_truncating_handler(100_000)
    assert "llm" in build_pipeline(max_characters=20_000)(text).spans


def test_complete_prompt_of_common_context_length_is_accepted(server, build_pipeline):
    server.respond = make_truncating_handler(100_000, tokens_per_word=1)
    texts = ["Oslo" + " word" * count for count in range(940, 980, 4)]
    assert all("llm" in doc.spans for doc in build_pipeline(max_characters=20_000).pipe(texts))
    assert len(server.requests) > len(texts)  # the padded requests


@pytest.mark.parametrize("suffix", ["", "/chat/completions"])
def test_azure_url_keeps_api_version(server, build_pipeline, monkeypatch, suffix):
    monkeypatch.setenv("AZURE_API_KEY", "azure")
    url = f"{server.url}{suffix}?api-version=2024-10-21"
    build_pipeline(base_url=url, key_variable="AZURE_API_KEY")("Oslo")
    assert server.paths == ["/v1/chat/completions?api-version=2024-10-21"]
    assert server.headers[0]["api-key"] == "azure"


@pytest.mark.slow
def test_single_slot_server_does_not_time_out(server, build_pipeline):
    slot = threading.Lock()

    def handle_request(text, request):
        with slot:
            time.sleep(0.12)
        return OSLO

    server.respond = handle_request
    texts = [f"Oslo {index}" for index in range(20)]
    assert all("llm" in doc.spans for doc in build_pipeline(timeout=2).pipe(texts))
    assert len(server.requests) == len(texts)
