"""Cache keys, and the entries of release 0.3."""

import pytest
import spacy
import srsly
from llm.mock_server import MockServer, format_entities

from spacy_weak.util.cache import DiskCache, hash_values

pytestmark = pytest.mark.filterwarnings("ignore:'llm' so far")
OSLO = format_entities(("Oslo", "LOC"))
SETTINGS = {"guided_json": {"$defs": {"a": {}}, "$ref": "#/$defs/a"}, "stop": ["$$"]}


def test_cache_other_server_is_requested(server, build_pipeline):
    build_pipeline()("Oslo")
    with MockServer(lambda *_: format_entities()) as other:
        assert not build_pipeline(base_url=other.url)("Oslo").spans["llm"]
    assert build_pipeline(base_url=f"{server.url}/")("Oslo").spans["llm"]
    assert len(server.requests) == 1


def test_settings_with_dollars_survive_saving(server, build_pipeline, tmp_path):
    nlp = build_pipeline(settings=SETTINGS)
    nlp("Oslo")
    for directory in (tmp_path / "first", tmp_path / "second"):
        nlp.to_disk(directory)
        nlp = spacy.load(directory)
    list(nlp.pipe(["Oslo", "Bergen"]))
    assert server.texts == ["Oslo", "Bergen"]
    assert server.requests[1].items() >= SETTINGS.items()


def test_settings_overridden_at_load_are_used(server, build_pipeline, tmp_path):
    build_pipeline(settings={"seed": 1}).to_disk(tmp_path / "saved")
    spacy.load(tmp_path / "saved", config={"components.llm.settings.seed": 2})("Oslo")
    assert server.requests[0]["seed"] == 2


@pytest.fixture
def write_legacy_entry(server, build_pipeline, config, tmp_path):
    """Return a function that stores an entry under the key that release 0.3 computed."""
    build_pipeline(cache=str(tmp_path / "unused"))("text")
    request = server.requests.pop()
    messages = [request["messages"][0], {"role": "user", "content": ""}]
    schema = request["response_format"]["json_schema"]["schema"]

    def write_entry(text, content, error=None, settings=None):
        fingerprint = hash_values("m", messages, schema, settings or {})
        key = hash_values(fingerprint, {"role": "user", "content": text})
        DiskCache(f"{config['cache']}/answers.sqlite").put({key: [content, error, 2_000]})

    return write_entry


def test_legacy_entries_only_failures_are_requested(server, build_pipeline, write_legacy_entry):
    cached = {
        "Oslo": (OSLO,),
        "none": (format_entities(),),
        "a": ("", "refused"),
        "b": ("", "cut off"),
    }
    failures = {"empty": ("",), "partial": (OSLO[:-4],), "long": ("", "rejected")}
    for text, entry in (cached | failures).items():
        write_legacy_entry(text, *entry)
    for _ in range(2):
        docs = list(build_pipeline().pipe(cached | failures))
        assert docs[0].spans["llm"][0].text == "Oslo"
        assert sorted(server.texts) == sorted(failures)


def test_legacy_entries_belong_to_first_server(server, build_pipeline, write_legacy_entry):
    write_legacy_entry("Oslo", OSLO)
    write_legacy_entry("In Oslo", OSLO)
    with MockServer() as other:
        nlp = build_pipeline(base_url=other.url)
        assert nlp.get_pipe("llm").estimate([nlp.make_doc("Oslo")]).calls == 0
        build_pipeline()("Oslo")
        nlp("In Oslo")
    build_pipeline()("In Oslo")
    assert (server.texts, other.texts) == ([], ["In Oslo"])


def test_legacy_entries_with_doubled_dollars_are_found(
    server, build_pipeline, write_legacy_entry, tmp_path
):
    write_legacy_entry("Oslo", OSLO, settings={"stop": ["$"]})
    write_legacy_entry("In Oslo", OSLO, settings={"stop": ["$$"]})
    build_pipeline(settings={"stop": ["$"]}).to_disk(tmp_path / "old")
    data = {"template": None, "examples": [], "home": None}
    srsly.write_msgpack(tmp_path / "old/llm/data.msgpack", {"version": 1, "data": data})
    list(spacy.load(tmp_path / "old").pipe(["Oslo", "In Oslo", "Bergen"]))
    assert [request["stop"] for request in server.requests] == [["$"]]
