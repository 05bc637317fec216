"""Time and memory of the commands on 1 and 10 million tokens, and parsing on two processes."""

import json
import tempfile
from collections import defaultdict
from itertools import cycle
from pathlib import Path

from spacy_weak.util.files import read_json_lines

from .report import make_parser, print_table
from .training import read_wikigold
from .workload import run_module, run_weak_command, write_sources

_CHARACTERS_PER_TOKEN = 5.1


def write_corpus(texts: list[str], token_count: int, path: Path) -> Path:
    """Write the texts repeatedly. An index makes each copy distinct, so no cache applies."""
    with path.open("w", encoding="utf-8") as file:
        size = 0
        for index, text in enumerate(cycle(texts)):
            file.write(json.dumps({"id": index, "text": f"{text} {index}"}) + "\n")
            if (size := size + len(text)) > token_count * _CHARACTERS_PER_TOKEN:
                break
    return path


def annotate_after_edit(directory: Path, corpus: Path, votes: Path) -> tuple[float, float]:
    """Add an entry to one word list. That source and the two Python functions run again."""
    with (directory / "LOC0.txt").open("a", encoding="utf-8") as file:
        file.write(f"\nNew {votes.name}")
    return run_weak_command("annotate", directory, corpus, votes)


def main():
    parser = make_parser(__doc__)
    parser.add_argument("--millions", type=int, nargs="*", default=[1, 10])
    parser.add_argument("--parse", type=int, default=300_000, help="tokens to parse")
    arguments = parser.parse_args()
    texts = [text for text, _ in read_wikigold(arguments.data)]
    texts += [record["text"] for _, record in read_json_lines(arguments.data / "gum/texts.jsonl")]
    rows = defaultdict(dict)
    with tempfile.TemporaryDirectory() as temporary:
        write_sources(arguments.data, directory := Path(temporary), 10)
        for millions in arguments.millions:
            corpus = write_corpus(texts, millions * 10**6, directory / "texts.jsonl")
            votes, labels, page = (
                directory / f"{name}{millions}" for name in ("votes", "labels", "page")
            )
            measured = {
                "annotate": run_weak_command("annotate", directory, corpus, votes),
                "annotate after an edit": annotate_after_edit(directory, corpus, votes),
                "aggregate": run_weak_command("aggregate", directory, votes, labels),
                "export": run_module(
                    "spacy", "weak", "export", labels, directory / f"train{millions}"
                ),
                "report": run_weak_command("report", directory, votes, page),
            }
            for command, (seconds, memory) in measured.items():
                rows[command] |= {f"{millions}M, s": seconds, f"{millions}M, MB": memory}
            size = sum(file.stat().st_size for file in labels.iterdir()) / 1e6
            token_count = json.loads((labels / "corpus.json").read_text())["tokens"]
            print(
                f"{token_count:,} tokens: shards {size:.0f} MB, "
                f"report {page.stat().st_size / 1e6:.1f} MB"
            )
        print_table(rows)
        if arguments.parse:
            corpus, rows = write_corpus(texts, arguments.parse, directory / "texts.jsonl"), {}
            for count in (1, 2):
                command = [
                    "parse",
                    "en_core_web_sm",
                    corpus,
                    directory / f"parsed{count}",
                    "-n",
                    count,
                ]
                seconds, memory = run_module("spacy", "weak", *command)
                rows[f"parse, {count} processes"] = {"s": seconds, "MB": memory}
            print_table(rows)


if __name__ == "__main__":
    main()
