"""The hard form of class targets: Docs for `textcat` and `textcat_multilabel`."""

from collections.abc import Iterator

from spacy.tokens import Doc

from ...task import ExportOptions
from ...tokens.doc_utils import make_bare_copy
from ...tokens.gold import Gold, write_gold
from .targets import ClassTargets

_TIE_MARGIN = 0.05  # a label this close to an undecided one's probability is undecided too


def export_class_targets(doc: Doc, targets: ClassTargets, options: ExportOptions) -> Iterator[Doc]:
    """Yield the instance with `cats` of 0 and 1, which omit undecided labels. An instance without
    an accepted label is skipped, unless it is multi-label and `unlabelled` is "outside"."""
    accepted = {label for label, score in targets.accepted.items() if score >= options.min_score}
    if not (
        targets.gold.has_classes
        or accepted
        or (targets.is_multilabel and options.unlabelled == "outside")
    ):
        return
    copy = make_bare_copy(doc[targets.start : targets.end])
    if targets.gold.has_classes:
        known = targets.gold.get_known_classes(targets.labels, not targets.is_multilabel)
        copy.cats = {label: known[label] for label in targets.labels if label in known}
        if targets.gold.is_exhaustive:
            write_gold(copy, Gold(None, copy.cats, True))
    else:
        undecided = {*targets.undecided, *targets.accepted} - accepted
        limit = min((targets.cats[label] for label in undecided), default=2) - _TIE_MARGIN
        copy.user_data["probabilities"] = dict(targets.cats)
        copy.cats = {
            label: float(label in accepted)
            for label, probability in targets.cats.items()
            if label in accepted or probability < limit
        }
    yield copy
