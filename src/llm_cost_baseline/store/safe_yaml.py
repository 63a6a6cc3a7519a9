"""YAML as plain data, with limits.

Values are built straight from libyaml's events. PyYAML's own composer recurses in C, so deep
nesting crashes the interpreter, and its constructor is several times slower.
"""

import binascii
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import yaml as yaml
else:
    # pytester unloads PyYAML between runs, and its C code keeps the classes of the first import.
    from yaml._yaml import yaml

MAX_DEPTH = 200
# The limit on the total text that a document's aliases expand to.
MAX_ALIASED_CHARACTERS = 32 * 2**20

_STANDARD_TAG_PREFIX = "tag:yaml.org,2002:"
_BINARY_TAGS = {f"{_STANDARD_TAG_PREFIX}binary", f"{_STANDARD_TAG_PREFIX}python/bytes", "!binary"}
# Timestamps are left out, so they stay strings.
_TYPED_TAGS = {f"{_STANDARD_TAG_PREFIX}{name}" for name in ("null", "bool", "int", "float")}
# Longer scalars are text; converting a very long number takes quadratic time.
_MAX_NUMBER_LENGTH = 100

_RESOLVER = yaml.resolver.Resolver()
_CONSTRUCTOR = yaml.constructor.SafeConstructor()
_MERGE_KEY = "<<"


def load_yaml(data: bytes | str, *, unique_keys: bool = False) -> object:
    """Return the single document in `data`, or None if `data` is empty.

    Tags never construct objects: a tagged node is read as its plain text, list or mapping, and
    `!!binary` as bytes. Errors are ValueErrors that give the line, and never the file's content.
    """
    content = data.encode(errors="surrogatepass") if isinstance(data, str) else data
    parser = yaml.CSafeLoader(content)
    try:
        return _DocumentBuilder(parser.get_event, unique_keys).build_document()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise ValueError(f"line {line}: not valid YAML: {error.problem}") from None
    except yaml.reader.ReaderError as error:
        line = content.count(b"\n", 0, error.position) + 1
        raise ValueError(f"line {line}: not valid YAML: {error.reason}") from None
    except RecursionError:
        raise ValueError("nested too deeply") from None


def _create_line_error(event: Any, problem: str) -> ValueError:
    """Return a ValueError for `problem` that gives the line of `event`."""
    return ValueError(f"line {event.start_mark.line + 1}: {problem}")


class _PlainScalarCache(dict[str, object]):
    """The value of each unquoted scalar. Keys and counts repeat, so each is resolved once."""

    def __missing__(self, text: str) -> object:
        value: object = text
        if len(text) <= _MAX_NUMBER_LENGTH and " " not in text:
            tag = _RESOLVER.resolve(yaml.ScalarNode, text, (True, False))
            if tag in _TYPED_TAGS:
                try:
                    construct = _CONSTRUCTOR.yaml_constructors[tag]
                    value = construct(_CONSTRUCTOR, yaml.ScalarNode(tag, text))
                except ValueError:  # "0x_" has the form of a number and no digits.
                    value = text
        self[text] = value
        return value


class _DocumentBuilder:
    """Builds one document's values from the parser's events."""

    def __init__(self, next_event: Callable[[], Any], unique_keys: bool) -> None:
        self._next_event = next_event
        self._unique_keys = unique_keys
        self._plain_scalars = _PlainScalarCache()
        # Each anchor's value, and its length with its own aliases expanded.
        self._anchors: dict[str, tuple[object, int]] = {}
        self._aliased_character_count = 0

    def build_document(self) -> object:
        self._next_event()  # The start of the stream.
        if isinstance(self._next_event(), yaml.StreamEndEvent):
            return None
        (value,), _ = self._read_collection_items(0)
        while isinstance(event := self._next_event(), yaml.DocumentStartEvent):
            # A closing "---" is common, and starts an empty document.
            if self._read_collection_items(0)[0] != [None]:
                raise _create_line_error(event, "a second YAML document, where one was expected")
        return value

    def _read_collection_items(self, depth: int) -> tuple[list[Any], Any]:
        """Return the values up to the end of the open collection, and the event that ends it."""
        next_event, plain, scalar = self._next_event, self._plain_scalars, yaml.ScalarEvent
        items: list[Any] = []
        while True:
            event = next_event()
            kind = type(event)
            if kind is scalar:
                if event.tag is None:
                    items.append(event.value if event.style else plain[event.value])
                else:
                    items.append(self._read_tagged_scalar(event))
                if event.anchor is not None:
                    self._register_anchor(items[-1], event, event, self._aliased_character_count)
            elif kind is yaml.MappingStartEvent or kind is yaml.SequenceStartEvent:
                if depth >= MAX_DEPTH:
                    raise _create_line_error(
                        event, f"nested deeper than the limit of {MAX_DEPTH} levels"
                    )
                aliased_before = self._aliased_character_count
                children, end = self._read_collection_items(depth + 1)
                is_list = kind is yaml.SequenceStartEvent
                items.append(children if is_list else self._build_mapping(children, event))
                if event.anchor is not None:
                    self._register_anchor(items[-1], event, end, aliased_before)
            elif kind is yaml.AliasEvent:
                items.append(self._resolve_alias(event))
            else:
                return items, event

    def _build_mapping(self, items: list[Any], start: Any) -> dict[Any, Any]:
        pairs = iter(items)
        try:
            mapping = dict(zip(pairs, pairs))  # noqa: B905 - keys and values always pair up
        except TypeError:
            mapping = dict(zip(map(_to_hashable_key, items[::2]), items[1::2], strict=True))
        if self._unique_keys and 2 * len(mapping) != len(items):
            raise _create_line_error(start, "the mapping that starts here has the same key twice")
        # A merge key silently overrides other keys, so it is not applied with `unique_keys`.
        return (
            _apply_merge_key(mapping)
            if _MERGE_KEY in mapping and not self._unique_keys
            else mapping
        )

    def _read_tagged_scalar(self, event: Any) -> object:
        if event.tag in _BINARY_TAGS:
            try:
                return binascii.a2b_base64(event.value)
            except ValueError:
                raise _create_line_error(event, "binary data that is not valid base64") from None
        return self._plain_scalars[event.value] if event.tag in _TYPED_TAGS else event.value

    def _register_anchor(self, value: object, start: Any, end: Any, aliased_before: int) -> None:
        source_length = end.end_mark.index - start.start_mark.index
        self._anchors[start.anchor] = (
            value,
            source_length + self._aliased_character_count - aliased_before,
        )

    def _resolve_alias(self, event: Any) -> object:
        if event.anchor not in self._anchors:
            raise _create_line_error(event, "an alias to an anchor that is missing or contains it")
        value, length = self._anchors[event.anchor]
        self._aliased_character_count += length
        if self._aliased_character_count > MAX_ALIASED_CHARACTERS:
            limit = MAX_ALIASED_CHARACTERS // 2**20
            raise _create_line_error(event, f"aliases expand past the limit of {limit} MB")
        return value


def _to_hashable_key(key: object) -> object:
    """Return a hashable form of the mapping key `key`.

    A string subclass that is used as a key, such as aiohttp's `istr`, is dumped as its arguments.
    """
    if isinstance(key, dict):
        key = key.get("args", key)
    if isinstance(key, list) and len(key) == 1:
        key = key[0]
    return repr(key) if isinstance(key, dict | list) else key


def _apply_merge_key(mapping: dict[Any, Any]) -> dict[Any, Any]:
    sources = (
        mapping[_MERGE_KEY] if isinstance(mapping[_MERGE_KEY], list) else [mapping[_MERGE_KEY]]
    )
    if not all(isinstance(source, dict) for source in sources):
        return mapping
    del mapping[_MERGE_KEY]
    return {key: value for source in (*sources[::-1], mapping) for key, value in source.items()}
