"""Sharded runs: resuming, safety, processes and a Dask cluster."""

import json
import os
import resource
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import spacy
from spacy.tokens import DocBin
from voting import format_votes

from spacy_weak.runs import batches

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("plain_tokenizer")]

CONFIG = """
[nlp]
lang = "en"
pipeline = ["base", "model", "places", "names", "weak_hmm"]
[components]
[components.base]
factory = "passing"
[components.model]
factory = "weak_model"
model = "ruler"
[components.places]
factory = "weak_gazetteer"
[components.names]
factory = "weak_function"
function = {"@misc": "names"}
[components.weak_hmm]
factory = "weak_hmm"
labels = ["LOC", "PER"]
[initialize]
[initialize.components]
places = {"path": "places.txt", "label": "LOC"}
"""
CODE = """
import os, time, spacy
from pathlib import Path

HERE = Path(__file__).resolve().parent

@spacy.Language.factory("passing")
class Passing:
    def __init__(self, nlp, name):
        pass

    def __call__(self, doc):
        return doc

@spacy.registry.misc("names")
def make_names():
    return names

def names(doc):
    if doc[-1].text == "25" and (HERE / "pause").exists():
        (HERE / "paused").write_text(str(os.getpid()))
        while (HERE / "pause").exists():
            time.sleep(0.05)
    if doc[0].text == "Fatal":
        os._exit(1)
    if doc[0].text == "Bad":
        raise ValueError("no good")
    return [(0, 1, "PER")]
"""
RUN = "labeller.cfg texts.jsonl out --code rules.py"
SHARD_SIZE = 10  # documents
CLI_SCRIPT = """
import sys
from spacy.cli import setup_cli
from spacy.lang.en import English
from spacy_weak.runs import batches
English.Defaults.tokenizer_exceptions = {}  # as in `plain_tokenizer`
batches._MAX_DOCS = int(sys.argv.pop(1))
setup_cli()
"""


def write_texts(count, **overrides):
    texts = (overrides.get(f"n{i}", f"Ada saw Oslo {i}") for i in range(count))
    lines = (json.dumps({"id": f"d{i}", "text": text, "page": i}) for i, text in enumerate(texts))
    Path("texts.jsonl").write_text("\n".join(lines))


@pytest.fixture(autouse=True)
def project(weak, nlp):
    nlp.add_pipe("entity_ruler").add_patterns([{"label": "PER", "pattern": "Ada"}])
    nlp.to_disk("ruler")
    Path("labeller.cfg").write_text(
        CONFIG.replace('"ruler"', json.dumps(str(Path("ruler").resolve())))
    )
    Path("rules.py").write_text(CODE)
    Path("places.txt").write_text("Oslo")
    write_texts(5)


@pytest.fixture
def small_shards(monkeypatch):
    monkeypatch.setattr(batches, "_MAX_DOCS", SHARD_SIZE)


def read_shards(directory):
    names = json.loads(Path(directory, "corpus.json").read_text())["shards"]
    return [Path(directory, name).read_bytes() for name in names]


def start_cli(line, **options):
    """Run `spacy weak` in a subprocess, with the shard size of this process."""
    command = [sys.executable, "-c", CLI_SCRIPT, str(batches._MAX_DOCS), "weak", *line.split()]
    return subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options
    )


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_aggregate_and_annotate_keep_ids_and_metadata(weak, load_docs):
    assert "Read 5 documents (20 tokens)" in weak(f"aggregate {RUN} --save labeller")
    assert (format_votes(load_docs()[3], "weak_hmm"), load_docs()[3].user_data) == (
        "PER[0:1] LOC[2:3]",
        {"id": "d3", "meta": {"page": 3}},
    )
    weak("annotate labeller texts.jsonl plain.spacy --code rules.py --skip 3")
    (doc, _) = DocBin().from_disk("plain.spacy").get_docs(spacy.blank("en").vocab)
    assert format_votes(doc, "weak_hmm") == "PER[0:1] LOC[2:3]"
    assert doc.user_data["id"] == "d3"


def test_annotate_changed_code_input_or_sources_discards_old_votes(weak, load_docs, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    weak(f"annotate {RUN}")
    before = Path("rules.py").stat()
    Path("rules.py").write_text(CODE.replace('(0, 1, "PER")', '(0, 2, "PER")'))
    os.utime("rules.py", (before.st_atime, before.st_mtime))  # as if edited in the same second
    weak(f"annotate {RUN}")
    assert format_votes(load_docs()[0], "names") == "PER[0:2]"
    write_texts(5, n0="Oslo again")
    weak(f"annotate {RUN}")
    assert format_votes(load_docs()[0], "places") == "LOC[0:1]"
    weak(f"""annotate {RUN} --set 'nlp.pipeline=["base", "places"]'""")
    assert list(load_docs()[0].spans) == ["places"]


def test_annotate_unchanged_run_is_reused_and_stale_votes_are_recomputed(weak, load_docs):
    only = """--set 'nlp.pipeline=["places", "weak_hmm"]'"""
    weak(f"annotate {RUN} {only}")
    assert "1 of 1 shards were done" in weak(f"annotate {RUN} {only}")
    Path("places.txt").write_text("saw")
    weak(f"aggregate labeller.cfg out labels {only}")
    assert format_votes(load_docs("labels")[0], "weak_hmm") == "LOC[1:2]"


@pytest.mark.parametrize("name", ["out", "out.spacy"])
def test_aggregate_output_same_as_input_keeps_all_documents(weak, load_docs, name):
    weak(f"annotate labeller.cfg texts.jsonl {name} --code rules.py")
    again = f"aggregate labeller.cfg {name} {name} --code rules.py"
    assert "would lose" in weak(f"{again} --limit 2", fails=True)
    weak(again)
    assert [format_votes(doc, "weak_hmm") for doc in load_docs(name)] == ["PER[0:1] LOC[2:3]"] * 5


@pytest.mark.parametrize(
    "line, message",
    [
        ("annotate labeller.cfg texts.jsonl texts.jsonl", "a directory or a .spacy file"),
        ("annotate labeller.cfg texts.jsonl ruler", "would replace"),
        ("annotate blank:en texts.jsonl ruler", "is no corpus"),
        ("annotate labeller.cfg nowhere out", "no such file"),
        ("annotate nowhere texts.jsonl out", "Can't load the pipeline"),
        ("aggregate labeller.cfg texts.jsonl out --save .", "would replace"),
        ("annotate labeller.cfg texts.jsonl out --set n", "section.key=value"),
    ],
)
def test_commands_invalid_arguments_fail_and_keep_input(weak, line, message):
    before = Path("texts.jsonl").read_bytes()
    assert message in weak(f"{line} --code rules.py", fails=True)
    assert Path("texts.jsonl").read_bytes() == before


def test_annotate_invalid_document_fails_or_is_logged(weak, load_docs):
    weak(f"annotate {RUN}")
    write_texts(5, n1="Bad one", n3=None)
    assert "line 4 (document 'd3')" in weak(f"annotate {RUN}", fails=True)
    write_texts(5, n1="Bad one")
    assert "'names' failed on document 'd1'" in weak(f"annotate {RUN}", fails=True)
    assert load_docs()[1].text == "Ada saw Oslo 1"
    write_texts(5, n1="Bad one", n3=None)
    assert "Skipped 2" in weak(f"annotate {RUN} --skip-errors")
    assert [doc.user_data["id"] for doc in load_docs()] == ["d0", "d2", "d4"]
    assert "no good" in Path("out.skipped.jsonl").read_text()


def test_annotate_locks_output_and_kill_keeps_old_output(weak, load_docs, small_shards):
    weak(f"annotate {RUN}")
    write_texts(35)
    Path("pause").touch()
    process = start_cli(f"annotate {RUN}")
    wait_until(Path("paused").exists)
    assert "Another command is writing out" in weak(f"annotate {RUN}", fails=True)
    process.kill()
    process.communicate()
    assert len(load_docs()) == 5
    Path("pause").unlink()
    weak(f"annotate {RUN}")
    weak("annotate labeller.cfg texts.jsonl fresh --code rules.py")
    assert read_shards("out") == read_shards("fresh")


def test_annotate_full_disk_keeps_old_output(weak):
    weak(f"annotate {RUN}")
    before = read_shards("out")
    write_texts(2000)

    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    output, _ = start_cli(f"annotate {RUN}", preexec_fn=limit_file_size).communicate()
    assert "Error:" in output
    assert "Traceback" not in output
    assert read_shards("out") == before


def test_annotate_oversized_document_fails_within_memory_limit():
    Path("texts.jsonl").write_text(json.dumps({"id": "huge", "text": "a b " * 5_000_000}))
    process = start_cli(
        f"annotate {RUN}",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (2 << 30,) * 2),
    )
    assert "(document 'huge'): the text has 20,000,000 characters" in process.communicate()[0]


def test_aggregate_two_processes_write_same_bytes(weak, small_shards):
    write_texts(24)
    weak(f"aggregate {RUN}")
    process = start_cli("aggregate labeller.cfg texts.jsonl two --code rules.py --n-process 2")
    assert "Read 24 " in process.communicate()[0]
    assert read_shards("two") == read_shards("out")


def test_aggregate_on_dask_with_killed_worker_writes_same_bytes(weak, small_shards):
    write_texts(35)
    weak(f"aggregate {RUN}")
    shared = ["--scheduler-file", "scheduler.json", "--host", "127.0.0.1", "--no-dashboard"]
    worker = [
        "worker",
        *shared,
        "--nthreads",
        "1",
        "--no-nanny",
        "--dashboard-address",
        "127.0.0.1:0",
    ]
    commands = [
        ["scheduler", *shared, "--port", "0", "--dashboard-address", "127.0.0.1:0"],
        *[worker] * 3,
    ]
    environment = os.environ | {
        "DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES": "1",
        "DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False",  # it samples every 10 ms
        "DASK_DISTRIBUTED__ADMIN__TICK__INTERVAL": "1s",
    }
    cluster = [
        subprocess.Popen(
            [sys.executable, "-m", "dask", *c], stderr=subprocess.DEVNULL, env=environment
        )
        for c in commands
    ]
    try:
        wait_until(
            lambda: (
                Path("scheduler.json").exists() and Path("scheduler.json").read_text().endswith("}")
            )
        )
        address = json.loads(Path("scheduler.json").read_text())["address"]
        Path("pause").touch()
        process = start_cli(
            f"aggregate labeller.cfg texts.jsonl distributed --code rules.py --scheduler {address}"
        )
        cluster.append(process)
        wait_until(lambda: Path("paused").exists() and Path("paused").read_text())
        worker_pid = int(Path("paused").read_text())
        assert worker_pid in [member.pid for member in cluster[1:4]]
        os.kill(worker_pid, signal.SIGKILL)
        Path("pause").unlink()
        assert "Read 35 " in process.communicate(timeout=120)[0]
        write_texts(5, n2="Fatal one")
        output = weak(f"annotate {RUN} --scheduler {address}", fails=True)
        assert "A worker died" in output
        assert "documents 1 to 5" in output
    finally:
        for member in cluster:
            member.kill()
            member.wait()
    assert read_shards("distributed") == read_shards("out")


def test_aggregate_source_removed_from_config_casts_no_votes(weak, load_docs):
    weak(f"annotate {RUN}")
    weak("""aggregate labeller.cfg out labels --set 'nlp.pipeline=["places", "weak_hmm"]'""")
    assert format_votes(load_docs("labels")[0], "weak_hmm") == "LOC[2:3]"


def test_annotate_new_votes_remove_stale_aggregate(weak):
    weak(f"aggregate {RUN}")
    Path("places.txt").write_text("saw")
    weak("annotate labeller.cfg out out --code rules.py")
    assert "has no aggregate" in weak("export out train.jsonl", fails=True)


def test_aggregate_two_trailing_aggregators_fits_and_runs_both(weak, load_docs):
    second = '[components.second]\nfactory = "weak_hmm"\nlabels = ["LOC", "PER"]\n[initialize]\n'
    config = Path("labeller.cfg").read_text().replace("[initialize]\n", second)
    Path("labeller.cfg").write_text(config.replace('"weak_hmm"]', '"weak_hmm", "second"]'))
    weak(f"aggregate {RUN}")
    assert (
        format_votes(load_docs()[0], "weak_hmm")
        == format_votes(load_docs()[0], "second")
        == "PER[0:1] LOC[2:3]"
    )


def test_aggregate_annotate_ents_keeps_input_entities_as_gold(weak, load_docs, nlp):
    doc = nlp.make_doc("Ada saw Oslo")
    doc.ents = [spacy.tokens.Span(doc, 1, 2, "TOOL")]
    DocBin(docs=[doc]).to_disk("a.spacy")
    weak(
        "aggregate labeller.cfg a.spacy a.spacy -c rules.py "
        "--set components.weak_hmm.annotate_ents=true"
    )
    (doc,) = load_docs("a.spacy")
    assert format_votes(doc, "gold") == "TOOL[1:2]"
    assert [ent.label_ for ent in doc.ents] == ["PER", "LOC"]


def test_commands_output_over_gold_or_unrelated_files_fail(weak):
    Path("mine").mkdir()
    for name in ("config.cfg", "notes.txt"):
        Path("mine", name).touch()
    assert "contains other files" in weak(f"aggregate {RUN} --save mine", fails=True)
    for line in (
        "aggregate labeller.cfg texts.jsonl g.spacy --gold g.spacy",
        "report labeller.cfg texts.jsonl g.jsonl --fit-gold g.jsonl",
        "evaluate ruler g.jsonl --output g.jsonl",
    ):
        assert "would replace" in weak(line, fails=True)


@pytest.mark.parametrize(
    "line, file",
    [
        ("report labeller.cfg texts.jsonl places.txt", "places.txt"),
        ("report labeller.cfg texts.jsonl rules.py", "rules.py"),
        ("report labeller.cfg texts.jsonl ruler/meta.json", "ruler/meta.json"),
        ("aggregate labeller.cfg texts.jsonl out --save ruler", "ruler/config.cfg"),
    ],
)
def test_commands_output_over_pipeline_input_fail(weak, line, file):
    before = Path(file).read_bytes()
    assert "would replace" in weak(f"{line} --code rules.py", fails=True)
    assert Path(file).read_bytes() == before


@pytest.mark.parametrize("corpus", ["texts.jsonl", "out"])
def test_report_with_skip_or_limit_keeps_whole_cache(weak, load_docs, corpus):
    weak(f"annotate {RUN}")
    line = f"report labeller.cfg {corpus} page --code rules.py --cache out"
    assert "Read 2 documents" in weak(f"{line} --limit 2")
    assert "Read 4 documents" in weak(f"{line} --skip 1")
    assert len(load_docs()) == 5


def test_parse_skip_and_limit_count_across_shards(weak, load_docs):
    write_texts(2100)
    weak("parse blank:en texts.jsonl parsed")
    weak("parse blank:en parsed out --skip 998 --limit 1005")
    assert [doc.user_data["id"] for doc in load_docs()] == [f"d{i}" for i in range(998, 2003)]


def test_aggregate_windows_quoted_arguments_are_unquoted(weak):
    line = (
        'aggregate "labeller.cfg" "texts.jsonl" "my labels" --gold "" --code "rules.py" '
        '--set "nlp.lang=de" --scheduler ""'
    )
    weak(shlex.join(shlex.split(line, posix=False)))
    assert json.loads(Path("my labels/corpus.json").read_text())["lang"] == "de"


@pytest.mark.network
def test_report_missing_input_names_step_that_writes_it(weak):
    weak("init .")
    output = weak("report labeller.cfg corpus/parsed page.html --code rules.py", fails=True)
    assert "project run parse" in output


def test_aggregate_shard_with_all_documents_skipped_succeeds(weak, load_docs, small_shards):
    write_texts(SHARD_SIZE + 1, **{f"n{SHARD_SIZE}": "Bad one"})
    assert "Skipped 1" in weak(f"aggregate {RUN} --skip-errors")
    assert len(load_docs()) == SHARD_SIZE
    weak("report labeller.cfg out report.html --code rules.py")


@pytest.mark.parametrize("base", [[], ["sentencizer"]])
def test_annotate_downstream_span_ruler_extends_input_spans(weak, load_docs, base):
    nlp = spacy.blank("en")
    doc = nlp("Ada saw Oslo")
    doc.spans["ruler"] = [doc.char_span(0, 3, "PER")]
    DocBin(docs=[doc]).to_disk("input.spacy")
    for name in base:
        nlp.add_pipe(name)
    nlp.add_pipe("weak_gazetteer").add_entries({"LOC": ["Oslo"]})
    ruler = nlp.add_pipe("span_ruler", "ruler", config={"overwrite": False})
    ruler.add_patterns([{"label": "VERB", "pattern": "saw"}])
    nlp.to_disk("mixed")
    weak("parse blank:en input.spacy parsed")
    weak("annotate mixed parsed out")
    assert format_votes(load_docs()[0], "ruler") == "PER[0:1] VERB[1:2]"
