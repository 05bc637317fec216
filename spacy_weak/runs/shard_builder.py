"""Turn one input batch into a shard, reusing what an earlier run computed.

Preprocessing tokenizes the batch, isolates its gold and runs the base model. The downstream
components then run on the preprocessed shard, except sources whose fingerprint is unchanged.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from spacy.language import Language
from spacy.tokens import Doc

from ..corpus.records import DocMaker, Record, validate_text_length
from ..corpus.shards import Shard
from ..errors import SetupError, WeakError, describe_doc
from ..pipeline.aggregator import Aggregator
from ..pipeline.component import Component
from ..pipeline.sources.source import Source
from ..tokens.aggregate import AGGREGATE_ATTR, list_aggregates
from ..tokens.gold import (
    GOLD_GROUP,
    Gold,
    detach_gold,
    isolate_gold,
    read_gold,
    write_isolated_gold,
)
from ..tokens.votes import UNCERTAIN_SUFFIX
from ..util.cache import DiskCache, get_cache_directory
from .batches import InputBatch
from .plan import (
    Fingerprints,
    Plan,
    can_change_tokens,
    get_assigned_attributes,
    is_third_party,
    list_input_groups,
)

# Flags that a shard stores in `made_by`, beside the components' fingerprints.
GOLD_ISOLATED = "<gold>"
_INPUT_SENTENCES = "<sentences>"  # the boundaries came with the input, not from a model

# The `Doc.from_array` columns of each attribute that a component may declare in `assigns`.
_TOKEN_COLUMNS = {
    "token.tag": ["TAG", "POS", "MORPH"],
    "token.pos": ["POS"],
    "token.morph": ["MORPH"],
    "token.lemma": ["LEMMA"],
    "token.dep": ["DEP", "HEAD"],
}


class ShardBuilder:
    """The builder of one shard. After `build_shard`, its attributes hold the batch's statistics."""

    def __init__(self, nlp: Language, plan: Plan, *, skip_errors: bool) -> None:
        self.nlp, self.vocab, self.plan, self.skip_errors = nlp, nlp.vocab, plan, skip_errors
        self.downstream: dict[str, Any] = {name: nlp.get_pipe(name) for name in plan.downstream}
        self.skipped: list[dict[str, Any]] = []  # the "id" and "error" of each skipped document
        self.misaligned_count = 0
        self.is_reused = False

    def build_shard(self, batch: InputBatch, cached_path: Path | None) -> Shard:
        """Build the shard of `batch`. `cached_path` is an earlier run's shard of the same batch."""
        plan = self.plan
        preprocessed, cached = self._load_cached_shard(cached_path) or self._preprocess_batch(batch)
        run_info: dict[str, Any] = {"misaligned": self.misaligned_count}
        unchanged = {
            name
            for name, fingerprint in plan.downstream.items()
            if fingerprint and cached and cached.made_by.get(name) == fingerprint
        }
        non_aggregators = [
            name for name, pipe in self.downstream.items() if not isinstance(pipe, Aggregator)
        ]
        components = {"added": plan.output_groups, "ran": non_aggregators}
        # The lists are compared too, since a removed component must leave no results behind.
        if (
            cached
            and unchanged == plan.downstream.keys()
            and components.items() <= cached.run_info.items()
        ):
            shard, self.is_reused = cached, True
        elif non_aggregators:
            preprocessed, shard = self._run_downstream(preprocessed, cached, unchanged)
        else:
            shard = self._run_aggregators(preprocessed)

        # A shard that lacks skipped documents must not be reused for the whole batch.
        run_info["opening"] = None if self.skipped else plan.preprocessing_fingerprint
        run_info |= components
        if snapshot := self._make_snapshot(preprocessed, shard):
            run_info["before"] = snapshot.to_bytes()
        return replace(shard, made_by=preprocessed.made_by | plan.downstream, run_info=run_info)

    # Preprocessing. Each method that returns a pair gives the preprocessed shard, and a shard with
    # earlier downstream results if there is one.

    def _load_cached_shard(self, path: Path | None) -> tuple[Shard, Shard] | None:
        """Return None unless the shard at `path` was preprocessed as the plan specifies."""
        try:
            cached = path and Shard.load(path, self.vocab)
        except WeakError:  # a damaged shard is rebuilt
            return None
        fingerprint = self.plan.preprocessing_fingerprint
        if not (cached and fingerprint and cached.run_info.get("opening") == fingerprint):
            return None
        self.misaligned_count = cached.run_info["misaligned"]
        preprocessed = cached.load_snapshot(self.vocab) or cached.drop_groups(
            cached.run_info["added"]
        )
        return preprocessed.drop_groups(self.plan.output_groups), cached

    def _preprocess_batch(self, batch: InputBatch) -> tuple[Shard, Shard | None]:
        if isinstance(batch.content, list):
            return self._run_base(self._make_docs(batch.content), {}), None
        stored = Shard.load(batch.content, self.vocab)
        stored = stored.drop_groups(self._list_stale_aggregates(stored))
        shard = self._restore_snapshot(stored).drop_groups(self.plan.output_groups)
        is_parsed = self.plan.base_fingerprints.items() <= shard.made_by.items()
        if is_parsed and GOLD_ISOLATED in shard.made_by:
            return shard, stored
        docs = shard.to_docs(self.vocab)
        _migrate_format_1_entities(docs, shard.made_by)
        return self._run_base(docs, shard.made_by), None

    def _make_docs(self, records: list[Record]) -> list[Doc]:
        make_doc, docs = DocMaker(self.nlp), []
        for record in records:
            try:
                docs.append(make_doc(record))
            except WeakError as error:
                self._skip_or_raise(record.id, str(error), error)
        self.misaligned_count += make_doc.aligner.misaligned
        return docs

    def _list_stale_aggregates(self, shard: Shard) -> list[str]:
        """Return the span groups of the aggregates that the pipeline neither reads nor writes."""
        return [
            name + suffix
            for name, extras in shard.extras.items()
            if name not in self.plan.input_groups and name not in self.downstream
            if AGGREGATE_ATTR in (extras[0] or {}).get("attrs", ())
            for suffix in ("", UNCERTAIN_SUFFIX)
        ]

    def _run_base(self, docs: list[Doc], made_by: Fingerprints) -> Shard:
        """Isolate the gold of `docs` and run the base model. `made_by` is that of their shard."""
        plan = self.plan
        flags: Fingerprints = {}
        if _INPUT_SENTENCES in made_by or (not made_by and all(map(_has_input_sentences, docs))):
            flags[_INPUT_SENTENCES] = "given"
        keep_sc = not plan.is_gold and "sc" in plan.input_groups
        is_isolated = [  # not a generator, which `all` would leave early
            isolate_gold(doc, keep_ents=plan.keep_ents and _is_parsed(doc), keep_sc=keep_sc)
            for doc in docs
        ]
        if all(is_isolated):
            flags[GOLD_ISOLATED] = "apart"
        docs_by_index = dict(enumerate(docs))
        with detach_gold(docs_by_index):
            _clear_attributes(docs, get_assigned_attributes(self.nlp, plan.base), flags)
            for name in plan.base:
                self._run_component(name, docs_by_index)
        shard = Shard.from_docs([*docs_by_index.values()])
        return replace(shard, made_by=flags | plan.base_fingerprints)

    # Snapshots of the preprocessed shard, for downstream components that do more than add groups.

    def _make_snapshot(self, preprocessed: Shard, shard: Shard) -> Shard | None:
        """Return what to store of `preprocessed`, or None if it is `shard` without new groups."""
        is_nested = "before" in preprocessed.run_info
        same_tokens = shard.docbin == preprocessed.docbin
        same_data = (shard.cats, shard.user_data) == (preprocessed.cats, preprocessed.user_data)
        has_third_party = any(is_third_party(self.nlp, name) for name in self.downstream)
        if same_tokens and same_data and not has_third_party and not is_nested:
            return None
        docbin = b"" if same_tokens else preprocessed.docbin
        return replace(
            preprocessed, docbin=docbin, run_info=preprocessed.run_info if is_nested else {}
        )

    def _restore_snapshot(self, shard: Shard) -> Shard:
        """Undo what aggregators, or components that now run again, wrote beside span groups."""
        components, snapshot = shard.run_info.get("ran"), shard.load_snapshot(self.vocab)
        if snapshot is None or (components and self.downstream.keys().isdisjoint(components)):
            return shard
        snapshot = self._restore_snapshot(snapshot).select_groups(
            [GOLD_GROUP, *shard.votes.sources]
        )
        same_lengths = np.array_equal(snapshot.votes.lengths, shard.votes.lengths)
        return (
            snapshot.merge_groups(shard.select_groups(shard.run_info["added"]))
            if same_lengths
            else snapshot
        )

    # The downstream components.

    def _run_aggregators(self, shard: Shard) -> Shard:
        """Run the aggregators on the shard's vote arrays, without converting them to spans."""
        for name, pipe in self.downstream.items():
            docs = shard.to_docs(self.vocab, [GOLD_GROUP, pipe.task.instance_group or ""])
            with detach_gold(dict(enumerate(docs))):
                pipe.annotate(docs, shard.votes)
            new = Shard.from_docs(docs, None if can_change_tokens(self.nlp, name) else shard.docbin)
            shard = replace(
                shard.merge_groups(new), docbin=new.docbin, cats=new.cats, user_data=new.user_data
            )
        return shard

    def _run_downstream(
        self, preprocessed: Shard, cached: Shard | None, unchanged: set[str]
    ) -> tuple[Shard, Shard]:
        """Return `preprocessed` without the skipped documents, and the annotated shard.

        The votes of the sources in `unchanged` are taken from `cached`.
        """
        nlp, names = self.nlp, list(self.downstream)
        if cached is None or not np.array_equal(cached.votes.lengths, preprocessed.votes.lengths):
            cached, unchanged = preprocessed, set()
        reusable = {
            name
            for name in unchanged
            if isinstance(self.downstream[name], Source) and not can_change_tokens(nlp, name)
        }
        docs = dict(enumerate(preprocessed.to_docs(self.vocab)))
        unread = []  # reusable votes that stay arrays, since creating spans is slow
        with detach_gold(docs):
            # The base model's predictions are current, and downstream components may extend them.
            current = get_assigned_attributes(nlp, self.plan.base)
            stale = get_assigned_attributes(nlp, names) - current
            _clear_attributes([*docs.values()], stale, preprocessed.made_by)
            for name in self._list_listened_components():
                self._run_component(name, docs)
            for index, name in enumerate(names):
                if name not in reusable:
                    self._run_component(name, docs)
                elif any(self._can_read_group(x, name) for x in names[index:] if x not in reusable):
                    cached.select_groups([name]).write_groups([*docs.values()], [*docs])
                else:
                    unread.append(name)
        preprocessed = preprocessed.select(self.vocab, [*docs])
        same_lengths = list(map(len, docs.values())) == preprocessed.votes.lengths.tolist()
        same_tokens = same_lengths and not any(can_change_tokens(nlp, name) for name in names)
        shard = Shard.from_docs([*docs.values()], preprocessed.docbin if same_tokens else None)
        if unread:
            shard = shard.merge_groups(cached.select_groups(unread).select(self.vocab, [*docs]))
        return preprocessed, shard

    def _can_read_group(self, name: str, group: str) -> bool:
        """Return True unless `name` is a source without user code that does not name `group`."""
        pipe = self.downstream[name]
        declares_inputs = isinstance(pipe, Source) and self.plan.downstream[name]
        return not declares_inputs or group in (*pipe.reads, *pipe.exclude)

    def _list_listened_components(self) -> list[str]:
        """Return the base components with downstream listeners. Shards don't store their output."""
        return [
            name
            for name in self.plan.base
            if self.downstream.keys() & getattr(self.nlp.get_pipe(name), "listening_components", ())
        ]

    # Running one component.

    def _run_component(self, name: str, docs: dict[int, Doc]) -> None:
        """Run a component on `docs`, in place. After a failure, retry each Doc on its own."""
        pipe = self.nlp.get_pipe(name)
        if isinstance(pipe, Component) and pipe.predictions is not None:
            pipe.predictions.store = DiskCache(get_cache_directory() / "predictions.sqlite")
        initial_misaligned_count = _count_misaligned(pipe)
        try:
            docs.update(zip(list(docs), self._pipe_docs(name, [*docs.values()]), strict=True))
        except MemoryError, SetupError:
            raise
        except Exception:
            for index, doc in list(docs.items()):
                try:
                    (docs[index],) = self._pipe_docs(name, [doc])
                except MemoryError, SetupError:
                    raise
                except Exception as error:
                    message = format_doc_error(doc, error)
                    self._skip_or_raise(docs.pop(index).user_data.get("id"), message, error)
        self.misaligned_count += _count_misaligned(pipe) - initial_misaligned_count

    def _pipe_docs(self, name: str, docs: list[Doc]) -> list[Doc]:
        for doc in docs if is_third_party(self.nlp, name) else ():
            validate_text_length(doc[-1].idx + len(doc[-1]) if len(doc) else 0, self.nlp)
        return list(self.nlp.pipe(docs, disable=[x for x in self.nlp.pipe_names if x != name]))

    def _skip_or_raise(self, doc_id: Any, message: str, error: Exception) -> None:
        if not self.skip_errors:
            raise WeakError(message) from error
        self.skipped.append({"id": doc_id, "error": message})


def format_doc_error(doc: Doc, error: Exception) -> str:
    """Return the message of `error`, with a description of the Doc that caused it."""
    cause = str(error) if isinstance(error, WeakError) else repr(error)
    return cause if describe_doc(doc) in cause else f"{describe_doc(doc)}: {cause}"


def clear_input_annotations(docs: Sequence[Doc], nlp: Language) -> None:
    """Remove the gold of `docs`, and earlier results of the kinds that `nlp` predicts."""
    attributes, input_groups = get_assigned_attributes(nlp, nlp.pipe_names), list_input_groups(nlp)
    own_groups = {GOLD_GROUP, *nlp.component_names}
    with_sentences: list[Doc] = []
    without_sentences: list[Doc] = []
    for doc in docs:
        keep_ents = "doc.ents" not in attributes and _is_parsed(doc)
        isolate_gold(doc, keep_ents=keep_ents, keep_sc="sc" in input_groups)
        doc.cats = {}
        stale_aggregates = set(list_aggregates(doc)) - input_groups
        for name in own_groups | stale_aggregates:
            doc.spans.pop(name, None)
            doc.spans.pop(name + UNCERTAIN_SUFFIX, None)
        (with_sentences if _has_input_sentences(doc) else without_sentences).append(doc)
    _clear_attributes(with_sentences, attributes, {_INPUT_SENTENCES: "given"})
    _clear_attributes(without_sentences, attributes, {})


def _count_misaligned(pipe: object) -> int:
    return pipe.misaligned if isinstance(pipe, Component) else 0


def _migrate_format_1_entities(docs: list[Doc], made_by: Fingerprints) -> None:
    """Record on each Doc that `doc.ents` is predicted, which format 1 recorded in `made_by`."""
    for doc in docs if "<entities>" in made_by else ():
        gold = read_gold(doc)
        write_isolated_gold(doc, gold if GOLD_GROUP in doc.spans else Gold(None, gold.cats))
        doc.cats = {}


def _is_parsed(doc: Doc) -> bool:
    """Return True if `doc` has tags or a parse, so that its entities are a base model's."""
    return len(doc) > 0 and (doc.has_annotation("TAG") or doc.has_annotation("DEP"))


def _has_input_sentences(doc: Doc) -> bool:
    return len(doc) < 2 or (doc.has_annotation("SENT_START") and not doc.has_annotation("DEP"))


def _clear_attributes(docs: Sequence[Doc], attributes: set[str], made_by: Fingerprints) -> None:
    """Clear `attributes` before they are predicted, since spaCy's components keep old values."""
    columns = sorted({column for name in attributes for column in _TOKEN_COLUMNS.get(name, ())})
    for doc in docs if attributes else ():
        sentence_starts: Any = doc.to_array("SENT_START")
        if "token.is_sent_start" in attributes and _INPUT_SENTENCES not in made_by:
            sentence_starts[1:] = 0
        if columns:
            doc.from_array(columns, np.zeros((len(doc), len(columns)), dtype=np.uint64))  # type: ignore[arg-type]
        if "token.is_sent_start" in attributes and not doc.has_annotation("DEP"):
            doc.from_array(["SENT_START"], sentence_starts)
        if "doc.ents" in attributes:
            doc.set_ents([], default="missing")
        if "doc.cats" in attributes:
            doc.cats = {}
