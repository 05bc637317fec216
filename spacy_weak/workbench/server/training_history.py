"""The stored scores of the workflow's runs, and the dev split size that comparing them needs."""

import json
import math
from pathlib import Path
from statistics import NormalDist
from typing import Any

from pydantic import TypeAdapter, ValidationError

from ...analysis.model_selection import END_MODEL, LABEL_MODEL, PIPELINE
from ...errors import WeakError, check_format_version
from ...util.atomic import write_atomically
from ...util.files import read_json
from ..responses import DevSizeEstimate, StageScore, TrainingRun

HISTORY_PATH = Path("metrics/history.json")
_FORMAT_VERSION = 1
_RUNS_ADAPTER = TypeAdapter(list[TrainingRun])
_TARGET_DIFFERENCES = (0.1, 0.05, 0.02)
# Until a run has measured the variance: the fraction of texts on which exactly one of two models
# is correct. It is the variance of their difference in accuracy on one text, as in McNemar's test.
_ASSUMED_DISCORDANCE = 0.2
# Stages that predict almost nothing hardly vary, so their margin is too small for better models.
_MIN_MEASURED_SCORE = 0.2


def read_history() -> list[TrainingRun]:
    """Return the finished runs, oldest first."""
    if not HISTORY_PATH.exists():
        return []
    data = read_json(HISTORY_PATH)
    if not isinstance(data, dict) or "version" not in data:
        raise WeakError(f"{HISTORY_PATH} is not a history of training runs. Move or delete it.")
    check_format_version(HISTORY_PATH, data["version"], _FORMAT_VERSION)
    try:
        return _RUNS_ADAPTER.validate_python(data.get("runs"))
    except ValidationError as error:
        first = error.errors()[0]
        location = ".".join(map(str, ("runs", *first["loc"])))
        raise WeakError(f"{HISTORY_PATH}, {location}: {first['msg']}.") from None


def append_run(run: TrainingRun) -> None:
    data = {"version": _FORMAT_VERSION, "runs": [*read_history(), run]}
    with write_atomically(HISTORY_PATH) as file:
        file.write_text(json.dumps(data, indent=1), encoding="utf-8")


def get_stage_scores(metrics: dict[str, Any], output_key: str) -> dict[str, StageScore]:
    """Return the primary metric by stage, from the JSON of `spacy weak evaluate`."""
    stages = metrics.get("stages", {}).get(output_key, {})
    return {
        name: StageScore(score=stages[name]["score"], interval=stages[name]["interval"])
        for name in (LABEL_MODEL, END_MODEL, PIPELINE)
        if "score" in stages.get(name, ())
    }


def estimate_dev_size(runs: list[TrainingRun], dev_count: int) -> DevSizeEstimate:
    """Return the margin of a difference on `dev_count` texts, and the sizes for smaller margins.

    The margin is half the width of the 95% interval, and is proportional to 1 / sqrt(size). It is
    scaled from the paired bootstrap of the last run that has one.
    """
    measured = [
        run
        for run in runs
        if run["margin"] and any(x["score"] >= _MIN_MEASURED_SCORE for x in run["scores"].values())
    ]
    unit_margin = NormalDist().inv_cdf(0.975) * math.sqrt(_ASSUMED_DISCORDANCE)
    if measured:
        unit_margin = (measured[-1]["margin"] or 0) * math.sqrt(measured[-1]["dev_count"])
    return DevSizeEstimate(
        dev_count=dev_count,
        margin=min(unit_margin / math.sqrt(dev_count), 1.0) if dev_count else None,
        required_counts=[(x, math.ceil((unit_margin / x) ** 2)) for x in _TARGET_DIFFERENCES],
        measured_count=measured[-1]["dev_count"] if measured else None,
        assumed_discordance=_ASSUMED_DISCORDANCE,
    )
