"""Saving a pipeline without corpus strings or unmeasured scores, and with its requirements."""

import ast
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import partial
from importlib.metadata import packages_distributions, version
from numbers import Real
from pathlib import Path
from typing import Any

from spacy.language import Language
from spacy.strings import StringStore
from spacy.util import get_minor_version_range, is_package, registry, walk_dict

SAVER_NAME = "spacy_weak.Saver.v1"
_KNOWN_PACKAGES = ("spacy", "spacy_weak")
# The extra of spacy_weak that a factory or a registered function needs.
_EXTRAS = {
    "spacy_weak.Encoder.v1": "transformers",
    "spacy_weak.FirstNames.v1": "english",
    "spacy_weak.GeoNames.v1": "english",
    "spacy_weak.HuggingFace.v1": "transformers",
    "spacy_weak.ZeroShot.v1": "transformers",
    "weak_llm": "llm",
    "weak_similar_phrases": "transformers",
    "weak_similar_texts": "transformers",
    "weak_transformer": "transformers",
}
# The package that a setting of one of spaCy's tokenizers or lemmatizers needs.
_LANGUAGE_PACKAGES = {
    ("@tokenizers", "spacy.ja.JapaneseTokenizer"): "spacy[ja]",
    ("@tokenizers", "spacy.ko.KoreanTokenizer"): "spacy[ko]",
    ("@tokenizers", "spacy.th.ThaiTokenizer"): "spacy[th]",
    ("use_pyvi", "True"): "pyvi",
    ("segmenter", "jieba"): "jieba",
    ("segmenter", "pkuseg"): "spacy-pkuseg",
    ("mode", "pymorphy3"): "pymorphy3",
    ("mode", "pymorphy3_lookup"): "pymorphy3",
}


def save_pipeline(
    nlp: Language,
    path: str | Path,
    *,
    exclude: Collection[str] = (),
    keep_scores: bool = False,
    initial_strings: Iterable[str] = (),
    code_files: Iterable[Path] = (),
) -> None:
    """Save `nlp` like `nlp.to_disk`, with only the strings that its components and vectors need.

    Args:
        keep_scores: Keep `meta["performance"]` if it holds a measured score.
        initial_strings: The vocabulary's strings before it saw the corpus. They are saved if a
            third-party component has saved data, which may refer to any of them by hash.
        code_files: The user's modules, whose imports are added to `meta["requirements"]`.
    """
    if not (keep_scores and _has_measured_score(nlp.meta.get("performance", {}))):
        nlp.meta.pop("performance", None)
    update_requirements(nlp, code_files)

    type(nlp).to_disk(nlp, path, exclude=[*exclude, "vocab"])
    if "vocab" not in exclude:
        nlp.vocab.to_disk(Path(path, "vocab"), exclude=[*exclude, "strings"])
        strings = StringStore(list(_iter_required_strings(nlp, initial_strings)))
        strings.to_disk(Path(path, "vocab", "strings.json"))

    config = nlp.config.copy()
    callback = config["training"].get("before_to_disk") or {}
    is_standalone = not any(name.startswith("spacy_weak") for name in nlp.meta["requirements"])
    if is_standalone and callback.get("@callbacks") == SAVER_NAME:
        config["training"]["before_to_disk"] = None
        config.to_disk(Path(path, "config.cfg"))


@registry.callbacks(SAVER_NAME)
def make_saver(keep_scores: bool = True) -> Callable[[Language], Language]:
    """Create a callback that routes `nlp.to_disk` through `save_pipeline`.

    Use it in `[training.before_to_disk]`, or in `[initialize.after_init]` for `spacy assemble`.
    """

    def override_to_disk(nlp: Language) -> Language:
        vars(nlp)["to_disk"] = partial(save_pipeline, nlp, keep_scores=keep_scores)
        return nlp

    return override_to_disk


def _has_measured_score(performance: dict[str, Any]) -> bool:
    """Return False if all scores are 0.0, which `spacy train` writes without a dev set."""
    return any(
        isinstance(value, Real) and value != 0 and not key.endswith(("_loss", "speed"))
        for key, value in performance.items()
    )


def _iter_required_strings(nlp: Language, initial_strings: Iterable[str]) -> Iterator[str]:
    """Yield the strings that saved data refers to by hash: labels, edit trees and vector keys."""
    for _, pipe in nlp.components:
        yield from _iter_strings([getattr(pipe, "labels", ()), getattr(pipe, "label_data", ())])
        if hasattr(pipe, "to_disk") and type(pipe).__module__.split(".")[0] not in _KNOWN_PACKAGES:
            yield from initial_strings
    strings = nlp.vocab.strings
    yield from (strings[key] for key in getattr(nlp.vocab.vectors, "key2row", ()) if key in strings)


def _iter_strings(value: Any) -> Iterator[str]:
    """Yield the strings in nested collections, including mapping keys."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping | list | tuple | set):
        for item in value.items() if isinstance(value, Mapping) else value:
            yield from _iter_strings(item)


def update_requirements(nlp: Language, code_files: Iterable[Path]) -> None:
    """Add those of `find_requirements` to `meta["requirements"]`, replacing this package's."""
    inherited = [x for x in nlp.meta.get("requirements", ()) if not x.startswith("spacy_weak")]
    nlp.meta["requirements"] = sorted(find_requirements(nlp, code_files).union(inherited))


def find_requirements(nlp: Language, code_files: Iterable[Path] = ()) -> set[str]:
    """Return the requirement specifiers for running `nlp` and importing `code_files`."""
    config = nlp.config.interpolate()
    settings = [
        (path[-1], str(value))
        for block in (config["nlp"], *config["components"].values())
        for path, value in walk_dict(block)
    ]
    requirements = {_LANGUAGE_PACKAGES[item] for item in settings if item in _LANGUAGE_PACKAGES}
    if "pymorphy3" in requirements and nlp.lang == "uk":
        requirements.add("pymorphy3-dicts-uk")

    registered = {value for key, value in settings if key == "factory" or key.startswith("@")}
    if any(name.startswith(("weak_", "spacy_weak.")) for name in registered):
        extras = ",".join(
            sorted({x for name in nlp.component_names for x in find_extras(nlp, name)})
        )
        package = f"spacy_weak[{extras}]" if extras else "spacy_weak"
        requirements.add(package + get_minor_version_range(version("spacy_weak")))

    # A source loads the installed pipeline that its setting `model` names.
    packages = {
        value
        for key, value in settings
        if key == "model" and value.isidentifier() and is_package(value)
    }
    modules = {name for file in code_files for name in _iter_imports(file)}
    if modules := modules - {"spacy", "spacy_weak"}:
        distributions = packages_distributions()
        packages.update(distributions[name][0] for name in modules & distributions.keys())
    return requirements | {f"{name}>={version(name).partition('+')[0]}" for name in packages}


def find_extras(nlp: Language, name: str) -> set[str]:
    """Return the extras of spacy_weak that the component `name` needs."""
    extras = {
        _EXTRAS[value]
        for path, value in walk_dict(nlp.get_pipe_config(name))
        if (path[-1] == "factory" or path[-1].startswith("@")) and value in _EXTRAS
    }
    if getattr(nlp.get_pipe(name), "is_optimized", False):
        return extras - {"transformers"} | {"inference"}
    return extras


def _iter_imports(file: Path) -> Iterator[str]:
    """Yield the top-level package of each absolute import in a Python file."""
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module.partition(".")[0]
