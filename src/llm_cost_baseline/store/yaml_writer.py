"""Formatting of plain data as YAML.

The events go straight to libyaml's emitter. `yaml.dump` gives the same text, but it builds a node
for each value and resolves each scalar's type twice, which is several times slower.
"""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from llm_cost_baseline.store.safe_yaml import yaml

_UNLIMITED_LINE_WIDTH = 2**30
_RESOLVER = yaml.resolver.Resolver()
_REPRESENTER = yaml.representer.SafeRepresenter()
_BLOCK_MAPPING_START = yaml.MappingStartEvent(None, None, True, flow_style=False)
_INLINE_MAPPING_START = yaml.MappingStartEvent(None, None, True, flow_style=True)
_SEQUENCE_START = yaml.SequenceStartEvent(None, None, True, flow_style=False)
_MAPPING_END, _SEQUENCE_END = yaml.MappingEndEvent(), yaml.SequenceEndEvent()


class InlineMapping(dict[object, object]):
    """A mapping that is written on one line."""


def format_yaml(document: Mapping[str, object]) -> str:
    """Return `document`, of dicts, lists and scalars, in its own key order and with no wrapping."""
    events = [yaml.StreamStartEvent(), yaml.DocumentStartEvent(explicit=False)]
    _append_events(document, events)
    events += yaml.DocumentEndEvent(explicit=False), yaml.StreamEndEvent()
    text: str = yaml.emit(
        events, Dumper=yaml.CSafeDumper, allow_unicode=True, width=_UNLIMITED_LINE_WIDTH
    )
    return text


def _append_events(value: Any, events: list[Any]) -> None:
    if isinstance(value, dict):
        is_inline = isinstance(value, InlineMapping)
        events.append(_INLINE_MAPPING_START if is_inline else _BLOCK_MAPPING_START)
        for key, item in value.items():
            events.append(_create_scalar_event(key))
            _append_events(item, events)
        events.append(_MAPPING_END)
    elif isinstance(value, list):
        events.append(_SEQUENCE_START)
        for item in value:
            _append_events(item, events)
        events.append(_SEQUENCE_END)
    else:
        events.append(_create_scalar_event(value))


@lru_cache(maxsize=4096, typed=True)
def _create_scalar_event(value: object) -> Any:
    node: Any = _REPRESENTER.represent_data(value)
    # A string that would be read as another type needs quotes.
    is_plain = node.tag == _RESOLVER.resolve(yaml.ScalarNode, node.value, (True, False))
    return yaml.ScalarEvent(None, node.tag, (is_plain, isinstance(value, str)), node.value)
