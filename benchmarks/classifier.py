"""The classifier project's workflow at its defaults, on public texts with ready-made votes.

It learns from the splits other than test, with no gold, and is scored on all test texts.
"""

import json
import tempfile
from pathlib import Path

import numpy as np
import srsly
from spacy.util import Config
from weasel.cli.run import project_run

from spacy_weak.cli.init import init

from .report import make_parser, print_table

SETS = ["youtube", "sms", "trec", "chemprot"]
CODE = """import json, pathlib, spacy

VOTES = json.loads(pathlib.Path(__file__).with_name("votes.json").read_text())


@spacy.registry.misc("stored_vote.v1")
def stored_vote(source: str):
    return lambda doc: VOTES[doc.text].get(source)
"""


def read_set(directory: Path) -> tuple[list[str], list[dict], list[dict]]:
    """The labels, the rows to learn from, and the test rows."""
    splits = {
        file.name.partition(".")[0]: list(srsly.read_gzip_jsonl(file))
        for file in sorted(directory.glob("*.jsonl.gz"))
    }
    test = splits.pop("test")
    rest = [row for rows in splits.values() for row in rows]
    return srsly.read_json(directory / "meta.json")["labels"], rest, test


def write_inputs(directory: Path, labels: list[str], rest: list[dict], test: list[dict]) -> dict:
    """The project's variables for rows with a `text`, its `votes` and its `gold`."""
    votes = {row["text"]: row["votes"] for row in rest + test}
    (directory / "votes.json").write_text(json.dumps(votes))
    (directory / "stored.py").write_text(CODE)
    srsly.write_jsonl(directory / "texts.jsonl", ({"text": row["text"]} for row in rest))
    srsly.write_jsonl(
        directory / "test.jsonl", ({"text": x["text"], "label": x["gold"]} for x in test)
    )
    components: dict = {
        name: {"factory": "weak_function", "function": {"@misc": "stored_vote.v1", "source": name}}
        for name in sorted(set().union(*votes.values()))
    }
    components["weak_naive_bayes"] = {"factory": "weak_naive_bayes", "labels": labels}
    config = {"nlp": {"lang": "en", "pipeline": list(components)}, "components": components}
    Config(config).to_disk(directory / "stored.cfg")
    return {
        "texts": "texts.jsonl",
        "dev": "test.jsonl",
        "labeller": "stored.cfg",
        "code": "stored.py",
    }


def run_workflow(data: tuple, seeds: range, **variables: str) -> list[dict]:
    """For each seed, each stage's scores as `evaluate` wrote them."""
    runs = []
    with tempfile.TemporaryDirectory() as scratch:
        init(directory := Path(scratch), "classifier")
        variables |= write_inputs(directory, *data)
        overrides = {f"vars.{name}": value for name, value in variables.items()}
        project_run(directory, "aggregate", overrides=overrides)
        for seed in seeds:
            for step in ("train", "combine", "evaluate"):
                project_run(directory, step, overrides={**overrides, "vars.seed": seed})
            runs.append(srsly.read_json(directory / "metrics/model.json")["stages"]["cats"])
    return runs


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--sets", nargs="+", default=SETS)
    arguments = parser.parse_args()
    rows: dict[str, dict[str, float]] = {}
    for name in arguments.sets:
        data = read_set(arguments.data / "votes/classes" / name)
        runs = run_workflow(data, range(arguments.seeds))
        for stage in runs[0]:
            accuracies = [100 * run[stage]["cats_accuracy"] for run in runs]
            rows.setdefault(stage, {})[name] = np.mean(accuracies)
            print(name, stage, np.round(accuracies, 1), flush=True)
    print_table(rows, mean=True)


if __name__ == "__main__":
    main()
