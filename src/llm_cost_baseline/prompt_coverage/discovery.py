"""The search for prompts in the application's files, and the test of whether each was sent."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from llm_cost_baseline.prompt_coverage.prefilter import may_define_reference, may_have_evidence
from llm_cost_baseline.prompt_coverage.python_texts import CandidateText, ModuleTexts
from llm_cost_baseline.prompt_coverage.wording import (
    Evidence,
    has_prompt_length,
    is_prompt_name,
    is_prompt_text,
    split_name,
)
from llm_cost_baseline.sources.files import decode_source, read_source_file
from llm_cost_baseline.sources.literals import (
    PLACEHOLDER,
    SourceLiteral,
    extract_literals,
    parse_python,
    split_fragments,
)
from llm_cost_baseline.sources.words import blank_punctuation, iter_phrases

# A test may take one branch of a template, or send part of a file.
_MIN_SENT_SHARE = 0.5

# Instructions for the agents and services that work on the repository, not for its application.
_REPOSITORY_TOOLING_PATH = re.compile(r"(^|/)((AGENTS|CLAUDE|GEMINI)\.md$|\.[^/]+/)")
_PROMPT_FILE = re.compile(r"\.prompty?$|(^|/)SKILL\.md$")
_AGENT_DEFINITION_KEY = re.compile(r"\b(goal|role|content|template|user|description)$")
_AGENT_DEFINITION_PATH = re.compile(r"\b(agents?|tasks|tools?|messages)\b")
_JINJA_BLOCK_TAG = re.compile(r"\{%[-+]?\s*(end)?(?:if|for)\b[^%]*%\}")


class Prompt(NamedTuple):
    """A prompt in a source file."""

    file: str
    line: int
    text: str
    is_covered: bool

    @property
    def source(self) -> str:
        return f"{self.file}:{self.line}"


class _Candidate(NamedTuple):
    file: str
    located_text: CandidateText


def hash_text_phrases(texts: Iterable[str]) -> set[int]:
    """Return the hashes of all phrases in `texts`, which take less memory than the phrases."""
    return {
        hash(phrase)
        for text in texts
        for phrase in _iter_raw_phrases(text.encode(errors="replace"))
    }


def find_prompts(root: Path, names: Collection[str], sent_phrases: set[int]) -> list[Prompt]:
    """Return the prompts in the files `names`, and whether each is among `sent_phrases`.

    A text that was sent is a prompt, whatever it looks like.
    """
    scanner = _Scanner(root, sent_phrases)
    candidates = scanner.scan_files(
        [name for name in names if not _REPOSITORY_TOOLING_PATH.search(name)]
    )
    measured = []
    for file, located_text in candidates:
        if phrases := _hash_unconditional_phrases(located_text.text):
            sent = phrases & sent_phrases
            measured.append((len(sent) / len(phrases), sent, file, located_text))
    prompts, claimed_phrases = [], set[int]()
    for share, sent, file, located_text in sorted(measured, key=lambda row: -row[0]):
        # A variant of a sent prompt shares most of its phrases, but has none of its own sent.
        is_covered = share == 1 or (share >= _MIN_SENT_SHARE and not sent <= claimed_phrases)
        if is_covered:
            claimed_phrases |= hash_text_phrases([PLACEHOLDER.sub(" ", located_text.text)])
        evidence = scanner.get_evidence(file, located_text)
        if is_covered or is_prompt_text(located_text.text, evidence):
            prompts.append(Prompt(file, located_text.line, located_text.text, is_covered))
    return prompts


def select_related_files(
    root: Path,
    names: Collection[str],
    texts_by_file: Mapping[str, Sequence[CandidateText]],
    sent_phrases: set[int],
) -> list[str]:
    """Return the files among `names` on which `find_prompts` depends for `texts_by_file`.

    They hold one of the texts, may refer to one, or may hold a variant of one that was sent.
    """
    references, has_partly_sent_text = set[tuple[bytes, bool]](), False
    for file, texts in texts_by_file.items():
        for text in texts:
            phrases = _hash_unconditional_phrases(text.text)
            sent_count = len(phrases & sent_phrases)
            has_partly_sent_text |= _MIN_SENT_SHARE * len(phrases) <= sent_count < len(phrases)
            if text.is_docstring and text.name:
                references.add((text.name.encode(), True))
            elif text.evidence == Evidence.NONE:
                references.add((file.rpartition("/")[2].encode(), False))
                references |= {(text.name.encode(), False)} if text.name.isupper() else set()

    def is_related(name: str) -> bool:
        content = read_source_file(root, name)
        return any(
            reference in content and (not is_function or _may_import_tool(content, reference))
            for reference, is_function in references
        ) or (has_partly_sent_text and _has_any_phrase(content, sent_phrases))

    needs_search = references or has_partly_sent_text
    return [name for name in names if name in texts_by_file or (needs_search and is_related(name))]


def extract_texts(name: str, content: str) -> list[CandidateText]:
    """Return the texts in `content` of file `name` that are long enough to be prompts."""
    return _Scanner(Path(), set()).extract_texts(name, content)


class _Scanner:
    """The collector of candidate texts, and of the names that prompts refer to across files."""

    def __init__(self, root: Path, sent_phrases: set[int]) -> None:
        self._root = root
        self._sent_phrases = sent_phrases
        # A constant or a file name counts in every file, and any other variable in its own.
        self._global_references: set[str] = set()
        self._references_by_file: dict[str, set[str]] = {}
        self._tool_modules_by_function: defaultdict[str, set[str]] = defaultdict(set)

    def scan_files(self, names: list[str]) -> list[_Candidate]:
        """Return the texts of the files that may have a prompt, or define a name used in one."""
        candidates, skipped_names = [], []
        for name in names:
            content = read_source_file(self._root, name)
            if self._may_have_prompt(name, content):
                candidates += self._list_candidates(name, content)
            else:
                skipped_names.append(name)
        references = {
            name.encode() for name in (*self._global_references, *self._tool_modules_by_function)
        }
        for name in skipped_names if references else ():
            content = read_source_file(self._root, name)
            if may_define_reference(name, content, references):
                candidates += self._list_candidates(name, content)
        return candidates

    def extract_texts(self, name: str, content: str) -> list[CandidateText]:
        if not name.endswith(".py"):
            return [
                CandidateText(literal.text, literal.line, _get_literal_evidence(name, literal))
                for literal in extract_literals(name, content)
                if has_prompt_length(literal.text)
            ]
        with suppress(SyntaxError, ValueError, RecursionError, MemoryError):
            module = ModuleTexts(name, parse_python(content))
            references = self._references_by_file[name] = module.prompt_references
            self._global_references |= {
                each for each in references if each.isupper() or "." in each
            }
            for path, function in module.tool_references:
                self._tool_modules_by_function[function].add(path)
            return module.texts
        return []

    def get_evidence(self, file: str, text: CandidateText) -> Evidence:
        """Return the evidence for `text`, including the uses of its name in all scanned files."""
        if text.is_docstring:
            # The imported path may be a package that re-exports the function.
            paths = self._tool_modules_by_function.get(text.name, ())
            is_tool = any(f"/{path}/" in f"/{file.removesuffix('.py')}/" for path in paths)
            return Evidence.STRONG if is_tool else text.evidence
        if text.evidence != Evidence.NONE:
            return text.evidence
        is_referenced = (
            text.name in self._references_by_file.get(file, ())
            or text.name in self._global_references
            or file.rpartition("/")[2] in self._global_references
        )
        return Evidence.WEAK if is_referenced or is_prompt_name(file) else Evidence.NONE

    def _may_have_prompt(self, name: str, content: bytes) -> bool:
        return (
            not name.endswith(".py")
            or may_have_evidence(name, content)
            or _has_any_phrase(content, self._sent_phrases)
        )

    def _list_candidates(self, name: str, content: bytes) -> list[_Candidate]:
        return [
            _Candidate(name, located_text)
            for located_text in self.extract_texts(name, decode_source(content))
        ]


def _get_literal_evidence(name: str, literal: SourceLiteral) -> Evidence:
    """Return the evidence in the file's path and the keys of a literal outside Python."""
    if literal.kind == "file":
        return (
            Evidence.STRONG if _PROMPT_FILE.search(name) or is_prompt_name(name) else Evidence.NONE
        )
    if any(map(is_prompt_name, literal.key_path.split(".")[-2:])):
        return Evidence.STRONG
    is_agent_definition = _AGENT_DEFINITION_KEY.search(
        split_name(literal.key_path)
    ) and _AGENT_DEFINITION_PATH.search(split_name(f"{name} {literal.key_path}"))
    return Evidence.WEAK if is_agent_definition else Evidence.NONE


def _may_import_tool(content: bytes, function: bytes) -> bool:
    pattern = rb"import\b(?:\s*\([^)]*|(?:.*\\\r?\n)*.*)\b%b\b" % re.escape(function)
    return bool(re.search(pattern, content) and re.search(rb"(?i)tool|functions", content))


def _has_any_phrase(content: bytes, phrases: set[int]) -> bool:
    return bool(phrases) and not phrases.isdisjoint(map(hash, _iter_raw_phrases(content)))


def _iter_raw_phrases(content: bytes) -> Iterator[tuple[str, ...]]:
    return iter_phrases(blank_punctuation(content, b"\n").decode().split())


def _hash_unconditional_phrases(text: str) -> set[int]:
    """Return the hashes of the phrases outside Jinja's blocks, or of all if there are none."""
    pieces, depth, position = [], 0, 0
    for tag in _JINJA_BLOCK_TAG.finditer(text):
        if depth == 0:
            pieces.append(text[position : tag.start()])
        depth, position = max(depth + (-1 if tag[1] else 1), 0), tag.end()
    return _hash_fragment_phrases("{}".join([*pieces, text[position:]])) or _hash_fragment_phrases(
        text
    )


def _hash_fragment_phrases(text: str) -> set[int]:
    return {hash(phrase) for words in split_fragments(text) for phrase in iter_phrases(words)}
