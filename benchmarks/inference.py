"""What `spacy weak optimize` gains and loses, on the models that `benchmarks.gold` has cached.

Speed and start-up use the first set's model. `--light-python` is the interpreter of an environment
with only the extra `inference`. `--peer` needs spacy-transformers.
"""

import json
import os
import subprocess
import sys
from collections import defaultdict
from functools import partial
from itertools import batched, product
from pathlib import Path
from tempfile import TemporaryDirectory

import spacy
import torch
from spacy.cli.init_config import init_config
from spacy.training import Example

from spacy_weak.ml.layers import DEFAULT_ENCODER
from spacy_weak.ml.shim import get_encoder_shims

from .gold import Experiment
from .report import measure_cpu_time, print_table
from .training import make_parser_with_cache, run_spacy_command

SETS = ["wikigold", "laptop", "restaurants", "youtube", "trec"]
ROUND_SIZE = 100  # texts; the pipelines take turns, so that a change of load affects all
# `ru_maxrss` would include the memory of the process that started this one.
STARTUP_SCRIPT = """
import json, sys, time
import spacy
nlp, texts = spacy.load(sys.argv[1]), json.load(sys.stdin)
nlp(texts[0])
seconds = time.process_time()
list(nlp.pipe(texts))
(peak,) = [line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")]
print(json.dumps({"import, load and first call, CPU s": seconds, "peak MB": int(peak) * 1.024e-3}))
"""


def load_float32_pipeline(path: Path) -> spacy.Language:
    nlp = spacy.load(path)
    for shim in get_encoder_shims(nlp.pipeline[-1][1].model):
        shim.encoder.backend._uses_bfloat16 = False
    return nlp


def build_peer(labels: list[str]) -> spacy.Language:
    """Return spaCy's recommended transformer `ner` on the default encoder, untrained."""
    config = init_config(lang="en", pipeline=["ner"], gpu=True)
    config["components"]["transformer"]["model"]["name"] = DEFAULT_ENCODER
    nlp = spacy.util.load_model_from_config(config, auto_fill=True)
    for label in labels:
        nlp.get_pipe("ner").add_label(label)
    nlp.initialize(lambda: [Example.from_dict(nlp.make_doc("Ada left"), {"entities": ["O", "O"]})])
    return nlp


def list_sentences(experiment: Experiment) -> list[str]:
    nlp = spacy.blank("en")
    nlp.add_pipe("sentencizer")
    texts = (row.get("text") or " ".join(row["words"]) for row in experiment.sample_test_rows())
    sentences = [sentence.text for doc in nlp.pipe(texts) for sentence in doc.sents]
    return sentences[: experiment.arguments.max_texts]


def measure_speed(pipelines: dict[str, spacy.Language], texts: list[str]) -> dict[str, dict]:
    seconds: dict = defaultdict(lambda: defaultdict(float))
    for nlp in pipelines.values():
        nlp(texts[0])
    for batch, (name, nlp) in product(batched(texts, ROUND_SIZE, strict=False), pipelines.items()):
        seconds[name]["nlp.pipe"] += measure_cpu_time(list, nlp.pipe(batch))[0]
        seconds[name]["nlp(text)"] += measure_cpu_time(list, map(nlp, batch))[0]
    word_count = sum(len(nlp.make_doc(text)) for text in texts)
    return {
        name: {f"{key}, words per CPU s": word_count / value for key, value in row.items()}
        | {f"{key}, speedup": f"{x / seconds['optimized'][key]:.2f}" for key, x in row.items()}
        for name, row in seconds.items()
    }


def measure_startup(python: str, path: Path, texts: list[str]) -> dict[str, float]:
    command = [python, "-c", STARTUP_SCRIPT, str(path)]
    output = subprocess.check_output(command, input=json.dumps(texts), text=True)
    size = sum(file.stat().st_size for file in path.rglob("*") if file.is_file())
    return json.loads(output) | {"disk MB": size / 1e6}


def compare_scores(experiment: Experiment, directory: Path) -> dict[str, float]:
    """Return the F1 or accuracy of the end model and the pipeline, and the copy's difference."""
    original, copy = experiment.directory / "pipeline", directory / experiment.name
    run_spacy_command("weak", "optimize", original, copy)
    old, new = (experiment.score_components(path)[-2:] for path in (original, copy))
    return {
        "end model": old[0],
        "its change": new[0] - old[0],
        "pipeline": old[1],
        "pipeline's change": new[1] - old[1],
    }


def main() -> None:
    parser = make_parser_with_cache(__doc__)
    parser.add_argument("--sets", nargs="+", default=SETS)
    parser.add_argument("--split", default="test", help="the split to score")
    parser.add_argument("--max-texts", type=int, default=500, help="of that split")
    tables = ["speed", "startup", "scores"]
    parser.add_argument("--tables", nargs="+", choices=tables, default=tables)
    parser.add_argument("--light-python", default=sys.executable)
    parser.add_argument("--peer", action="store_true")
    arguments = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"  # for the optimized encoder
    torch.set_num_threads(1)
    experiments = list(map(partial(Experiment, arguments=arguments), arguments.sets))
    with TemporaryDirectory() as directory:
        original, copy = experiments[0].directory / "model-best", Path(directory, "model")
        run_spacy_command("weak", "optimize", original, copy)
        texts = list_sentences(experiments[0])
        if "speed" in arguments.tables:
            pipelines = {"optimized": spacy.load(copy), "float32": load_float32_pipeline(original)}
            if arguments.peer:
                pipelines["spacy-transformers"] = build_peer(experiments[0].data.meta["labels"])
            print_table(measure_speed(pipelines, texts), digits=0)
        if "startup" in arguments.tables:
            runs = {
                "optimized": (arguments.light_python, copy),
                "PyTorch": (sys.executable, original),
            }
            print_table({name: measure_startup(*run, texts) for name, run in runs.items()})
        if "scores" in arguments.tables:
            print_table({x.name: compare_scores(x, Path(directory)) for x in experiments}, digits=2)


if __name__ == "__main__":
    main()
