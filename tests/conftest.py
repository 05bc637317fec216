import atexit
import gc
import multiprocessing
import os
import shlex
import sys
from functools import cache
from gc import freeze  # `gc.freeze` itself is disabled while the tests run
from pathlib import Path

import catalogue
import pytest
import spacy
from filelock import FileLock
from spacy.attrs import NORM, ORTH, intify_attrs
from spacy.cli import app
from spacy.lang.en import English
from spacy.tokens import Doc, Span
from typer.testing import CliRunner

import spacy_weak.cli.app  # noqa: F401  (registers `spacy weak`)
from spacy_weak.cli.init import download
from spacy_weak.ml.words import _get_tokenizer

FIXTURE_MARKERS = {
    "browser": "browser",
    "en_model": "network",
    "serve": "slow",
    "tiny_encoder": "slow",
}


def pytest_configure(config):
    """Divide the cores among the xdist workers, which inherit this environment."""
    if worker_count := config.getoption("numprocesses"):
        thread_count = max(os.process_cpu_count() // worker_count, 1)
        os.environ.setdefault("OMP_NUM_THREADS", str(thread_count))


@pytest.hookimpl(tryfirst=True)  # before `-m` deselects tests
def pytest_collection_modifyitems(items):
    for item in items:
        for fixture in FIXTURE_MARKERS.keys() & item.fixturenames:
            item.add_marker(FIXTURE_MARKERS[fixture])


@pytest.fixture(scope="session", autouse=True)
def disable_gc_freeze():
    """Keep commands and the workbench from undoing `freeze_live_objects`."""
    atexit.register(gc.unfreeze)  # after pytest's final collections
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(gc, "freeze", lambda: None)
        patch.setattr(gc, "unfreeze", lambda: None)
        yield


@pytest.fixture(scope="module", autouse=True)
def freeze_live_objects():
    """Exclude the libraries imported so far from garbage collection and `gc.get_objects`."""
    gc.collect()
    freeze()


@pytest.fixture(scope="session", autouse=True)
def speed_up_spacy():
    """Remove two costs of spaCy's that most tests pay. Neither patch changes a result."""

    def intify_special_case(attrs, strings_map=None, _do_deprecated=False):
        """Skip the search for deprecated keys, which is 40% of the time to create a tokenizer."""
        has_other_keys = not attrs.keys() <= {ORTH, NORM}
        return intify_attrs(attrs, strings_map, _do_deprecated and has_other_keys)

    # Each registry lookup and each msgpack call filters all the installed entry points again.
    get_entry_points = cache(catalogue.Registry._get_entry_points)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(catalogue.Registry, "_get_entry_points", get_entry_points)
        patch.setattr("spacy.tokenizer.intify_attrs", intify_special_case)
        patch.setattr("spacy.vocab.intify_attrs", intify_special_case)
        yield


@pytest.fixture(scope="session", autouse=True)
def install_base_model(request, tmp_path_factory):
    """Install `en_core_web_sm` if a selected test is marked `network`, in one worker at a time."""
    if any(item.get_closest_marker("network") for item in request.session.items):
        with FileLock(tmp_path_factory.getbasetemp().parent / "download.lock"):
            download("en_core_web_sm")


@pytest.fixture(scope="session", autouse=True)
def isolate_cache(tmp_path_factory):
    os.environ["SPACY_WEAK_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session", autouse=True)
def hide_torch_from_subprocesses():
    """spaCy imports PyTorch where it is installed, which takes seconds in every process."""
    directory = str(Path(__file__).with_name("without_torch"))
    os.environ["PYTHONPATH"] = directory
    sys.path.insert(0, directory)  # for `multiprocessing`; this process has imported PyTorch
    multiprocessing.set_forkserver_preload(["spacy"])


@pytest.fixture(scope="module")
def plain_tokenizer():
    """Remove English's 1,300 tokenizer exceptions, for a module whose texts contain none.

    They are most of the time that it takes to create or to load a small pipeline.
    """
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(English.Defaults, "tokenizer_exceptions", {})
        yield
    _get_tokenizer.cache_clear()  # it may hold a tokenizer without the exceptions


@pytest.fixture(scope="module")
def shared_tokenizer():
    return spacy.blank("en").tokenizer


@pytest.fixture
def make_blank_pipeline(request):
    """Return a function that creates an English pipeline without components.

    A tokenizer takes longer to create than most tests to run, so the tests of a module share one,
    with its vocabulary. A test that modifies or inspects either has the marker `fresh_vocab`.
    """
    if request.node.get_closest_marker("fresh_vocab"):
        return lambda: spacy.blank("en")
    tokenizer = request.getfixturevalue("shared_tokenizer")
    return lambda: English(tokenizer.vocab, create_tokenizer=lambda nlp: tokenizer)


@pytest.fixture
def nlp(make_blank_pipeline):
    return make_blank_pipeline()


@pytest.fixture(scope="session")
def en_model():
    """The real English pipeline, shared: don't add components to it."""
    return spacy.load("en_core_web_sm")


@pytest.fixture(scope="session")
def root():
    return Path(__file__).parents[1]


@pytest.fixture
def weak(tmp_path, monkeypatch):
    """Run `spacy weak ...` in this process, in a temporary directory, and return its output."""
    monkeypatch.chdir(tmp_path)

    def run_cli(line, fails=False):
        result = CliRunner().invoke(app, ["weak", *shlex.split(line)], catch_exceptions=False)
        assert result.exit_code == int(fails), result.output
        return result.output if fails else result.stdout

    return run_cli


@pytest.fixture
def spacy_command(monkeypatch):
    """Run `python -m spacy ...`, and the steps of `spacy project run`, in this process."""

    def run_command(command, capture=False):
        result = CliRunner().invoke(app, command[3:], catch_exceptions=False)
        assert result.exit_code == 0, result.output
        print(result.output)
        return result.output

    monkeypatch.setattr("weasel.cli.run.run_command", run_command)
    return run_command


@pytest.fixture
def get_vote_texts():
    """Return a function that formats a source's votes on a Doc as "text/LABEL"."""
    return lambda doc, name: [f"{span.text}/{span.label_}" for span in doc.spans[name]]


@pytest.fixture
def add_source(nlp, get_vote_texts):
    """Add a source to `nlp`, and return a function from a text or a Doc to its votes."""

    def add_component(factory, entries=None, **config):
        name = f"source{len(nlp.pipe_names)}"
        source = nlp.add_pipe(factory, name=name, config=config)
        if entries is not None:
            source.initialize(entries=entries)

        def get_votes(text):
            return get_vote_texts(nlp(text), name)

        get_votes.source = source
        return get_votes

    return add_component


@pytest.fixture
def add_function(add_source):
    """Call `add_source` for the registered labelling function `name`."""
    return lambda name, **settings: add_source(
        "weak_function", function={"@misc": f"spacy_weak.{name}.v1", **settings}
    )


@pytest.fixture
def parse_markup(nlp):
    """Build a Doc from "[Ada Quill|PERSON] left .", with the spans in the group "given"."""

    def build_doc(markup, **annotations):
        words, spans = [], []
        for word in markup.split(" "):
            if word.startswith("["):
                start = len(words)
            text, separator, label = word.lstrip("[").rstrip("]").partition("|")
            words.append(text)
            if separator:
                spans.append((start, len(words), label))
        doc = Doc(nlp.vocab, words=words, **annotations)
        doc.spans["given"] = [Span(doc, *span) for span in spans]
        return doc

    return build_doc


@pytest.fixture
def write_file(tmp_path):
    """Write text or bytes to a file in `tmp_path`, and return its path."""

    def write_content(name, content):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return write_content
