"""The description of an edit to a prompt, and the operations that all edits use."""

from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Literal, NamedTuple, TypeAlias

from llm_cost_baseline.cache.simulate import CachePrompt
from llm_cost_baseline.records.request import Part

# By test, the calls that send one prompt.
Runs: TypeAlias = list[list[CachePrompt]]
Action: TypeAlias = Literal[
    "deliver", "steady", "sort", "move", "split", "append",
    "mark", "unmark", "explicit", "ttl", "drop-tools", "halve-tools",
]  # fmt: skip


class PartReference(NamedTuple):
    """A part's name and, for a message, its 1-based index among all message blocks."""

    name: str
    block_number: int = 0


LAST_BLOCK = PartReference("the last message block of each call")


class Edit(NamedTuple):
    """One change to make in the application."""

    action: Action
    parts: tuple[PartReference, ...] = ()
    # A TTL, or the kind of value that varies.
    detail: str = ""
    tokens: int = 0
    # For "move", the part that `parts` are moved after.
    after_part: PartReference | None = None


class PromptBlock(NamedTuple):
    """A part with the size, breakpoint TTL and volatile value variant that move with it."""

    part: Part
    size: int
    ttl: str = ""
    value_variant: int | None = None


EditResult: TypeAlias = tuple[Runs, list[Edit]]


def count_part_tokens(prompt: CachePrompt, index: int) -> int:
    """Return the token count of part `index`, without the provider's overhead in the first part."""
    size, tokens = _count_billed_part_tokens(prompt, index), prompt.request.parts[index].token_count
    return size if index else size * tokens // (tokens + prompt.request.hidden_token_count or 1)


def _count_billed_part_tokens(prompt: CachePrompt, index: int) -> int:
    return prompt.offsets[index + 1] - prompt.offsets[index]


def map_prompts(runs: Runs, transform: Callable[[CachePrompt], CachePrompt]) -> Runs:
    return [[transform(prompt) for prompt in run] for run in runs]


def split_into_blocks(prompt: CachePrompt) -> list[PromptBlock]:
    breakpoints, value_variants = dict(prompt.breakpoints), dict(prompt.request.value_variants)
    return [
        PromptBlock(
            part,
            _count_billed_part_tokens(prompt, position - 1),
            breakpoints.get(position, ""),
            value_variants.get(position),
        )
        for position, part in enumerate(prompt.request.parts, 1)
    ]


def rebuild_prompt(prompt: CachePrompt, blocks: Sequence[PromptBlock]) -> CachePrompt:
    parts = tuple([block.part for block in blocks])
    instruction_count = next(
        (position for position, part in enumerate(parts) if not part.is_instruction), len(parts)
    )
    value_variants = [
        (position, block.value_variant)
        for position, block in enumerate(blocks, 1)
        if block.value_variant is not None
    ]
    request = prompt.request._replace(
        instructions=parts[:instruction_count],
        messages=parts[instruction_count:],
        value_variants=tuple(value_variants),
    )
    offsets = list(accumulate([block.size for block in blocks], initial=0))
    breakpoints = tuple(
        [(position, block.ttl) for position, block in enumerate(blocks, 1) if block.ttl]
    )
    return CachePrompt(request, prompt.rules, offsets, breakpoints)


def build_part_reference(prompt: CachePrompt, index: int) -> PartReference:
    part = prompt.request.parts[index]
    if part.is_instruction:
        return PartReference(part.name)
    return PartReference(part.name, index - len(prompt.request.instructions) + 1)


def find_cross_run_prefix_end(runs: Runs) -> int:
    """Return the position up to which all `runs` are equal.

    The last block is excluded, because tests share a question only by coincidence.
    """
    return min(
        min(prompt.measure_shared_prefix()[0], len(prompt.offsets) - 2)
        for run in runs
        for prompt in run
    )
