"""The prompt formats for classes: the model lists the labels of the whole text."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from spacy.language import Language
from spacy.tokens import Doc

from ...task import Chunk, FewShotExample, PromptFormat, Quote
from ...tokens.labels import VETO, is_veto
from ...tokens.votes import Vote


class ClassFormat(PromptFormat):
    """The format for mutually exclusive classes."""

    name = "classes"
    list_key, scalar_key = "labels", "label"
    task_instruction = "Decide which one of these classes the user's text belongs to:"
    response_instruction = (
        'Reply with JSON alone: {"labels": ["..."]}, with one class in the list. '
        "Give an empty list if none fits."
    )

    def build_item_schema(self, label_schema: dict[str, Any]) -> dict[str, Any]:
        return label_schema

    def format_example(self, example: FewShotExample) -> list[Any] | None:
        return None if example.classes is None else list(example.classes)

    def parse_item(self, item: Any) -> Quote | None:
        return ("", item) if isinstance(item, str) else None

    def compute_votes(
        self,
        nlp: Language,
        batch: Mapping[Doc, Sequence[Chunk]],
        labels: Mapping[str, str | None],
        counts: Counter[str],
    ) -> Iterator[list[Vote]]:
        for doc, chunks in batch.items():
            char_counts: Counter[str] = Counter()
            for chunk in chunks:
                char_counts.update({label: len(chunk.text) for _, label in chunk.quotes})
            selected = self.select_labels(char_counts, labels) if chunks else []
            yield [(0, len(doc), label) for label in selected]

    def select_labels(
        self, char_counts: Counter[str], labels: Mapping[str, str | None]
    ) -> list[str]:
        """Return the class that covers the most characters, or none after a tie."""
        best = [label for label, count in char_counts.items() if count == max(char_counts.values())]
        return best if len(best) == 1 else []


class MultilabelFormat(ClassFormat):
    """The format for labels that are not mutually exclusive."""

    name = "multilabel"
    is_multilabel = True
    task_instruction = "Decide which of these labels apply to the user's text:"
    response_instruction = (
        'Reply with JSON alone: {"labels": ["..."]}. Give an empty list if none applies.'
    )

    def select_labels(
        self, char_counts: Counter[str], labels: Mapping[str, str | None]
    ) -> list[str]:
        """Return the labels of any chunk, and a negative vote for each omitted label."""
        omitted = set(labels.values()) - {labels[label] for label in char_counts}
        return [*char_counts, *(VETO + label for label in omitted if label and not is_veto(label))]
