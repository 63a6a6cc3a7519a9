"""The prompt coverage of a session: of all prompts, and of those that a branch edits."""

from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from llm_cost_baseline.prompt_coverage.discovery import (
    Prompt,
    extract_texts,
    find_prompts,
    hash_text_phrases,
    select_related_files,
)
from llm_cost_baseline.prompt_coverage.python_texts import CandidateText
from llm_cost_baseline.records.coverage import PromptCoverage, merge_prompt_coverage
from llm_cost_baseline.records.session import SessionResult, get_node_file
from llm_cost_baseline.requests.sizes import estimate_text_tokens
from llm_cost_baseline.sources.files import (
    decode_source,
    get_file_role,
    is_source_file,
    list_source_files,
    read_source_file,
)
from llm_cost_baseline.sources.literals import PLACEHOLDER
from llm_cost_baseline.sources.words import Words, split_words
from llm_cost_baseline.util import git


class CoverageMeasurement:
    """The prompts under `root`, compared with the requests of `session` in this process."""

    def __init__(self, root: Path, session: SessionResult) -> None:
        self._root = root
        self._session = session
        # A module with tests is no application file, whatever its name.
        self._test_files = {
            get_node_file(node_id)
            for node_id in (
                *(result.node_id for result in session.results if not result.is_fixture_scoped),
                *session.not_run,
            )
            # A doctest's id has the dotted name of an object in an application module.
            if "." not in node_id.partition("::")[2].partition("[")[0]
            and not node_id.endswith(f"::{Path(get_node_file(node_id)).stem}")
        }

    @cached_property
    def application_files(self) -> list[str]:
        return [
            name
            for name in list_source_files(self._root)
            if _is_application_file(name) and name not in self._test_files
        ]

    @cached_property
    def _sent_phrases(self) -> set[int]:
        texts = {
            metadata.text
            for result in self._session.results
            for call in result.calls
            for metadata in call.metadata.part_metadata
        }
        return hash_text_phrases(texts)

    def list_all_prompts(self) -> tuple[PromptCoverage, ...]:
        return _build_records(find_prompts(self._root, self.application_files, self._sent_phrases))

    def list_edited_prompts(self, base_commit: str) -> tuple[PromptCoverage, ...]:
        """Return the prompts whose words no changed file had at `base_commit`."""
        if not (edited := find_edited_texts(self._root, base_commit)):
            return ()
        names = select_related_files(self._root, self.application_files, edited, self._sent_phrases)
        lines = {(name, text.line) for name, texts in edited.items() for text in texts}
        prompts = find_prompts(self._root, names, self._sent_phrases)
        return _build_records(prompt for prompt in prompts if (prompt.file, prompt.line) in lines)


def find_edited_texts(root: Path, base_commit: str) -> dict[str, list[CandidateText]]:
    """Return the long texts that are new since `base_commit`, by file.

    A text that was only moved, wrapped or quoted differently is not new.
    """
    changed_names = git.list_changed_files(root, base_commit)
    names = [name for name in changed_names if _is_application_file(name)]
    base_contents = git.read_objects(root, [f"{base_commit}:./{name}" for name in names])
    base_texts: set[Words] = {
        split_words(located.text)
        for name, content in zip(names, base_contents, strict=True)
        for located in extract_texts(name, decode_source(content or b""))
    }
    edited: dict[str, list[CandidateText]] = {}
    for name in names:
        for located in extract_texts(name, decode_source(read_source_file(root, name))):
            if split_words(located.text) not in base_texts:
                edited.setdefault(name, []).append(located)
    return edited


def _is_application_file(name: str) -> bool:
    return is_source_file(name) and get_file_role(name) == "application"


def _build_records(prompts: Iterable[Prompt]) -> tuple[PromptCoverage, ...]:
    records = (
        PromptCoverage(
            source=prompt.source,
            # The model is unknown for an unsent prompt, so all use the default tokenizer family.
            tokens=round(estimate_text_tokens(PLACEHOLDER.sub("", prompt.text), model="")),
            covered=prompt.is_covered,
        )
        for prompt in prompts
    )
    return tuple(merge_prompt_coverage(records))
