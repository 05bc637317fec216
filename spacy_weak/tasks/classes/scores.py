"""The scorer's results under the keys of spaCy's `textcat` scorer."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

from spacy.scorer import ROCAUCScore

from ...task import Output, Prediction
from ...tokens.gold import Gold


def format_class_scores(
    scores: dict[str, Any], output: Output, pairs: Sequence[tuple[Gold, Prediction]]
) -> dict[str, Any]:
    """Add the macro averages, the AUC, the coverage and, for exclusive classes, the accuracy."""
    per_type = {label: dict.fromkeys("prf", 0.0) for label in output.labels}
    per_type = dict(sorted((per_type | (scores["per_type"] or {})).items()))
    curves = {label: ROCAUCScore() for label in output.labels}
    for gold, prediction in pairs:
        known = gold.get_known_classes(output.labels, output.is_exclusive)
        for label in curves.keys() & known:
            curves[label].score_set(prediction.cats.get(label, 0.0), float(known[label] >= 0.5))
    auc = {label: curve.score if curve.is_binary() else None for label, curve in curves.items()}
    macro = {name: fmean(row[name] for row in per_type.values()) for name in "prf"}
    macro["auc"] = fmean(score or 0.0 for score in auc.values())
    metric = "f" if output.is_exclusive else "auc"
    coverage = sum(bool(prediction.spans) for _, prediction in pairs) / max(len(pairs), 1)
    # `spacy evaluate` prints none of this package's keys, but it prints the description.
    suffix = f", coverage {coverage:.1%}" if output.group and coverage < 1 else ""
    formatted = {
        "cats_score": macro[metric],
        "cats_score_desc": f"macro {metric.upper()}{suffix}",
        "cats_coverage": coverage,
        **({"cats_accuracy": scores["r"] or 0.0} if output.is_exclusive else {}),
        **{f"cats_micro_{name}": scores[name] or 0.0 for name in "prf"},
        **{f"cats_macro_{name}": value for name, value in macro.items()},
        "cats_f_per_type": per_type,
        "cats_auc_per_type": auc,
    }
    return formatted if pairs else dict.fromkeys(formatted)
