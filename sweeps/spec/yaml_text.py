"""YAML as people write it, read safely.

PyYAML's own loaders take `1e-3` for text and `010` for eight, keep the last of two equal keys, and set no bound on
nesting or on what aliases expand to. So the data is built here, from the events of its parser.
"""

import codecs
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

MOST_BYTES = 1_000_000
MOST_VALUES = 200_000
_MOST_DEPTH = 20
_WORDS = {
    **dict.fromkeys(("true", "yes", "on"), True),
    **dict.fromkeys(("false", "no", "off"), False),
    **dict.fromkeys(("", "~", "null"), None),
}
_WHOLE = re.compile(r"[-+]?[0-9]+(_[0-9]+)*")
_REAL = re.compile(r"[-+]?([0-9]+(_[0-9]+)*\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
_TYPE_TAGS = {f"tag:yaml.org,2002:{kind.__name__}": kind for kind in (float, int, str)}
_MISTYPED = {"\u00a0": " ", "\u2212": "-"}


def read_yaml(path: Path) -> Any:
    with path.open("rb") as file:
        content = file.read(MOST_BYTES + 1)
    if len(content) > MOST_BYTES:
        raise ValueError("the file is over 1 MB")
    try:
        text = content.decode("utf-16" if content.startswith((codecs.BOM_LE, codecs.BOM_BE)) else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise ValueError(f"line {line} is not UTF-8 text. Save the file as UTF-8") from None
    return parse_yaml(text)


def parse_yaml(text: str) -> Any:
    for mistyped, meant in _MISTYPED.items():
        text = text.replace(mistyped, meant)
    try:
        return _Builder(yaml.parse(text, Loader=yaml.CSafeLoader)).document()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line if error.problem_mark else 0
        tabs = ". Indent with spaces, not tabs" if re.search(r"^ *\t", text, re.MULTILINE) else ""
        raise ValueError(f"line {line + 1} is not valid YAML: {error.problem}{tabs}") from None
    except yaml.YAMLError as error:
        raise ValueError(f"not valid YAML: {str(error).splitlines()[0]}") from None


def _scalar(text: str) -> Any:
    if _WHOLE.fullmatch(text):
        if re.match(r"[-+]?0\d", text):
            raise ValueError(f"{text[:20]} starts with a zero. A comma parts values: write 1000 or 1_000, and 0.001")
        return int(text) if len(text) < 100 else text
    return float(text) if _REAL.fullmatch(text) else _WORDS.get(text.lower(), text)


def _tagged(event: yaml.ScalarEvent) -> Any:
    """As in `!!float 5e4`, which files written for PyYAML need."""
    if (kind := _TYPE_TAGS[str(event.tag)]) is str:
        return event.value
    if not (_REAL if kind is float else _WHOLE).fullmatch(event.value):
        raise ValueError(f"{event.value[:20]!r} is no {kind.__name__}")
    return kind(event.value if kind is float else _scalar(event.value))


class _Builder:
    def __init__(self, events: Iterator[Any]) -> None:
        self._events = events
        self._anchors: dict[str, tuple[Any, int, int]] = {}  # the value, the values in it, and their characters
        self._values = self._characters = self._line = 0

    def document(self) -> Any:
        documents = []
        try:
            for event in self._events:
                if isinstance(event, yaml.DocumentStartEvent):
                    if (document := self._value(next(self._events), 0)) is not None:
                        documents.append(document)
                    if len(documents) > 1:
                        raise ValueError("a second document ends here, and a spec is one")
        except ValueError as error:
            raise ValueError(f"line {self._line + 1}: {error}") from None
        return documents[0] if documents else None

    def _value(self, event: Any, depth: int) -> Any:
        self._line = event.start_mark.line
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise ValueError(f"the alias *{event.anchor} has no complete anchor before it")
            value, *size = self._anchors[event.anchor]
            self._count(*size)
            return value
        if event.tag and not (event.tag in _TYPE_TAGS and isinstance(event, yaml.ScalarEvent)):
            raise ValueError(f"a spec takes no tags but !!float, !!int and !!str on a value, not {event.tag[:60]!r}")
        if depth > _MOST_DEPTH:
            raise ValueError(f"nested more than {_MOST_DEPTH} deep")
        values, characters = self._values, self._characters
        if isinstance(event, yaml.ScalarEvent):
            self._count(1, len(event.value))
            value = _tagged(event) if event.tag else event.value if event.style else _scalar(event.value)
        else:
            self._count(1, 0)
            items = self._items(depth + 1)
            value = list(items) if isinstance(event, yaml.SequenceStartEvent) else self._mapping(items)
        if event.anchor:
            self._anchors[event.anchor] = (value, self._values - values, self._characters - characters)
        return value

    def _count(self, values: int, characters: int) -> None:
        self._values += values
        self._characters += characters
        if self._values > MOST_VALUES or self._characters > MOST_BYTES:
            raise ValueError(f"over {MOST_VALUES:,} values or 1 MB, with aliases written out")

    def _items(self, depth: int) -> Iterator[Any]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield self._value(event, depth)

    @staticmethod
    def _mapping(items: Iterator[Any]) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        for key in items:
            if not isinstance(key, str):
                raise ValueError("a key must be a name. Put it in quotes if it is one")
            if key in mapping:
                raise ValueError(f"the key {key[:60]!r} is given twice")
            mapping[key] = next(items)
        merged = mapping.pop("<<", [])
        for other in merged if isinstance(merged, list) else [merged]:
            if not isinstance(other, dict):
                raise ValueError("<< merges mappings only")
            mapping = other | mapping
        return mapping
