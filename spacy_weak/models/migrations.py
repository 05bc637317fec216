"""In-place migrations of stored label models to the next format; see docs/api/stored-formats.md."""

from typing import Any

type Data = dict[str, Any]


def migrate_format_1(data: Data) -> None:
    """Add the minimum shape score, which format 1 omitted."""
    for state in data["models"]:
        state["tables"]["worst_look"] = -4


def migrate_format_2(data: Data) -> None:
    """Convert the tables to parameters, adding the constants that formats 1 and 2 omitted."""
    states = data.pop("models")
    data["parameters"], data["sources"] = [], []
    for scheme, state in zip(data["schemes"], states, strict=True):
        if state["panel"]:
            data["sources"] = state["panel"]["names"]
            scheme[0], parameters = _convert_parameters(scheme[0], state["tables"])
            data["parameters"].append({"panel": state["panel"], **parameters})


def migrate_format_3(data: Data) -> None:
    """Add an empty list for the hashes of the gold texts."""
    data["gold_hashes"] = []


def _convert_parameters(model: str, tables: Data) -> tuple[str, Data]:
    if model == "segments":
        return "SegmentParameters", _convert_segments(tables)
    if model == "rates":
        return "BayesParameters", _convert_bayes(tables)
    emissions = {"votes": tables["votes"], "silence": tables["silence"]}
    if model == "multinomial":
        return "MultinomialParameters", {"emissions": emissions, "prior": tables["prior"]}
    return "TokenParameters", {
        "tagging": model,
        "emissions": emissions,
        "transitions": tables["transitions"],
    }


def _convert_words(tables: Data) -> Data | None:
    if "words" not in tables:
        return None
    counts = {
        "words": tables["words"],
        "counts": tables["word_labels"],
        "prior": tables["word_prior"],
    }
    return {**counts, "smoothing": 0.3, "context_weight": 0.5, "context_smoothing": 2.0}


def _convert_segments(tables: Data) -> Data:
    shape_features = None
    if "kind_share" in tables:
        shape_features = {
            **{name: tables[f"kind_{name}"] for name in ("words", "shapes", "shape", "share")},
            "odds": tables["looks"],
            "applies": tables["has_look"],
            "weight": 0.7,
            "floor": tables["worst_look"],
        }
    slope, shift = tables.get("calibration", (1.0, 0.0))
    return {
        **{name: tables[name] for name in ("ignored", "prior", "votes", "silence", "overlap")},
        "habits": tables.get("habits"),
        "looks": shape_features,
        "words": _convert_words(tables),
        "calibration": {"slope": slope, "shift": shift, "scale": 1.2, "knee": 4.5},
        "vague_weight": 0.4,
        "usual_overlap": 0.3,
        "joins": False,
        "lone_look_weight": 1.0,
        "word_weight": 2.0,
    }


def _convert_bayes(tables: Data) -> Data:
    return {
        "votes": tables["votes"],
        "prior": tables["prior"],
        "lead": 0.0,
        "silence": tables.get("silence"),
        "sharing": tables.get("likeness"),
        "words": _convert_words(tables),
        "word_weight": tables.get("word_weight", 0.0),
        "words_overrule": tables["sources_err"],
    }
