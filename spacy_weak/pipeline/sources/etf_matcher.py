"""`weak_etf_matcher`: ETF patterns as a source, or as an extractor on its own."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from spacy.language import Language
from spacy.tokens import Doc, Span
from spacy.util import filter_spans

from ...errors import WeakError, describe_doc
from ...etf.tags import RELATIONS
from ...matcher.span_filters import SpanEdit, apply_edit
from ...tokens.labels import is_veto
from ...tokens.votes import Vote, read_matches, read_votes, write_matches, write_votes
from ...util.intervals import expand_intervals
from .source import SOURCE_DEFAULTS, Source, SpanFilter
lazy from ...etf.matcher import Match, Matcher  # brings in `regex`, which is slow to import


@Language.factory(
    "weak_etf_matcher",
    assigns=["doc.spans"],
    default_config={
        "whole_text": False,
        "annotate_ents": False,
        "gazetteers": None,
        "relations": list(RELATIONS),
        "timeout": 2.0,
        "on_timeout": "error",
        "edit": None,
        **SOURCE_DEFAULTS,
    },
)
class EtfMatcher(Source):
    """Votes for the named groups of its patterns, and records which votes belong to one match."""

    def __init__(
        self,
        nlp: Language,
        name: str,
        whole_text: bool,
        annotate_ents: bool,
        gazetteers: list[str] | None,
        relations: list[str],
        timeout: float,
        on_timeout: str,
        edit: SpanEdit | None,
        exclude: list[str],
        span_filter: SpanFilter | None,
        label_map: dict[str, str | None],
    ) -> None:
        if whole_text and annotate_ents:
            raise WeakError(f"{name!r}: `annotate_ents` and `whole_text` cannot both be true.")
        super().__init__(nlp, name, exclude, span_filter, label_map, reads=gazetteers or ())
        self.match_edit = edit  # applied to each match separately, so its mentions stay linked
        self.whole_text = whole_text
        self.annotate_ents = annotate_ents
        self.matcher = Matcher(name, relations=relations, timeout=timeout, on_timeout=on_timeout)

    @property
    def reads(self) -> list[str]:
        """The setting `gazetteers`, or all upstream gazetteers if a pattern needs GAZ_ tags."""
        if self._gazetteers or not self.matcher.needs_gazetteers:
            return self._gazetteers
        return self.list_upstream_gazetteers()

    @reads.setter
    def reads(self, gazetteers: list[str]) -> None:
        self._gazetteers = gazetteers

    def list_upstream_gazetteers(self) -> list[str]:
        names = self.nlp.component_names
        upstream = names[: names.index(self.name)] if self.name in names else names
        return [n for n in upstream if self.nlp.get_pipe_meta(n).factory == "weak_gazetteer"]

    def get_gazetteers(self) -> list[str]:
        """Return the span groups that supply GAZ_ tags. Raise if they are needed but missing."""
        gazetteers = self.reads
        if self.matcher.needs_gazetteers and not gazetteers:
            raise WeakError(
                f"{self.name!r} looks for GAZ_ tags, but no weak_gazetteer comes before it. "
                f"Add one, or name other span groups in `gazetteers`."
            )
        return gazetteers

    @property
    def labels(self) -> tuple[str, ...]:
        groups = {label for pattern in self.matcher.patterns for label in pattern.labels}
        return tuple(sorted({new for old in groups if (new := self.label_map.get(old, old))}))

    def initialize(
        self,
        get_examples: Callable[..., Any] | None = None,
        *,
        nlp: Language | None = None,
        path: str | Path | None = None,
    ) -> None:
        """Replace the patterns by those of the file at `path`, if given."""
        if path is not None:
            self.matcher.clear()
            self.add_file(path)
            self.has_rule_file = True

    def add_patterns(
        self,
        patterns: Iterable[Mapping[str, Any]],
        variables: Mapping[str, str | Sequence[str]] | None = None,
    ) -> None:
        """Add patterns. They may also use the variables of earlier calls."""
        self.matcher.add(patterns, variables or {})

    def add_file(self, path: str | Path) -> None:
        """Add the patterns and variables of a TOML pattern file."""
        self.matcher.add_file(Path(path))

    def records(self, doc: Doc) -> list[dict[str, Any]]:
        """Return one JSON-serializable record for each match on an annotated Doc."""
        if self.name not in doc.spans:
            raise WeakError(f"{self.name!r} has not run on {describe_doc(doc)}.")
        id_field = {"id": doc.user_data["id"]} if "id" in doc.user_data else {}
        return [
            {
                **id_field,
                "pattern": match["pattern"],
                "mentions": [_format_mention(Span(doc, *vote)) for vote in match["mentions"]],
            }
            for match in read_matches(doc, self.name)
        ]

    def find_batch_votes(self, docs: Sequence[Doc]) -> Iterator[list[Vote]]:
        if not self.matcher.patterns and not self.has_rule_file:
            raise WeakError(
                f"{self.name!r} has no patterns. Call add_patterns or add_file, or set `path` "
                f"in [initialize.components.{self.name}]."
            )
        gazetteers = self.get_gazetteers()
        for doc in docs:
            matches = self.matcher(doc, gazetteers)
            if not matches:
                yield []
                continue
            for match in matches:
                if self.match_edit is not None:
                    match.mentions[:] = apply_edit(doc, match.mentions, self.match_edit, self.name)
                if self.whole_text:
                    match.mentions.extend((0, len(doc), label) for label in match.textless_labels)
            yield [mention for match in matches for mention in match.mentions]
            self._write_matches(doc, matches, gazetteers)  # after `annotate` has written the votes

    def _write_matches(self, doc: Doc, matches: list[Match], gazetteers: list[str]) -> None:
        votes = set(read_votes(doc, self.name))
        linked = {}
        for match in matches:
            renamed = {(a, b, self.label_map.get(old, old)) for a, b, old in match.mentions}
            if mentions := sorted(votes.intersection(renamed)):
                linked[match.pattern, *mentions] = {
                    "pattern": match.pattern,
                    "mentions": list(map(list, mentions)),
                }
        if self.whole_text:
            write_votes(doc, self.name, sorted({(0, len(doc), v[2]) for v in votes}), gazetteers)
        write_matches(doc, self.name, list(linked.values()))
        if self.annotate_ents:
            entities = filter_spans(x for x in doc.spans[self.name] if not is_veto(x.label_))
            covered = expand_intervals((span.start, span.end) for span in entities)
            doc.ents = entities + [x for x in doc.ents if covered.isdisjoint(range(x.start, x.end))]

    def get_data(self) -> dict[str, Any]:
        patterns = [pattern.to_dict() for pattern in self.matcher.patterns]
        # Pairs, since spaCy's msgpack gives some dict keys a meaning of their own.
        return {"patterns": patterns, "variables": sorted(self.matcher.variables.items())}

    def set_data(self, data: dict[str, Any]) -> None:
        self.matcher.clear()
        self.matcher.add(data["patterns"], dict(data["variables"]))


def _format_mention(span: Span) -> dict[str, Any]:
    return {
        "label": span.label_,
        "text": span.text,
        "start": span.start_char,
        "end": span.end_char,
        "token_start": span.start,
        "token_end": span.end,
    }
