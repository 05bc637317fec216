"""Renders the report and the live page, each as one HTML file with its scripts and styles."""

import base64
import hashlib
import posixpath
import re
from dataclasses import asdict
from functools import cache
from importlib.resources import files
from typing import Any

from jinja2 import Environment

from ..models.estimator import Estimator

_IMPORT = re.compile(r'^import \{[^}]*\} from "(.+)";\n', re.MULTILINE)
_MAX_HEAT_MAP_SOURCES = 80


@cache
def _read_static(path: str) -> str:
    return (files(__package__) / "static" / path).read_text(encoding="utf-8")


def inline_modules(path: str, visited: set[str]) -> str:
    """Concatenate an ES module and its dependencies, in evaluation order, into one module.

    One inline script needs only one hash in the Content Security Policy. The modules then share a
    scope, so their top-level names must be unique and imports cannot be renamed.
    """
    if (path := posixpath.normpath(path)) in visited:
        return ""
    visited.add(path)
    code, directory = _read_static(path), posixpath.dirname(path)
    dependencies = [
        inline_modules(posixpath.join(directory, name), visited) for name in _IMPORT.findall(code)
    ]
    return "".join(dependencies) + _IMPORT.sub("", code)


def render_page(title: str, payload: dict[str, Any] | None = None) -> str:
    """Render the report with `payload`, or else the live page, which may call only its server."""
    script = inline_modules("report.js" if payload else "live.js", set())
    script_hash = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = (
        "default-src 'none'; base-uri 'none'; form-action 'none'; img-src data:; "
        f"style-src 'unsafe-inline'; script-src 'sha256-{script_hash}'"
    )
    environment = Environment(autoescape=True, trim_blocks=True)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}
    return environment.from_string(_read_static("page.html")).render(
        title=title,
        policy=policy if payload else f"{policy}; connect-src 'self'",
        style=_read_static("page.css") + ("" if payload else _read_static("live.css")),
        script=script,
        payload=payload,
    )


def make_summary(analysis: dict[str, Any], estimator: Estimator) -> dict[str, Any]:
    """Convert the result of `Analysis.to_dict` to the `Summary` of static/types.js."""
    sources, agreement = analysis["sources"], analysis["agreement"]
    voting = (index for index, row in enumerate(sources) if row["votes"])
    indices = sorted(sorted(voting, key=lambda i: -sources[i]["votes"])[:_MAX_HEAT_MAP_SOURCES])
    return analysis | {
        "labels": [{"label": label, **row} for label, row in analysis["labels"].items()],
        "groups": list(estimator.scheme.groups),
        "agreement": {
            "sources": [sources[index]["source"] for index in indices],
            "fractions": [[agreement[row][column] for column in indices] for row in indices],
        },
        "task": asdict(estimator.task.view),
        "multilabel": estimator.settings.multilabel,
        "unit": "log-odds" if estimator.label_model.needs_fitting else "share",
    }
