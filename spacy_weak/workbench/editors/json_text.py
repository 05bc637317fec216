"""Locates the values in JSON text, so that an edit can preserve the text around them."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

type KeyPath = tuple[str | int, ...]
type Replacement = tuple[int, int, str]  # start offset, end offset, new text
# Takes a string's path, its value and whether it is a key. Returns the new string.
type RenameString = Callable[[KeyPath, str, bool], str]

_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|\$\{[^}]*\}|[{}\[\]]|[^\s{}\[\],:"]+')


@dataclass
class Node:
    """A value with its offsets in the text. `key` is its index if its parent is a list."""

    key: str | int
    start: int
    end: int
    key_bounds: tuple[int, int] | None = None
    children: list[Node] = field(default_factory=list)

    @property
    def member_start(self) -> int:
        return self.key_bounds[0] if self.key_bounds else self.start


def parse_nodes(text: str, start: int, end: int) -> Node:
    """Parse the value in `text[start:end]`. It may contain a config's `${references}`."""
    root = Node("", start, end)
    stack: list[Node] = []
    key_match = None
    for match in _TOKEN.finditer(text, start, end) if text.startswith(("[", "{"), start) else ():
        if match.start() == start:
            stack.append(root)
        elif not stack:
            break
        elif match[0] in ("]", "}"):
            stack.pop().end, key_match = match.end(), None
        elif text[stack[-1].start] == "{" and key_match is None:
            key_match = match
        else:
            node = Node(len(stack[-1].children), *match.span())
            if key_match:
                node.key, node.key_bounds = decode_string(key_match[0]), key_match.span()
            stack[-1].children.append(node)
            stack += [node] * (match[0] in ("[", "{"))
            key_match = None
    return root


def decode_string(token: str) -> str:
    """Return the value of a JSON string. Any other token is returned as it is."""
    try:
        return json.loads(token) if token.startswith('"') else token
    except ValueError:
        return token


def format_json(value: object, ensure_ascii: bool = False) -> str:
    return json.dumps(value, ensure_ascii=ensure_ascii)


def iter_nodes(node: Node, path: KeyPath = ()) -> Iterator[tuple[KeyPath, Node]]:
    """Yield `node` and its descendants, each with its path."""
    yield path, node
    for child in node.children:
        yield from iter_nodes(child, (*path, child.key))


def apply_replacements(text: str, replacements: Iterable[Replacement]) -> str:
    """Apply replacements that do not overlap."""
    parts, offset = list[str](), 0
    for start, end, new in sorted(set(replacements)):
        parts += text[offset:start], new
        offset = end
    return "".join(parts) + text[offset:]


def rename_json_strings(text: str, rename: RenameString, ensure_ascii: bool = False) -> str:
    """Apply `rename` to each key and string value of the JSON document `text`."""
    replacements = []
    for path, node in iter_nodes(parse_nodes(text, len(text) - len(text.lstrip()), len(text))):
        for bounds, is_key in ((node.key_bounds, True), ((node.start, node.end), False)):
            if bounds and text.startswith('"', bounds[0]):
                old = decode_string(text[slice(*bounds)])
                if (new := rename(path, old, is_key)) != old:
                    replacements.append((*bounds, format_json(new, ensure_ascii)))
    return apply_replacements(text, replacements)
