"""`weak_llm`: a language model's responses as a source."""

import json
import os
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from spacy.language import Language
from spacy.tokens import Doc
from spacy.util import minibatch

from ...errors import SetupError, WeakError, validate_choice
from ...llm.offline import is_offline
from ...llm.response import NOT_REQUESTED, Response, format_error_counts, parse_response
from ...llm.selection import Selection, UpstreamSources, split_text
from ...task import Chunk, FewShotExample, PromptFormat
from ...tokens.doc_utils import get_text
from ...tokens.labels import LabelScheme
from ...tokens.votes import Vote
from ...util.cache import get_cache_directory, hash_values
from ...util.files import read_lines
from .source import SOURCE_DEFAULTS, Source, SpanFilter
lazy from ...corpus.readers import read_docs
lazy from ...llm.budget import Cost, Estimate
lazy from ...llm.cache import ResponseCache
lazy from ...llm.dispatch import ServerState, send_requests
lazy from ...llm.endpoint import OPENAI_KEY_VARIABLE, Endpoint, collapse_dollars, validate_settings
lazy from ...llm.prompt import (
    Prompt,
    RequestTemplate,
    create_example,
    drop_unknown_labels,
    find_template_variables,
    list_prompt_formats,
)
lazy from ...models.estimator import AggregatorLike

_DEFAULT_TASK = "spans"  # with neither the setting `task` nor an aggregator
type _Chunks = Mapping[Doc, Sequence[Chunk]]


@Language.factory(
    "weak_llm",
    default_config={
        "cache": None,
        "task": None,
        "sample": None,
        "only": [],
        "max_calls": 10_000,
        "max_total_tokens": 10_000_000,
        "max_reply_tokens": 2_000,
        "max_characters": 4_000,
        "offline": False,
        "concurrency": 32,
        "timeout": 120.0,
        "settings": {},
        "key_variable": None,
        **SOURCE_DEFAULTS,
    },
)
class LanguageModelSource(Source):
    """Sends each selected text to a server. `counts` has the errors so far, by reason."""

    format_version = 2
    remote = True  # `spacy weak combine` leaves remote sources out of the deployed pipeline

    def __init__(
        self,
        nlp: Language,
        name: str,
        labels: dict[str, str] | list[str],
        model: str,
        base_url: str,
        cache: str | Path | None,
        task: str | None,
        sample: float | None,
        only: list[str] | str,
        max_calls: int,
        max_total_tokens: int,
        max_reply_tokens: int,
        max_characters: int,
        offline: bool,
        concurrency: int,
        timeout: float,
        settings: dict[str, Any],
        key_variable: str | None,
        exclude: list[str],
        span_filter: SpanFilter | None,
        label_map: dict[str, str | None],
    ) -> None:
        super().__init__(nlp, name, exclude, span_filter, label_map)
        for parameter, value, is_valid, valid_range in (
            ("max_characters", max_characters, max_characters >= 100, ">= 100"),
            ("concurrency", concurrency, 1 <= concurrency <= 256, "in [1, 256]"),
            ("max_reply_tokens", max_reply_tokens, max_reply_tokens > 0, "> 0"),
            ("timeout", timeout, timeout > 0, "> 0"),
        ):
            if not is_valid:
                raise WeakError(f"`{parameter}` of {name!r} must be {valid_range}; got {value}.")
        if task is not None:
            validate_choice("`task`", task, list_prompt_formats())
        validate_settings(settings)
        self.descriptions = {**labels} if isinstance(labels, Mapping) else dict.fromkeys(labels, "")
        self.scheme = LabelScheme(list(self.descriptions))
        self.model, self.endpoint = model, Endpoint(base_url, key_variable, timeout)
        self.selection = Selection(sample, [only] if isinstance(only, str) else only)
        self.limit = Cost(max_calls, max_total_tokens)
        self.cache_path, self.base_directory = cache, os.getcwd()
        self.task, self.settings, self.offline = task, dict(settings), offline
        self.max_reply_tokens, self.max_characters = max_reply_tokens, max_characters
        self.concurrency = concurrency
        self.template: str | None = None
        self.examples: list[FewShotExample] = []
        self.counts: Counter[str] = Counter()
        self._server_state = ServerState()
        self._has_legacy_key_default = False

    def initialize(
        self,
        get_examples: Any = None,
        *,
        nlp: Language | None = None,
        prompt: str | None = None,
        examples: str | None = None,
    ) -> None:
        """Read the prompt template and the few-shot examples from these files."""
        if prompt is not None:
            self.set_prompt("".join(read_lines(Path(prompt))))
        if examples is not None:
            self.examples = []
            self.add_examples(read_docs(examples, self.nlp))

    def set_prompt(self, template: str) -> None:
        """Replace the instructions with a Jinja template, which may use `labels` and `text`."""
        find_template_variables(template)
        self.template = template

    def add_examples(self, docs: Iterable[Doc]) -> None:
        """Add few-shot examples, with each Doc's gold as the expected response."""
        self.examples += [create_example(doc, self.descriptions) for doc in docs]

    @property
    def prompt_format(self) -> PromptFormat:
        """The format that `task` names, else that of the downstream aggregator's task."""
        if self.task is not None or (aggregator := self._find_aggregator()) is None:
            return list_prompt_formats()[self.task or _DEFAULT_TASK]
        task, settings = aggregator.estimator.task, aggregator.estimator.settings
        if prompt_format := task.get_prompt_format(settings.multilabel):
            return prompt_format
        raise WeakError(f"The task {task.name!r} has no prompt format. Set `task`.")

    @property
    def depends_on(self) -> list[str]:
        """The other sources that use the same model, whose errors are correlated."""
        return [
            name
            for name, pipe in self.nlp.components
            if isinstance(pipe, LanguageModelSource) and pipe is not self
            if pipe.model == self.model
        ]

    def _find_aggregator(self) -> AggregatorLike | None:
        pipes: list[Any] = [pipe for _, pipe in self.nlp.components]
        downstream = pipes[pipes.index(self) :] if self in pipes else pipes
        return next((pipe for pipe in downstream if isinstance(pipe, AggregatorLike)), None)

    def _find_upstream_sources(self) -> UpstreamSources:
        aggregator, names = self._find_aggregator(), self.nlp.component_names
        downstream = names[names.index(self.name) :] if self.name in names else []
        sources = [name for name, pipe in self.nlp.components if isinstance(pipe, Source)]
        sources = (aggregator and aggregator.sources) or sources
        # A source with weight 0 is off, so its votes must not select texts.
        weights = {} if aggregator is None else aggregator.estimator.settings.weights
        sources = [x for x in sources if x not in downstream and weights.get(x) != 0]
        if self.selection.only and not sources:
            raise WeakError("`only` needs other sources, before this one in the pipeline.")
        if aggregator is None:
            return UpstreamSources(sources, self.scheme, self.prompt_format.is_multilabel)
        return UpstreamSources(
            sources, aggregator.estimator.scheme, aggregator.estimator.settings.multilabel
        )

    def find_batch_votes(self, docs: Sequence[Doc]) -> Iterator[list[Vote] | None]:
        try:
            chunks, cache = self._select_chunks(docs), self._open_cache()
            responses, missing = cache.split_cached(_list_texts(chunks), dry_run=False)
            if missing and not (self.offline or is_offline()):
                state = self._server_state
                responses |= send_requests(missing, self.endpoint, cache, state, self.concurrency)
        except (WeakError, OSError) as error:
            raise SetupError(f"{self.name!r} stopped. {error}") from None
        reported = {NOT_REQUESTED, *self.counts}
        votes = self._compute_votes(chunks, responses, self.counts)
        if self.counts.keys() - reported:
            self._warn_about_errors()
        return map(votes.get, docs)

    def estimate(self, docs: Iterable[Doc]) -> Estimate:
        """Estimate the cost without a request. With `only`, the Docs need the upstream votes."""
        cache, counted_keys = self._open_cache(), set[str]()
        total = Estimate(cache.budget.get_remaining())
        for batch in minibatch(docs, self.nlp.batch_size):
            chunks = self._select_chunks(batch)
            texts = {hash_values(text): text for text in _list_texts(chunks)}
            responses, _ = cache.split_cached(texts.values(), dry_run=True)
            total.doc_count += len(batch)
            total.selected_count += len(chunks)
            for key in texts.keys() - counted_keys:
                total.add_text(texts[key], cache.template, is_cached=texts[key] in responses)
            counted_keys.update(texts)
            self._compute_votes(chunks, responses, total.error_counts)
        return total

    def _open_cache(self) -> ResponseCache:
        prompt = Prompt(self.prompt_format, self.descriptions, self.template, self.examples)
        template = RequestTemplate(self.model, prompt, self.settings, self.max_reply_tokens)
        path = Path(self.cache_path).expanduser() if self.cache_path else None
        path = self.base_directory / path if path else get_cache_directory() / "llm"
        return ResponseCache(path, template, self.endpoint.url, self.limit)

    def _select_chunks(self, docs: Sequence[Doc]) -> _Chunks:
        upstream = self._find_upstream_sources()
        selected = (doc for doc in docs if self.selection.includes_doc(doc, upstream))
        return {doc: split_text(get_text(doc), self.max_characters) for doc in selected}

    def _compute_votes(
        self, chunks: _Chunks, responses: Mapping[str, Response], counts: Counter[str]
    ) -> dict[Doc, list[Vote] | None]:
        """Return the votes on each Doc for which every chunk has a usable response."""
        prompt_format, parsed = self.prompt_format, {}
        for doc, doc_chunks in chunks.items():
            parsed_chunks = []
            for chunk in doc_chunks:
                response = responses.get(chunk.text, Response(error=NOT_REQUESTED))
                quotes = parse_response(response, prompt_format, self.descriptions, counts)
                if quotes is None:
                    break
                parsed_chunks.append(chunk._replace(quotes=quotes))
            else:
                parsed[doc] = parsed_chunks
        labels = {label: self.label_map.get(label, label) for label in self.descriptions}
        votes = prompt_format.compute_votes(self.nlp, parsed, labels, counts)
        return dict(zip(parsed, votes, strict=True))

    def _warn_about_errors(self) -> None:
        sentences = format_error_counts(self.counts)
        if error_message := self._server_state.last_error_message:
            sentences.append(f"The server's last error: {error_message}.")
        sentences.append("`spacy weak estimate` gives the totals of cached responses.")
        warnings.warn(f"{self.name!r} so far: {' '.join(sentences)}", stacklevel=2)

    def get_external_fingerprint(self) -> None:
        """Disable the reuse of stored votes: a failed request may now succeed, and upstream votes
        may select other texts. The response cache makes a rerun cheap."""

    def get_data(self) -> dict[str, Any]:
        is_relative = self.cache_path and not Path(self.cache_path).expanduser().is_absolute()
        return {
            "template": self.template,
            "examples": [[x.text, x.entities, x.classes] for x in self.examples],
            "home": self.base_directory if is_relative else None,
            "settings": json.dumps(self.settings),
            "legacy_key_default": self._has_legacy_key_default,
        }

    def set_data(self, data: dict[str, Any]) -> None:
        self.template = data["template"]
        self.examples = [FewShotExample(*example) for example in data["examples"]]
        if data["home"] and os.path.isdir(data["home"]):
            self.base_directory = data["home"]
        # Saving doubles each "$" in the config. Any other difference is an edit by the user.
        settings = json.loads(data["settings"])
        if collapse_dollars(settings) == collapse_dollars(self.settings):
            self.settings = settings
        self._has_legacy_key_default = data["legacy_key_default"]
        if self._has_legacy_key_default and self.endpoint.key_variable == OPENAI_KEY_VARIABLE:
            self.endpoint = replace(self.endpoint, key_variable=None)

    def migrate_data(self, data: dict[str, Any], version: int) -> None:
        """Migrate from format 1, whose config has OPENAI_API_KEY even if the user never set it."""
        stored = [FewShotExample(*example) for example in data["examples"]]
        examples = [drop_unknown_labels(example, self.descriptions) for example in stored]
        settings = json.dumps(collapse_dollars(self.settings))
        data.update(examples=examples, settings=settings, legacy_key_default=True)


def _list_texts(chunks: _Chunks) -> list[str]:
    return [chunk.text for doc_chunks in chunks.values() for chunk in doc_chunks]
