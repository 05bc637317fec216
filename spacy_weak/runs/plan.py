"""What a run does to each shard, computed once from the pipeline.

A component's fingerprint is a hash of everything that its results depend on. Stored results with
the same fingerprint are reused. It is None if the results may depend on user code; those results
are never reused.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from spacy.language import Language
from spacy.pipeline import TrainablePipe

from ..pipeline.component import Component
from ..pipeline.sources.source import Source
from ..tokens.votes import UNCERTAIN_SUFFIX
from ..util.cache import hash_values
from ..util.fingerprints import (
    find_referenced_paths,
    fingerprint_path,
    get_package_versions,
    references_user_code,
)

type Fingerprints = dict[str, str | None]


@dataclass(frozen=True)
class Plan:
    """A pipeline split into its base model and the downstream components."""

    base: list[str]  # the third-party components at the start, which are the slow part
    base_fingerprints: Fingerprints  # by component, and by attribute that the base assigns
    downstream: Fingerprints  # the downstream components, in order
    preprocessing_fingerprint: str | None  # of all steps before the downstream components
    output_groups: list[str]  # the span groups that the downstream components write
    input_groups: frozenset[str]  # the span groups that the pipeline's settings name
    keep_ents: bool  # whether sources may read `doc.ents` of input that is already parsed
    is_gold: bool


def make_plan(nlp: Language, names: Sequence[str], *, is_gold: bool = False) -> Plan:
    """Plan a run of the components `names`. `is_gold` says that the input is a gold corpus."""
    config = nlp.config.interpolate()
    fingerprints = {
        name: _compute_fingerprint(nlp, name, config["components"][name]) for name in names
    }
    base = list(takewhile(lambda name: fingerprints[name] and is_third_party(nlp, name), names))
    base_fingerprints = {name: fingerprints[name] for name in base}
    for attribute in sorted(get_assigned_attributes(nlp, base)):  # detects a removed component
        writers = [name for name in base if attribute in get_assigned_attributes(nlp, [name])]
        base_fingerprints[attribute] = hash_values([fingerprints[name] for name in writers])

    language = None
    if not references_user_code(config["nlp"], nlp.lang):
        language = hash_values(get_package_versions(), nlp.lang, sorted(nlp.Defaults.stop_words))
    downstream: Fingerprints = {}
    for name in names[len(base) :]:
        dependencies = list(downstream)
        if isinstance(pipe := nlp.get_pipe(name), Source):
            token_writers = (other for other in downstream if can_change_tokens(nlp, other))
            dependencies = [*token_writers, *pipe.reads, *pipe.exclude]
        downstream[name] = _combine_fingerprints(
            fingerprints[name],
            language,
            hash_values(base_fingerprints),
            *map(downstream.get, dependencies),
        )

    input_groups = list_input_groups(nlp)
    external_groups = sorted(input_groups.difference(nlp.pipe_names))
    keep_ents = not is_gold and "doc.ents" not in get_assigned_attributes(nlp, nlp.pipe_names)
    preprocessing = hash_values(base, base_fingerprints, external_groups, keep_ents, is_gold)
    return Plan(
        base=base,
        base_fingerprints=base_fingerprints,
        downstream=downstream,
        preprocessing_fingerprint=_combine_fingerprints(language, preprocessing),
        output_groups=[
            name + suffix
            for name in downstream
            if not is_third_party(nlp, name)
            for suffix in ("", UNCERTAIN_SUFFIX)
        ],
        input_groups=input_groups,
        keep_ents=keep_ents,
        is_gold=is_gold,
    )


def list_input_groups(nlp: Language) -> frozenset[str]:
    """Return the span groups that the settings of the pipeline's components name."""
    components = [pipe for _, pipe in nlp.pipeline if isinstance(pipe, Component)]
    return frozenset(group for pipe in components for group in pipe.list_input_groups())


def is_third_party(nlp: Language, name: str) -> bool:
    """Return True if the component `name` is not a `Component` of this package."""
    return not isinstance(nlp.get_pipe(name), Component)


def can_change_tokens(nlp: Language, name: str) -> bool:
    """Return True if the component `name` may write more than its span groups and `doc.cats`."""
    pipe = nlp.get_pipe(name)
    return not isinstance(pipe, Component) or pipe.annotate_ents


def get_assigned_attributes(nlp: Language, names: Sequence[str]) -> set[str]:
    """Return the attributes that the third-party components among `names` declare to assign."""
    metas = (nlp.get_pipe_meta(name) for name in names if is_third_party(nlp, name))
    return {attribute for meta in metas for attribute in meta.assigns}


def _compute_fingerprint(nlp: Language, name: str, settings: dict[str, Any]) -> str | None:
    """Hash a component's settings, data and files, but not its upstream components."""
    if references_user_code(settings, nlp.lang):
        return None
    pipe: Any = nlp.get_pipe(name)  # a third-party component may be any callable
    patterns: object
    if isinstance(pipe, Component):
        external_state, patterns = pipe.get_external_fingerprint(), pipe.get_data()
    else:
        external_state, patterns = "", getattr(pipe, "patterns", ())
    if external_state is None or references_user_code(patterns, nlp.lang):
        return None
    data = pipe.to_bytes(exclude=["vocab"]) if hasattr(pipe, "to_bytes") else b""
    if isinstance(pipe, TrainablePipe):  # it may read word vectors, which a sample identifies
        external_state = hash_values(nlp.vocab.vectors.data[:100].tobytes())
    files = find_referenced_paths({key: value for key, value in settings.items() if key != "cache"})
    return hash_values(settings, data, external_state, list(map(fingerprint_path, files)))


def _combine_fingerprints(*fingerprints: str | None) -> str | None:
    return None if None in fingerprints else hash_values(fingerprints)
