"""The time until the workbench previews each kind of rule, on 10,000 texts."""

import json
import tempfile
from contextlib import chdir
from pathlib import Path
from statistics import median
from time import perf_counter, process_time, sleep

import typer

from spacy_weak.cli.app import app
from spacy_weak.cli.serve import make_server
from spacy_weak.workbench.editors.rule_files import Rule
from spacy_weak.workbench.server.api import RulesApi

from .report import make_parser, print_table
from .span_data import VoteSet
from .workload import run_module

TEXT_COUNT = 10_000
_VOTE_SETS = ("conll03", "wikigold", "ncbi", "laptop", "restaurants")
EXAMPLE_SOURCE = """
[components.similar]
factory = "weak_similar_phrases"
path = "assets/rules/similar.csv"
"""
# For each kind of rule: its source, its label and three patterns.
RULES = {
    "word list": ("places", "LOC", ["Zimbabwe", "Hong Kong", "Grozny"]),
    "regex": ("amounts", "MONEY", [rf"\b\d[\d,.]* {x}\b" for x in ("francs", "marks", "yen")]),
    "token pattern": (
        "patterns",
        "ORG",
        [
            json.dumps([{"IS_TITLE": True, "OP": "+"}, {"LOWER": x}])
            for x in ("party", "council", "ministry")
        ],
    ),
    "ETF pattern": (
        "speakers",
        "",
        [f"<nsubj_{x}>(?P<PERSON>.*?)</nsubj_{x}>" for x in ("won", "scored", "met")],
    ),
    "ETF pattern without a word": (
        "speakers",
        "",
        [f"<{x}>(?P<LOC>.*?)</{x}>" for x in ("GPE", "LOC", "FAC")],
    ),
    "example phrase": ("similar", "LOC", ["Hamburg", "Kenya", "South Korea"]),
}


def write_project(data: Path, directory: Path) -> None:
    """Write the tagger project with public sentences, and a source with example phrases."""
    run_module("spacy", "weak", "init", directory)
    sets = (VoteSet.load(data / "votes/spans" / name) for name in _VOTE_SETS)
    rows = [row for votes in sets for row in votes.rows][:TEXT_COUNT]
    lines = (json.dumps({"text": " ".join(row["words"])}) + "\n" for row in rows)
    (directory / "assets/texts.jsonl").write_text("".join(lines))
    (directory / "assets/rules/similar.csv").write_text("text,label\nLondon,LOC\nFrance,LOC\n")
    labeller = directory / "configs/labeller.cfg"
    config = labeller.read_text().replace('"corrections", ', '"corrections", "similar", ')
    labeller.write_text(config + EXAMPLE_SOURCE)


def time_preview(api: RulesApi, file: str, rule: Rule) -> dict[str, float]:
    """Request the preview until it is complete, as the page does."""
    clock_start, cpu_start = perf_counter(), process_time()
    result = api.preview_rule(file, None, rule)
    row = {"first results, s": perf_counter() - clock_start, "CPU s": process_time() - cpu_start}
    while not result["is_done"]:
        result = api.preview_rule(file, None, rule)
    return row | {"complete, CPU s": process_time() - cpu_start, "matches": result["match_count"]}


def time_previews(directory: Path) -> dict[str, dict[str, float]]:
    """Return the median of each figure for each kind of rule, and the slowest first result."""
    with chdir(directory):
        server = make_server(typer.main.get_command(app), {}, 0)
        server.socket.close()
        (watcher := server.watcher).start()
        while watcher.get_activity():
            sleep(0.2)
        if watcher.error:
            raise RuntimeError(watcher.error)
        api, rows = RulesApi(watcher), {}
        files = {file.source: file.name for file in watcher.require_state().rule_files}
        for kind, (source, label, patterns) in RULES.items():
            runs = [time_preview(api, files[source], Rule(x, label)) for x in patterns]
            rows[kind] = {key: median(run[key] for run in runs) for key in runs[0]}
            rows[kind]["slowest first results, CPU s"] = max(run["CPU s"] for run in runs)
        watcher.stop()
    return rows


def print_preview_times(data: Path) -> None:
    with tempfile.TemporaryDirectory() as temporary:
        write_project(data, Path(temporary))
        print_table(time_previews(Path(temporary)), digits=2)


if __name__ == "__main__":
    print_preview_times(make_parser(__doc__).parse_args().data)
