"""A model's response, which is untrusted input: its JSON items, and why it can be unusable."""

import json
import re
from collections import Counter
from collections.abc import Collection
from itertools import islice
from typing import Any, NamedTuple

from ..task import PromptFormat, Quote

# Reasons that apply to a whole response. The cache stores these values.
REFUSED, EMPTY, CUT_OFF, UNREADABLE = "refused", "empty", "cut off", "unreadable"
# Failures of the server or the configuration, which are never cached.
REJECTED, FAILED, TRUNCATED_PROMPT = UNCACHED_ERRORS = "rejected", "failed", "truncated prompt"
NOT_REQUESTED = "not asked"
# Reasons that apply to one item of a response.
UNMATCHED_QUOTE, UNKNOWN_LABEL, MALFORMED = "invented", "unknown label", "malformed"

_MAX_DECODE_ATTEMPTS = 200  # each attempt may scan the rest of the response
_HINTS = {
    CUT_OFF: "Raise `max_reply_tokens` to request the cut-off responses again.",
    TRUNCATED_PROMPT: "The server truncated prompts to its context length: raise that (in Ollama, "
    "OLLAMA_CONTEXT_LENGTH), lower `max_characters`, or use fewer examples.",
}


class Response(NamedTuple):
    content: str = ""
    error: str | None = None


def format_error_counts(counts: Counter[str]) -> list[str]:
    """Return sentences that report the unusable responses and the dropped items in `counts`."""

    def format_counts(reasons: Collection[str]) -> str:
        return ", ".join(f"{counts[reason]:,} {reason}" for reason in reasons if counts[reason])

    sentences = []
    if unusable := format_counts([REFUSED, EMPTY, CUT_OFF, UNREADABLE, *UNCACHED_ERRORS]):
        sentences.append(f"Texts with no usable response, which count as not seen: {unusable}.")
    if dropped := format_counts([UNMATCHED_QUOTE, UNKNOWN_LABEL, MALFORMED]):
        sentences.append(f"Items dropped from responses: {dropped}.")
    sentences += [hint for reason, hint in _HINTS.items() if counts[reason]]
    if uncached := format_counts(UNCACHED_ERRORS):
        sentences.append(f"The next run requests these again: {uncached}.")
    return sentences


def parse_response(
    response: Response, prompt_format: PromptFormat, labels: Collection[str], counts: Counter[str]
) -> list[Quote] | None:
    """Return the valid items, or None if the response is unusable. Record errors in `counts`."""
    items = _extract_items(response.content, prompt_format.list_key, prompt_format.scalar_key)
    if items == []:
        return []
    if not isinstance(items, list) or not any(parsed := list(map(prompt_format.parse_item, items))):
        counts[response.error or (UNREADABLE if response.content.strip() else EMPTY)] += 1
        return None
    counts += Counter({MALFORMED: parsed.count(None)})
    quotes = [(text, _resolve_label(name, labels, counts)) for text, name in filter(None, parsed)]
    return [(text, label) for text, label in quotes if label] or None


def _extract_items(content: str, list_key: str, scalar_key: str | None) -> Any:
    """Return the value under either key in the last JSON object that has one of them."""
    items, end = None, 0
    if content.lstrip().startswith("<think>"):  # some servers leave the reasoning in the content
        content = content.partition("</think>")[2]
    for brace in islice(re.finditer(r'\{\s*"', content), _MAX_DECODE_ATTEMPTS):
        if brace.start() < end:
            continue
        try:
            decoded, end = json.JSONDecoder(strict=False).raw_decode(content, brace.start())
        except ValueError, RecursionError:
            continue
        if list_key in decoded or scalar_key in decoded:
            items = decoded.get(list_key, decoded.get(scalar_key))
    return [items] if scalar_key and isinstance(items, str) else items


def _resolve_label(name: str, labels: Collection[str], counts: Counter[str]) -> str | None:
    """Return the label that `name` denotes, ignoring case, or record an unknown label."""
    if name in labels:
        return name
    candidates = [label for label in labels if label.casefold() == name.strip().casefold()]
    if len(candidates) == 1:
        return candidates[0]
    counts[UNKNOWN_LABEL] += 1
    return None
