"""Checks that writing an output replaces neither an input nor unrelated files."""

from pathlib import Path
from typing import Literal

from ..errors import WeakError
from .files import read_json

type OutputType = Literal["pipeline", "export", "report"]


def validate_output_path(
    output: Path | None, *inputs: str | Path | None, output_type: OutputType | None = None
) -> None:
    """Raise if `output` is or contains one of `inputs`. Empty arguments are ignored.

    With `output_type`, also raise if `output` exists and is not an earlier output of that type.
    """
    if output is None:
        return
    for path in map(Path, filter(None, inputs)):
        if _contains_path(output, path):
            raise WeakError(f"Writing {output} would replace {path}. Choose another output path.")
    if output_type and output.exists() and not _is_earlier_output(output, output_type):
        raise WeakError(
            f"Writing {output} would replace it, but it is no {output_type}, or contains other "
            f"files. Choose another output path."
        )


def _contains_path(parent: Path, path: Path) -> bool:
    """Return True if `parent` is `path` or an ancestor, even on a case-insensitive file system."""
    path = path.resolve()
    return path.is_relative_to(parent.resolve()) or (
        parent.exists() and any(x.exists() and x.samefile(parent) for x in (path, *path.parents))
    )


def _is_earlier_output(path: Path, output_type: OutputType) -> bool:
    if not path.is_dir():
        if output_type != "report":
            return False
        with path.open("rb") as file:
            prefix = file.read(100).lstrip().lower()
        return path.suffix.lower() in (".html", ".htm") or prefix[:9] in (b"", b"<!doctype")
    if output_type == "pipeline" and (path / "meta.json").is_file():
        components = read_json(path / "meta.json").get("components", ())
        names = {"meta.json", "config.cfg", "tokenizer", "vocab", *components}
        return all(child.name in names for child in path.iterdir())
    return all(output_type == "export" and child.match("part-*.spacy") for child in path.iterdir())
