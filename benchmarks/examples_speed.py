"""CPU seconds of `aggregate` with `weak_similar_phrases` on WikiGold and GUM, with an empty cache.

`--baseline` takes the Python interpreter of another installation, to compare time and labels with.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

from spacy_weak.util.files import read_json_lines

from .report import make_parser, print_table
from .scale import write_corpus
from .training import read_wikigold

EXAMPLES = {
    "LOC": ["Norway", "New York", "Lake Geneva", "Cairo", "Queensland"],
    "PER": ["Ada Lovelace", "Nelson Mandela", "Maria", "John Smith", "Li Wei"],
    "JOB": ["teacher", "prime minister", "software engineer", "singer", "football coach"],
}
CONFIG = """
[nlp]
lang = "en"
pipeline = ["similar", "weak_hmm"]
[components]
[components.similar]
factory = "weak_similar_phrases"
[components.weak_hmm]
factory = "weak_hmm"
labels = ["LOC", "PER", "JOB"]
[initialize]
[initialize.components]
[initialize.components.similar]
path = "examples.json"
"""


def measure_aggregate(python: str, directory: Path, name: str) -> tuple[float, set]:
    """Return the CPU seconds of `aggregate`, and the source's votes."""
    import spacy

    from spacy_weak.corpus.readers import read_docs
    from spacy_weak.tokens.votes import read_votes

    environment = os.environ | {"SPACY_WEAK_CACHE": str(directory / f"{name}.cache")}
    command = [python, "-m", "spacy", "weak", "aggregate", "labeller.cfg", "texts.jsonl", name]
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, cwd=directory, env=environment, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    docs = enumerate(read_docs(directory / name, spacy.blank("en")))
    votes = {(index, vote) for index, doc in docs for vote in read_votes(doc, "similar")}
    return sum(after[:2]) - sum(before[:2]), votes


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("--tokens", type=int, default=93_000)
    parser.add_argument("--baseline")
    arguments = parser.parse_args()
    texts = [record["text"] for _, record in read_json_lines(arguments.data / "gum/texts.jsonl")]
    texts += [text for text, _ in read_wikigold(arguments.data)]
    with tempfile.TemporaryDirectory() as temporary:
        directory = Path(temporary)
        write_corpus(texts, arguments.tokens, directory / "texts.jsonl")
        (directory / "examples.json").write_text(json.dumps(EXAMPLES))
        (directory / "labeller.cfg").write_text(CONFIG)
        seconds, votes = measure_aggregate(sys.executable, directory, "current")
        rows = {"current": {"CPU s": seconds, "votes": len(votes), "shared": len(votes)}}
        if arguments.baseline:
            seconds, other = measure_aggregate(arguments.baseline, directory, "baseline")
            rows["baseline"] = {"CPU s": seconds, "votes": len(other), "shared": len(votes & other)}
        print_table(rows)


if __name__ == "__main__":
    main()
