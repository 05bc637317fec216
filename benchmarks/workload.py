"""Equivalent sources for spacy_weak and skweak, and functions that run them in subprocesses.

Run as a module, it labels a parsed DocBin with skweak and writes the aggregated labels.
"""

import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path

LABELS = ["LOC", "ORG", "PER", "DATE"]
_REGEXES = [
    ("DATE", r"\b(?:19|20)\d\d\b"),
    ("LOC", r"[A-Z][a-z]+ (?:River|County|City)"),
    ("ORG", r"\b[A-Z]{3,5}\b"),
    ("PER", r"[A-Z][a-z]+ [A-Z]\. [A-Z][a-z]+"),
    ("DATE", r"\d\d? (?:March|April|May|June|July)"),
]
_CODE = """
import spacy

def make_cue_function(cue):
    def find_locations(doc):
        for token in doc[1:]:
            if token.pos_ == "PROPN" and doc[token.i - 1].lower_ == cue:
                yield token.i, token.i + 1, "LOC"
    return find_locations

spacy.registry.misc.register("after_cue", func=make_cue_function)
"""
_CUES = ["in", "at", "from", "to", "near", "of", "across", "into", "through", "on"]


def write_sources(data: Path, directory: Path, count: int) -> None:
    """Write `count` sources, in sets of three word lists, a regex and a Python function."""
    from spacy.util import Config

    from spacy_weak.util.files import read_json

    lists = {
        "LOC": read_json(data / "gazetteers/geonames.json")["GPE"],
        "PER": read_json(data / "gazetteers/first_names.json"),
        "ORG": read_json(data / "gazetteers/crunchbase_companies.json.gz")["COMPANY"][::50],
    }
    directory.mkdir(parents=True, exist_ok=True)
    components, initialize, set_count = {}, {}, count // 5
    for index in range(set_count):
        label, regex = _REGEXES[index % 5]
        files = {
            f"{x}{index}": ("weak_gazetteer", x, words[index::set_count])
            for x, words in lists.items()
        }
        files[f"regex{index}"] = ("weak_regex", label, [regex])
        for name, (factory, label, lines) in files.items():
            (directory / f"{name}.txt").write_text("\n".join(lines), encoding="utf-8")
            components[name] = {"factory": factory}
            initialize[name] = {"path": str(directory / f"{name}.txt"), "label": label}
        function = {"@misc": "after_cue", "cue": _CUES[index]}
        components[f"cue{index}"] = {"factory": "weak_function", "function": function}
    components["weak_hmm"] = {"factory": "weak_hmm", "labels": LABELS}
    config = {
        "nlp": {"lang": "en", "pipeline": list(components)},
        "components": components,
        "initialize": {"components": initialize},
    }
    Config(config).to_disk(directory / "labeller.cfg")
    (directory / "sources.json").write_text(json.dumps(config))
    (directory / "code.py").write_text(_CODE)


def make_skweak_annotator(directory: Path):
    from skweak import base, gazetteers, heuristics
    from spacy.util import import_file

    config = json.loads((directory / "sources.json").read_text())
    code, combined = import_file("cues", directory / "code.py"), base.CombinedAnnotator()
    for name, settings in config["components"].items():
        if file := config["initialize"]["components"].get(name):
            lines = Path(file["path"]).read_text(encoding="utf-8").split("\n")
        if settings["factory"] == "weak_gazetteer":
            tries = {file["label"]: gazetteers.Trie([line.split() for line in lines])}
            combined.add_annotator(
                gazetteers.GazetteerAnnotator(name, tries, additional_checks=False)
            )
        elif settings["factory"] == "weak_regex":
            combined.add_annotator(
                heuristics.RegexAnnotator(name, re.compile(lines[0]), file["label"])
            )
        elif settings["factory"] == "weak_function":
            function = code.make_cue_function(settings["function"]["cue"])
            combined.add_annotator(heuristics.FunctionAnnotator(name, function))
    return combined


def run_module(*arguments, cwd=None) -> tuple[float, float]:
    """Run `python -m ...`. Return the wall-clock seconds and the peak memory in MB."""
    start = time.perf_counter()
    command = [sys.executable, "-m", *map(str, arguments)]
    child = subprocess.Popen(command, cwd=cwd, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    errors = child.stderr.read()
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise RuntimeError(errors.decode())
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def run_weak_command(command: str, directory: Path, *arguments) -> tuple[float, float]:
    sources = [directory / "labeller.cfg", *arguments, "--code", directory / "code.py"]
    return run_module("spacy", "weak", command, *sources)


def main(directory: str, source: str, target: str) -> None:
    import skweak
    import spacy
    from spacy.tokens import DocBin

    docs = DocBin().from_disk(source).get_docs(spacy.blank("en").vocab)
    docs = list(make_skweak_annotator(Path(directory)).pipe(docs))
    model = skweak.generative.HMM("hmm", LABELS)
    model.fit(docs)
    skweak.utils.docbin_writer(model.pipe(docs), target)


if __name__ == "__main__":
    main(*sys.argv[1:])
