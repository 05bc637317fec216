"""Edits the settings of a spaCy config, and preserves its comments, layout and line endings."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from ...errors import WeakError
from .file_edits import FileEdit
from .json_text import (
    KeyPath,
    Node,
    RenameString,
    Replacement,
    apply_replacements,
    decode_string,
    format_json,
    parse_nodes,
)
from .text_files import TextFile, split_lines

_HEADER = re.compile(r"\s*\[(.+)\]")
_OPTION = re.compile(r"\s*(.*?)\s*[=:][^\S\r\n]*")
_REFERENCE = re.compile(r"\$\{([^}]+)\}")
_MAX_LINE_LENGTH = 96
_MAX_DEPTH = 30  # ends a cycle of references


class Section(Node):
    """The offsets are those of the header's line, and of the end of the last option's line."""


class ConfigFile:
    """A config in memory. A path names a setting, whether it is a section or inline JSON."""

    def __init__(self, path: Path) -> None:
        file = TextFile(path)
        self.path, self._newline = path, file.newline
        self._text = self._original = "".join(file.lines)
        self._parse_text()

    def to_edit(self) -> FileEdit:
        return FileEdit(self.path, self._original, self._text)

    def _parse_text(self) -> None:
        lines = [_blank_comment(line) for line in split_lines(self._text)]
        self._code = "".join(lines)  # has the offsets of `_text`
        self._root = section = Section("", 0, 0)
        options: list[tuple[Section, Node]] = []
        offset, option_indent = 0, None
        for line in lines:
            start, offset = offset, offset + len(line)
            indent, end = len(line) - len(line.lstrip()), start + len(line.rstrip())
            if line.isspace():
                continue
            if option_indent is not None and indent > option_indent:
                options[-1][1].end = end
            elif header := _HEADER.match(line):
                *parent_keys, key = header[1].split(".")
                if (parent := self._find_node(tuple(parent_keys))) is None:
                    raise WeakError(f"{self.path}: [{header[1]}] precedes its parent section.")
                parent.children.append(section := Section(key, start, offset))
                option_indent = None
            elif option := _OPTION.match(line):
                bounds = start + option.start(1), start + option.end(1)
                options.append((section, Node(option[1], start + option.end(), end, bounds)))
                option_indent = indent
            section.end = offset
        for section, node in options:
            node.start = node.end - len(self._code[node.start : node.end].lstrip())
            node.children = parse_nodes(self._code, node.start, node.end).children
            section.children.append(node)

    def _replace_text(self, *replacements: Replacement) -> None:
        self._text = apply_replacements(self._text, replacements)
        self._parse_text()

    def _get_code(self, node: Node) -> str:
        return "" if isinstance(node, Section) else self._code[node.start : node.end]

    def _resolve_reference(self, node: Node) -> Node:
        """Return the target of a `${reference}`, or else `node`."""
        match = _REFERENCE.fullmatch(self._get_code(node))
        return (match and self._find_node(tuple(re.split("[.:]", match[1])), False)) or node

    def _find_node(self, path: KeyPath, follow_references: bool = True) -> Node | None:
        node: Node | None = self._root
        for key in path:
            node = node and next((x for x in node.children if x.key == key), None)
            if node and follow_references:
                node = self._resolve_reference(node)
        return node

    def has_value(self, path: KeyPath) -> bool:
        node = self._find_node(path)
        return node is not None and self._get_code(node) != "null"

    def list_keys(self, path: KeyPath) -> list[str]:
        """Return the keys of a section or object in file order, or [] if `path` is unset."""
        node = self._find_node(path) or Node("", 0, 0)
        return [str(x.key) for x in sorted(node.children, key=lambda x: x.start)]

    def iter_strings(self, path: KeyPath) -> Iterator[tuple[KeyPath, str]]:
        """Yield the path and the text of each scalar at or under `path`."""
        for node_path, node in self._iter_nodes(self._find_node(path), path):
            if not (value := self._resolve_reference(node)).children:
                yield node_path, decode_string(self._get_code(value))

    def _iter_nodes(self, node: Node | None, path: KeyPath) -> Iterator[tuple[KeyPath, Node]]:
        if node and len(path) < _MAX_DEPTH:
            yield path, node
            for child in self._resolve_reference(node).children:
                yield from self._iter_nodes(child, (*path, child.key))

    def rename_strings(self, rename: RenameString) -> None:
        """Apply `rename` to each key and scalar. A reference stands for its target."""
        replacements = []
        for path, node in self._iter_nodes(self._root, ()):
            if node.key_bounds and (key := rename(path, str(node.key), True)) != node.key:
                is_quoted = self._code[node.key_bounds[0]] == '"'
                replacements.append((*node.key_bounds, format_json(key) if is_quoted else key))
            value = self._resolve_reference(node)
            old = decode_string(self._get_code(value))
            if not value.children and (new := rename(path, old, False)) != old:
                replacements.append((value.start, value.end, format_json(new)))
        self._replace_text(*replacements)

    def set_value(self, path: KeyPath, value: object) -> None:
        """Replace or add a setting. A missing parent is added as an inline object."""
        if (parent := self._find_node(path[:-1])) is None or self._get_code(parent) == "null":
            self.set_value(path[:-1], {path[-1]: value})
        elif node := next((x for x in parent.children if x.key == path[-1]), None):
            self._replace_text((node.start, node.end, format_json(value)))
        elif isinstance(parent, Section):
            self._insert_lines(parent.end, [f"{path[-1]} = {format_json(value)}"])
        else:
            self._insert_member(parent, path, f"{format_json(path[-1])}: {format_json(value)}")

    def insert_item(self, path: KeyPath, item: str, before: str | None = None) -> None:
        """Add `item` to a list: in front of the item `before`, or else at the end."""
        if (parent := self._find_node(path)) is None:
            raise self._make_layout_error(path)
        if successor := self._find_item(parent, before):
            space = self._choose_space(successor.start, item)
            self._replace_text((successor.start, successor.start, f"{format_json(item)},{space}"))
        else:
            self._insert_member(parent, path, format_json(item))

    def _find_item(self, parent: Node, item: str | None) -> Node | None:
        return next((x for x in parent.children if decode_string(self._get_code(x)) == item), None)

    def _insert_member(self, parent: Node, path: KeyPath, member: str) -> None:
        if not self._get_code(parent).startswith(("[", "{")):
            raise self._make_layout_error(path)
        if parent.children:
            offset = parent.children[-1].end
            self._replace_text((offset, offset, f",{self._choose_space(offset, member)}{member}"))
        else:
            self._replace_text((parent.start + 1, parent.start + 1, member))

    def _choose_space(self, offset: int, member: str) -> str:
        """Return a line break if the line at `offset` is too long for `member`, else a space."""
        start, end = self._get_line_bounds(offset, offset)
        return f"{self._newline}    " if end - start + len(member) > _MAX_LINE_LENGTH else " "

    def _make_layout_error(self, path: KeyPath) -> WeakError:
        name = ".".join(map(str, path))
        return WeakError(f"{self.path}: `{name}` is not a JSON literal. Change it in an editor.")

    def add_section(
        self, path: KeyPath, settings: Mapping[str, object], before: KeyPath | None = None
    ) -> None:
        """Add a section in front of the section `before` and its comment, or at the end."""
        lines = [f"[{'.'.join(map(str, path))}]"]
        lines += [f"{key} = {format_json(value)}" for key, value in settings.items()]
        if not (before and isinstance(successor := self._find_node(before), Section)):
            self._insert_lines(len(self._text), ["", *lines])
            return
        preceding = split_lines(self._text[: successor.start])
        while preceding and _blank_comment(preceding[-1]) != preceding[-1]:
            preceding.pop()
        self._insert_lines(sum(map(len, preceding)), [*lines, ""])

    def _insert_lines(self, offset: int, lines: list[str]) -> None:
        is_line_start = self._text[offset - 1 : offset] in "\r\n"
        text = self._newline * (not is_line_start) + "".join(x + self._newline for x in lines)
        self._replace_text((offset, offset, text))

    def remove_item(self, path: KeyPath, item: str) -> None:
        """Remove `item` from a list, if it is there."""
        while (parent := self._find_node(path)) and (node := self._find_item(parent, item)):
            self.remove_value((*path, node.key))

    def remove_value(self, path: KeyPath) -> None:
        """Remove a setting or a section, if it is there. Comments stay."""
        parent = self._find_node(path[:-1])
        if not (parent and (node := next((x for x in parent.children if x.key == path[-1]), None))):
            return
        if isinstance(node, Section):
            for child in node.children:
                if isinstance(child, Section):
                    self.remove_value((*path, child.key))
            node = self._find_node(path) or node
            preceding = split_lines(self._text[: node.start])[-1:]
            blank_line = re.match(r"[ \t]*(\r\n?|\n)", self._text[node.end :])
            padding = blank_line.end() if blank_line and "".join(preceding).isspace() else 0
            self._remove_code(node.start, node.end + padding)
        elif isinstance(parent, Section):
            self._remove_code(*self._get_line_bounds(node.member_start, node.end))
        else:
            index, siblings = parent.children.index(node), parent.children
            if index + 1 < len(siblings):
                self._remove_code(node.member_start, siblings[index + 1].member_start)
            else:
                self._remove_code(siblings[index - 1].end if index else node.member_start, node.end)

    def _get_line_bounds(self, start: int, end: int) -> tuple[int, int]:
        line_start = max(self._text.rfind(x, 0, start) for x in "\r\n") + 1
        return line_start, end + sum(map(len, split_lines(self._text[end:])[:1]))

    def _remove_code(self, start: int, end: int) -> None:
        """Remove a range of the text, except its comment lines."""
        lines = split_lines(self._text[start:end])
        kept = "".join(line for line in lines if _blank_comment(line) != line)
        if kept and self._text[start - 1 : start] not in "\r\n":  # inside a multiline value
            kept = f"{self._newline}{kept}    "
        self._replace_text((start, end, kept))


def _blank_comment(line: str) -> str:
    return re.sub(r"[^\r\n]", " ", line) if line.lstrip().startswith(("#", ";")) else line
