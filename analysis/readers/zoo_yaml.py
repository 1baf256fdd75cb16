"""RL Zoo's settings files. They carry Python's tags, which a YAML loader would either refuse or run."""

from collections.abc import Iterator
from typing import Any

import yaml

from qsweep.analysis.readers.libraries import typed

_MOST_DEPTH = 20
_MOST_VALUES = 10_000
_NAME_TAG = "tag:yaml.org,2002:python/name:"


def read_settings(content: bytes) -> dict[str, Any]:
    """Built from the parser's events, so that no tag constructs anything."""
    try:
        events = yaml.parse(content, yaml.CSafeLoader)
        first = next((event for event in events if isinstance(event, yaml.NodeEvent)), None)
        settings = _Builder(events).value(first, 0) if first else {}
        pairs = dict(settings[0] if isinstance(settings, list) else settings)  # an OrderedDict is a list of pairs
        return {str(name): value for name, value in pairs.items()}
    except (yaml.YAMLError, LookupError, TypeError, ValueError) as error:
        raise ValueError(" ".join(str(error).split())[:120]) from None


class _Builder:
    def __init__(self, events: Iterator[yaml.Event]) -> None:
        self._events = events
        self._anchors: dict[str | None, tuple[Any, int]] = {}
        self._count = 0

    def value(self, event: Any, depth: int) -> Any:
        before = self._count
        if isinstance(event, yaml.AliasEvent):
            value, size = self._anchors[event.anchor]
        else:
            value, size = self._scalar(event) if isinstance(event, yaml.ScalarEvent) else self._items(event, depth), 1
        self._count += size
        if self._count > _MOST_VALUES:
            raise ValueError(f"it has over {_MOST_VALUES:,} values")
        self._anchors[event.anchor] = value, self._count - before
        return value

    def _scalar(self, event: yaml.ScalarEvent) -> Any:
        if event.tag and event.tag.startswith(_NAME_TAG):
            return event.tag.removeprefix(_NAME_TAG)
        return event.value if event.style else typed(event.value)

    def _items(self, start: yaml.Event, depth: int) -> Any:
        if depth > _MOST_DEPTH:
            raise ValueError(f"it is nested over {_MOST_DEPTH} deep")
        items = []
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            items.append(self.value(event, depth + 1))
        if isinstance(start, yaml.MappingStartEvent):
            return dict(zip(map(str, items[::2]), items[1::2], strict=True))
        return items
