"""The latencies of the workbench's page in Chromium, on a tagger project with 10,000 texts."""

import json
import shutil
import tempfile
from collections import defaultdict
from itertools import islice
from pathlib import Path

import numpy as np
from playwright.sync_api import Page, sync_playwright

from spacy_weak.util.files import read_json_lines

from .report import make_parser, print_table
from .rule_preview import print_preview_times
from .serve import ServerProcess
from .workload import run_module

_TEXT_COUNT, _TRAIN_COUNT, _DEV_COUNT = 10_000, 200, 200
_ACCEPT_INTERVAL_MS = 500  # from a text's appearance to its Accept: faster than anyone reads
_TIMEOUT_MS = 300_000
# `shown` is the first frame with another text, and `saved` the end of all pending saves.
_INSTALL_TIMERS = """() => {
  const getElapsed = (event) => performance.now() - event.timeStamp;
  const measure = (event, selector, isDone) => new Promise((resolve) => {
    const observer = new MutationObserver(() => {
      if (!isDone()) return;
      observer.disconnect();
      requestAnimationFrame(() => setTimeout(() => resolve(getElapsed(event))));
    });
    observer.observe(document.querySelector(selector), { childList: true });
  });
  window.savedTimes = [];
  addEventListener("keydown", (event) => {
    const { hash } = location;
    window.shownTime = measure(event, ".gold-card", () => location.hash !== hash);
    const isSaved = () => !document.querySelector("#save-status").textContent;
    savedTimes.push(measure(event, "#save-status", isSaved));
  }, true);
}"""


def write_project(data: Path, directory: Path) -> None:
    """Write a project with distinct CoNLL-2003 sentences, gold, and a word list for each label."""
    files = sorted((data / "votes/spans/conll03").glob("*.gz"))
    rows = {" ".join(row["words"]): row for file in files for _, row in read_json_lines(file)}
    texts = list(islice(rows, _TEXT_COUNT))
    gold = [{"words": rows[text]["words"], "spans": rows[text]["gold"]} for text in texts]
    inputs = {
        "texts": [{"text": text} for text in texts],
        "gold": gold[:_TRAIN_COUNT],
        "dev": gold[-_DEV_COUNT:],
    }
    phrases_by_label = defaultdict(set)
    for record in gold[_TRAIN_COUNT:2_000]:
        for start, end, label in record["spans"]:
            phrases_by_label[label].add(" ".join(record["words"][start:end]))
    with tempfile.TemporaryDirectory() as input_directory:
        options = ["--labels", ",".join(sorted(phrases_by_label))]
        for name, records in inputs.items():
            path = Path(input_directory, f"{name}.jsonl")
            path.write_text("".join(json.dumps(record) + "\n" for record in records))
            options += [f"--{name}", path]
        run_module("spacy", "weak", "init", directory, *options)
    (directory / "assets/rules").mkdir(exist_ok=True)
    with open(directory / "configs/labeller.cfg", "a") as labeller:
        for label, phrases in sorted(phrases_by_label.items()):
            path = f"assets/rules/{label.lower()}.txt"
            (directory / path).write_text("\n".join(x for x in sorted(phrases) if x[0].isalpha()))
            labeller.write(
                f'\n[components.{label.lower()}]\nfactory = "weak_gazetteer"\n'
                f'path = "{path}"\nlabel = "{label}"\n'
            )


def measure_accepts(page: Page, count: int) -> dict[str, float]:
    """Accept `count` texts by keyboard, and return percentiles of the latencies in milliseconds."""
    session = page.context.new_cdp_session(page)
    session.send("Performance.enable", {"timeDomain": "threadTicks"})

    def get_main_thread_seconds() -> float:
        metrics = session.send("Performance.getMetrics")["metrics"]
        return next(metric["value"] for metric in metrics if metric["name"] == "ThreadTime")

    shown_times, cpu_times = [], []
    for _ in range(count):
        page.wait_for_timeout(_ACCEPT_INTERVAL_MS)
        start_seconds = get_main_thread_seconds()
        page.keyboard.press("Enter")
        shown_times.append(page.evaluate("shownTime"))
        cpu_times.append(1000 * (get_main_thread_seconds() - start_seconds))
    saved_times = page.evaluate("Promise.all(savedTimes.splice(0))")
    session.detach()
    series = {"next text": shown_times, "main thread CPU": cpu_times, "saved": saved_times}
    return {
        f"{name}, {statistic}": np.percentile(times, percentile)
        for name, times in series.items()
        for statistic, percentile in (("median", 50), ("95th percentile", 95))
    }


def measure_labelling(server: ServerProcess, page: Page, count: int) -> dict[str, dict]:
    """Measure Accept on an idle server, and while it trains."""

    def get_gold_count() -> int:
        return server.call_api("get_gold_files")["train"]["count"]

    initial_count = get_gold_count()
    page.goto(f"{server.url}#label")
    page.wait_for_selector(".canvas")
    page.evaluate(_INSTALL_TIMERS)
    rows = {"Accept, ms": measure_accepts(page, count)}
    server.call_api("start_training")
    rows["Accept while training runs, ms"] = measure_accepts(page, count)
    progress = server.call_api("get_training_status")["progress"]
    server.call_api("cancel_training")
    assert progress["result"] == "running", progress
    assert get_gold_count() == initial_count + 2 * count
    return rows


def main():
    parser = make_parser(__doc__)
    parser.add_argument("--accepts", type=int, default=200, help="the number of texts in each row")
    parser.add_argument("--skip-preview", action="store_true", help="measure only Accept")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory, sync_playwright() as playwright:
        write_project(arguments.data, project := Path(directory, "project"))
        server = ServerProcess(project)
        try:
            server.wait_until_idle()
            page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
            page.set_default_timeout(_TIMEOUT_MS)
            print_table(measure_labelling(server, page, arguments.accepts), digits=0)
        finally:
            server.process.terminate()
            server.process.wait()
    if not arguments.skip_preview:
        print_preview_times(arguments.data)


if __name__ == "__main__":
    main()
