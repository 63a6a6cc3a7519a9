"""The search for the source line of each system prompt in a baseline.

A baseline has no text, but it has digests of a prompt's words. A location is reported only if the
text that the source builds there has those digests.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cache
from itertools import islice, product
from pathlib import Path
from typing import NamedTuple, TypeAlias

from llm_cost_baseline.explain.text_templates import Alternatives, Template, TemplateIndex
from llm_cost_baseline.records.parsed_request import Block, ParsedRequest
from llm_cost_baseline.records.request import Part
from llm_cost_baseline.records.usage import PricingKey
from llm_cost_baseline.requests.fingerprint import RequestFingerprinter
from llm_cost_baseline.sources.files import (
    decode_source,
    get_file_role,
    list_source_files,
    read_source_file,
)
from llm_cost_baseline.util.file_io import MEGABYTE

# A Python file without any of these is not parsed, unless it defines a name that a prompt uses.
_PROMPT_HINTS = (b"prompt", b"instruction", b"system", b"persona", b"backstory", b"you are")
# Parsing takes about a second per megabyte. The files with the most hints per byte come first.
MAX_PARSED_BYTES = 2 * MEGABYTE
_CONSTANT = re.compile(rb"\b[A-Z][A-Z\d_]*\b")
_CONSTANT_DEFINITION = re.compile(rb"^([A-Z][A-Z\d_]*) *[:=]", re.MULTILINE)
# Limits that keep the search linear: values of a name, combinations of a template's values, and
# nested names and templates, which may be cyclic.
_MAX_VALUE_COUNT, _MAX_COMBINATION_COUNT, _MAX_DEPTH = 32, 256, 8
# For an interpolation with no value in the source. A fingerprint masks a date, a time and an id.
_RUNTIME_VALUES = ("", "2025-01-15", "2025-01-15T10:30:45.123456", "2025-01-15 10:30:45.123456")

_Signature: TypeAlias = tuple[str, str, int]


class _Text(NamedTuple):
    pieces: tuple[str, ...]
    # `Part.word_set_digest` is a sum over words, so that of a text is the sum over its pieces.
    word_checksum: int


def find_prompt_sources(
    root: Path, parts: Iterable[Part], test_files: Collection[str]
) -> dict[str, str]:
    """Return, by digest, the "file:line" of each system part that exactly one file builds.

    A text that one file builds in several lines has no line number.
    `test_files` supply the values that tests pass to the application's templates.
    """
    prompts = {part.digest: part for part in parts if part.kind == "system" and part.word_count}
    if not prompts:
        return {}
    index, application_files = _index_project(root, test_files)
    search = _PromptSearch(index, prompts.values())
    matches: defaultdict[_Signature, set[str]] = defaultdict(set)
    for name in application_files:
        for template in index.templates_by_file[name]:
            for signature in search.iter_matching_signatures(template):
                matches[signature].add(template.source)
    sources = {}
    for digest, part in prompts.items():
        locations = matches[_get_signature(part)]
        if len(locations) > 1:
            locations = {location.rpartition(":")[0] for location in locations}
        if len(locations) == 1:
            sources[digest] = min(locations)
    return sources


def _index_project(root: Path, test_files: Collection[str]) -> tuple[TemplateIndex, list[str]]:
    """Return the index of the files that may define a prompt, and the application's among them."""
    hint_densities: dict[str, float] = {}
    constants_by_file: dict[str, list[bytes]] = {}
    names = list_source_files(root)
    for name in names:
        if name not in test_files and get_file_role(name) == "application":
            content = read_source_file(root, name)
            hint_count = sum(map((name.encode() + content).lower().count, _PROMPT_HINTS))
            if hint_count or not name.endswith(".py"):
                hint_densities[name] = (hint_count + 1) / (len(content) + 1)
            else:
                constants_by_file[name] = _CONSTANT_DEFINITION.findall(content)
    index = TemplateIndex()
    likely_files = sorted(hint_densities, key=hint_densities.__getitem__, reverse=True)
    contents = _add_files(index, root, likely_files, MAX_PARSED_BYTES)
    used_constants = {name for content in contents for name in _CONSTANT.findall(content)}
    constant_files = [
        name
        for name, defined in constants_by_file.items()
        if not used_constants.isdisjoint(defined)
    ]
    _add_files(index, root, constant_files, MAX_PARSED_BYTES // 4)
    application_files = list(index.templates_by_file)
    _add_files(index, root, [name for name in names if name in test_files], MAX_PARSED_BYTES // 4)
    return index, application_files


def _add_files(
    index: TemplateIndex, root: Path, names: Iterable[str], max_bytes: int
) -> list[bytes]:
    """Add the files `names` to `index` until `max_bytes` are read, and return their contents."""
    contents = []
    for name in names:
        if max_bytes <= 0:
            break
        contents.append(content := read_source_file(root, name))
        index.add_file(name, decode_source(content))
        max_bytes -= len(content)
    return contents


def _get_signature(part: Part) -> _Signature:
    """Return what identifies the words of `part` in order, regardless of whitespace."""
    return part.word_set_digest, part.word_order_digest, part.word_count


def _join_texts(texts: Sequence[_Text]) -> _Text:
    pieces = tuple([piece for text in texts for piece in text.pieces])
    return _Text(pieces, sum([text.word_checksum for text in texts]) & 0xFFFF)


class _PromptSearch:
    """Expands the templates of `index`, and compares their texts with `prompts`."""

    def __init__(self, index: TemplateIndex, prompts: Collection[Part]) -> None:
        self._definitions = index.definitions
        self._signatures = set(map(_get_signature, prompts))
        self._word_checksums = {int(part.word_set_digest, 16) for part in prompts}
        # Punctuation between spaces is no word, so a longer text cannot be one of the prompts.
        self._max_word_count = 2 * max(part.word_count for part in prompts) + 10
        self._fingerprinter = RequestFingerprinter()
        self._list_named_texts = cache(self._list_named_texts_uncached)
        self._measure_piece = cache(self._measure_piece_uncached)

    def iter_matching_signatures(self, template: Template) -> Iterator[_Signature]:
        """Yield the signature of each prompt that `template` builds, and does not just pass on."""
        for texts in self._iter_combinations(template, depth=0):
            checksums = [text.word_checksum for text in texts]
            if (checksum := sum(checksums) & 0xFFFF) in self._word_checksums and not any(
                each == checksum and not isinstance(segment, str)
                for each, segment in zip(checksums, template.segments, strict=True)
            ):
                signature = _get_signature(
                    self._fingerprint_text("".join(_join_texts(texts).pieces))
                )
                if signature in self._signatures:
                    yield signature

    def _iter_combinations(self, template: Template, depth: int) -> Iterator[tuple[_Text, ...]]:
        choices = [
            self._measure_piece(segment)
            if isinstance(segment, str)
            else self._list_interpolated_texts(segment, depth)
            for segment in template.segments
        ]
        return islice(product(*choices), _MAX_COMBINATION_COUNT)

    def _list_interpolated_texts(self, alternatives: Alternatives, depth: int) -> list[_Text]:
        return self._list_texts(alternatives, depth + 1) or [
            text for value in _RUNTIME_VALUES for text in self._measure_piece(value)
        ]

    def _list_texts(self, alternatives: Iterable[Template | str], depth: int) -> list[_Text]:
        """Return up to `_MAX_VALUE_COUNT` distinct values of `alternatives`."""
        texts: dict[int, _Text] = {}
        for alternative in alternatives if depth <= _MAX_DEPTH else ():
            if isinstance(alternative, Template):
                values: Iterable[_Text] = map(
                    _join_texts, self._iter_combinations(alternative, depth)
                )
            else:
                values = self._list_named_texts(alternative, depth)
            for text in values:
                texts.setdefault(text.word_checksum, text)
                if len(texts) == _MAX_VALUE_COUNT:
                    return list(texts.values())
        return list(texts.values())

    def _list_named_texts_uncached(self, name: str, depth: int) -> list[_Text]:
        return self._list_texts(self._definitions.get(name, ()), depth + 1)

    def _measure_piece_uncached(self, piece: str) -> list[_Text]:
        """Return `piece` as the only value of a segment, or no value if it is too long."""
        if len(piece.split()) > self._max_word_count:
            return []
        return [_Text((piece,), int(self._fingerprint_text(piece).word_set_digest, 16))]

    def _fingerprint_text(self, text: str) -> Part:
        block = Block("system", "", -1, "system", "text", text)
        request = ParsedRequest(PricingKey(""), "none", (block,), {})
        return self._fingerprinter.fingerprint_request(request).request.instructions[0]
