"""The latencies of `spacy weak serve` on a million tokens, with both sample projects."""

import json
import re
import subprocess
import sys
import tempfile
import time
import urllib.request
from functools import partial
from itertools import cycle
from operator import add
from pathlib import Path
from statistics import median

import psutil

from spacy_weak.util.files import read_json_lines

from .report import make_parser, print_table

_TOKENS, _GOLD = 1_000_000, 1_000
_SETS = ["spans/conll03", "spans/wikigold", "spans/ncbi", "spans/laptop", "spans/restaurants"]
_SETS += ["classes/sms", "classes/youtube", "classes/trec", "classes/chemprot"]
_STEPS = ("first preview", "whole preview", "from saving to new scores")
_ETF = "<PERSON>(?P<PERSON>.*?)</PERSON>"
_RULES = {
    "tagger": {
        "words": [{"pattern": name, "label": "LOC"} for name in ("Russia", "Pakistan", "Texas")],
        "regex": [{"pattern": rf"\b\d+ {x}\b"} for x in ("marks", "yen", "francs")],
        "etf": [
            {"pattern": _ETF, "outer": f"<nsubj_{verb}>(?P<select>.*?)</nsubj_{verb}>"}
            for verb in ("won", "scored", "played")
        ],
    },
    "classifier": {
        "words": [{"pattern": word, "label": "BILLING"} for word in ("cost", "cash", "prize")],
        "regex": [{"pattern": rf"\b{x}\w*", "label": "DELIVERY"} for x in ("sen", "post", "mail")],
        "tokens": [
            {"pattern": json.dumps([{"LIKE_NUM": True}, {"LOWER": unit}]), "label": "DELIVERY"}
            for unit in ("hours", "minutes", "months")
        ],
    },
}


def write_project(data: Path, directory: Path, task: str) -> None:
    """Write the sample project, with public texts that repeat up to `_TOKENS` tokens."""
    subprocess.run([sys.executable, "-m", "spacy", "weak", "init", directory, "--task", task])
    files = (file for name in _SETS for file in sorted((data / "votes" / name).glob("*.gz")))
    rows = [row for file in files for _, row in read_json_lines(file)]
    texts, tokens = [], 0
    for row in cycle(rows):
        texts.append(row.get("text") or " ".join(row["words"]))
        if (tokens := tokens + len(texts[-1].split())) > _TOKENS / 1.1:  # spaCy splits more
            break
    (directory / "assets/texts.jsonl").write_text("\n".join(json.dumps({"text": x}) for x in texts))
    if task == "tagger":
        names = {"PER": "PERSON"}
        gold = (
            {"words": row["words"], "spans": [[a, b, names.get(x, x)] for a, b, x in row["gold"]]}
            for row in rows[:_GOLD]
        )
        (directory / "assets/dev.jsonl").write_text("\n".join(map(json.dumps, gold)))


class ServerProcess:
    def __init__(self, directory: Path) -> None:
        command = [sys.executable, "-m", "spacy", "weak", "serve", "--port", "0"]
        self.process = psutil.Popen(command, cwd=directory, stdout=subprocess.PIPE, text=True)
        self.url = re.search(r"http\S+", self.process.stdout.readline())[0]
        self.peak_memory = 0

    def call_api(self, name, **parameters):
        headers = {"Content-Type": "application/json"}
        request = urllib.request.Request(
            f"{self.url}api/{name}", json.dumps(parameters).encode(), headers
        )
        with urllib.request.urlopen(request) as response:
            self.peak_memory = max(self.peak_memory, self.process.memory_info().rss)
            return json.load(response)

    def wait_until_idle(self) -> None:
        while (status := self.call_api("get_status"))["activity"]:
            time.sleep(0.1)
        assert not status["error"], status["error"]

    def measure_time(self, function, *arguments) -> tuple[float, float]:
        """Return the wall-clock seconds and the server's CPU seconds."""
        before, start_time = sum(self.process.cpu_times()[:2]), time.perf_counter()
        function(*arguments)
        return time.perf_counter() - start_time, sum(self.process.cpu_times()[:2]) - before


def measure_latencies(directory: Path, task: str) -> dict[str, dict]:
    server, rows = ServerProcess(directory), {}

    def record_timings(name, timings):
        clock, cpu = zip(*timings, strict=True)
        rows[name] = {"seconds": median(clock), "CPU seconds": median(cpu)}

    def load_page(search="", facets=None, page=1, scope="corpus"):
        server.call_api("list_documents", search=search, facets=facets, page=page, scope=scope)

    def run_preview(edit, to_end):
        while not server.call_api("preview_rule", **edit)["is_done"] and to_end:
            pass

    def save_rule(edit):
        server.call_api("save_rule", **edit)
        server.wait_until_idle()

    try:
        record_timings("start", [server.measure_time(server.wait_until_idle)])
        summary = server.call_api("get_summary")
        record_timings(
            "search", [server.measure_time(load_page, word) for word in ("the", "russia", "zzz")]
        )
        record_timings(
            "filter",
            [
                server.measure_time(load_page, "", facets, 1, scope)
                for facets, scope in (
                    ({"vote": ["conflict"]}, "corpus"),
                    ({"instance": ["unvoted"]}, "corpus"),
                    ({"gold": ["mistake"]}, "gold"),
                )
            ],
        )
        record_timings(
            "next page",
            [server.measure_time(load_page, "", None, page_number) for page_number in (2, 3, 900)],
        )
        for rule_type, rules in _RULES[task].items():
            file = next(
                (x["name"] for x in summary["project"]["files"] if x["rule_type"] == rule_type),
                None,
            )
            if file is None:
                continue
            edits = [{"file": file, "old": None, "new": rule} for rule in rules]
            path = directory / file.partition(":")[2]
            content, timings = path.read_bytes(), []
            for edit in edits:
                first, rest = (
                    server.measure_time(run_preview, edit, to_end) for to_end in (False, True)
                )
                timings.append(
                    (
                        first,
                        map(add, first, rest, strict=True),
                        server.measure_time(save_rule, edit),
                    )
                )
            for name, step_timings in zip(_STEPS, zip(*timings, strict=True), strict=True):
                record_timings(f"{rule_type}: {name}", step_timings)
            path.write_bytes(content)
            time.sleep(0.4)
            pages = [
                server.measure_time(load_page, "", None, page_number) for page_number in (2, 3, 4)
            ]
            record_timings(f"{rule_type}: next page, while labels are made", pages)
            server.wait_until_idle()
        for name in ("scripts/functions.py", "project.yml"):
            (directory / name).touch()
            record_timings(
                f"saving {name}",
                [server.measure_time(lambda: (time.sleep(0.4), server.wait_until_idle()))],
            )
        get_queue = partial(server.call_api, "get_queue", split="train", skipped=[], size=20)
        record_timings("the queue to label", [server.measure_time(get_queue)])
        record_timings("suggestions", [server.measure_time(server.call_api, "suggest_phrases")])
    finally:
        server.process.terminate()
    summary = summary["summary"]
    print(f"\n{task}: {summary['tokens']:,} tokens in {summary['docs']:,} documents;", end=" ")
    print(f"{server.peak_memory / 1e6:,.0f} MB at most")
    return rows


def main():
    parser = make_parser(__doc__)
    parser.add_argument("--keep", type=Path, help="a directory to keep the parsed projects in")
    parser.add_argument("--task", choices=_RULES, action="append")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        for task in arguments.task or _RULES:
            if not (directory := (arguments.keep or Path(temporary_directory)) / task).exists():
                write_project(arguments.data, directory, task)
            print_table(measure_latencies(directory, task), digits=2)


if __name__ == "__main__":
    main()
