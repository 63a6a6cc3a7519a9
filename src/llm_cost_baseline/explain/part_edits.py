"""Edits that change the order, content and size of a prompt's parts."""

from llm_cost_baseline.cache.diagnose import find_cache_defects
from llm_cost_baseline.cache.simulate import CachePrompt
from llm_cost_baseline.explain.edits import (
    Action,
    Edit,
    EditResult,
    PartReference,
    PromptBlock,
    Runs,
    build_part_reference,
    count_part_tokens,
    find_cross_run_prefix_end,
    map_prompts,
    rebuild_prompt,
    split_into_blocks,
)
from llm_cost_baseline.records.request import Part

# Appended to the name of the first block of a split part.
FIRST_BLOCK_SUFFIX = ", first block"
_MIN_TOOL_TOKEN_SHARE = 1 / 3


def _is_tool(part: Part) -> bool:
    return part.kind == "tool"


def remove_volatile_values(runs: Runs, single_test_digests: frozenset[str]) -> EditResult:
    """Remove volatile values from the instructions of `runs`, and give the tools a fixed order."""
    prompts = [prompt for run in runs for prompt in run]
    varying_parts = {
        part for item in prompts for part in item.request.instructions if part.volatility
    }
    # With a single call, a different set of tools is indistinguishable from a different order.
    unsorted_tools = {
        item
        for item in varying_parts
        if _is_tool(item) and item.volatility in ("order", "text") and prompts[1:]
    }
    volatile_parts = {part for part in varying_parts - unsorted_tools if part.volatility != "text"}
    edits = [Edit("sort")] if unsorted_tools else []
    for name, kind in sorted(
        {
            part.name: part.volatility
            for part in sorted(volatile_parts, key=lambda part: (part.digest, part.volatility))
        }.items()
    ):
        edits.append(Edit("steady", (PartReference(name),), kind))

    def stabilize_prompt(prompt: CachePrompt) -> CachePrompt:
        blocks = split_into_blocks(prompt)
        for index, part in enumerate(prompt.request.instructions):
            if unsorted_tools and _is_tool(part):
                part = part.as_fully_shared()._replace(digest="")
            elif part in volatile_parts:
                part = (
                    part._replace(volatility="text", value_lifetime="")
                    if part.digest in single_test_digests
                    else part.as_fully_shared()
                )
            else:
                continue
            blocks[index] = blocks[index]._replace(part=part, value_variant=None)
        return rebuild_prompt(prompt, blocks)

    return map_prompts(runs, stabilize_prompt) if edits else runs, edits


def move_shared_parts_first(runs: Runs) -> EditResult:
    """Reorder parts: those in every run, then those in every call of a run, then the rest."""
    digests_by_run = [
        set.intersection(*({part.digest for part in prompt.request.parts} for prompt in run))
        for run in runs
    ]
    shared_digests = set.intersection(*digests_by_run) if len(runs) > 1 else set()
    edits: list[Edit] = []

    def reorder_prompt(prompt: CachePrompt, repeated: set[str]) -> CachePrompt:
        blocks, ranks = split_into_blocks(prompt), list[int]()
        start = len(prompt.request.instructions)
        for part, *_ in blocks:
            if part.is_instruction and not (part.volatility and part.kind == "system"):
                ranks.append(0)
            elif any(ranks[start:]) and (part.is_response or part.kind == "tool_result"):
                break  # A conversation keeps its order.
            else:
                is_common = part.digest in shared_digests and not part.volatility
                ranks.append(0 if is_common else 1 if part.digest in repeated else 2)
        if len(ranks) > start and not any(ranks[start:]):
            ranks[-1] = 2
        order = sorted(range(len(ranks)), key=ranks.__getitem__)
        if not (
            moved_indexes := [source for target, source in enumerate(order) if target > source]
        ):
            return prompt
        if not edits:
            anchor_index = [source for target, source in enumerate(order) if target < source][-1]
            references = tuple([build_part_reference(prompt, index) for index in moved_indexes])
            edits.append(
                Edit("move", references, after_part=build_part_reference(prompt, anchor_index))
            )
        moved = [
            blocks[source]
            if ranks[source]
            else blocks[source]._replace(part=blocks[source].part.as_fully_shared())
            for source in order
        ]
        return rebuild_prompt(prompt, moved + blocks[len(ranks) :])

    return [
        [reorder_prompt(prompt, digests_by_run[index]) for prompt in run]
        for index, run in enumerate(runs)
    ], edits


def split_partly_shared_block(runs: Runs) -> EditResult:
    """Split the first partly shared block in two, because a breakpoint can only end a block."""
    index, first_prompt = find_cross_run_prefix_end(runs), runs[0][0]
    shared_tokens = min(
        prompt.request.parts[index].shared_token_count for run in runs for prompt in run
    )
    if (
        first_prompt.rules.caching != "marked"
        or not 0 < shared_tokens < first_prompt.request.parts[index].token_count
    ):
        return runs, []

    def split_prompt(prompt: CachePrompt) -> CachePrompt:
        blocks, size = split_into_blocks(prompt), prompt.scale_part_tokens(index, shared_tokens)
        original = blocks[index]
        head = Part(
            original.part.kind,
            original.part.name + FIRST_BLOCK_SUFFIX,
            digest="",
            token_count=shared_tokens,
            word_count=0,
            shared_token_count=shared_tokens,
        )
        tail = original._replace(
            part=original.part._replace(shared_token_count=0), size=original.size - size
        )
        return rebuild_prompt(
            prompt, [*blocks[:index], PromptBlock(head, size), tail, *blocks[index + 1 :]]
        )

    edit = Edit(
        "split",
        (build_part_reference(first_prompt, index),),
        tokens=first_prompt.scale_part_tokens(index, shared_tokens),
    )
    return map_prompts(runs, split_prompt), [edit]


def make_history_append_only(runs: Runs) -> EditResult:
    """Make each turn repeat the previous turn unchanged, at its original size."""
    edits, result = list[Edit](), []
    for run in runs:
        result.append(turns := list(run))
        defects = (
            [defect for defect in find_cache_defects(run) if defect.kind == "rewritten"]
            if run[1:]
            else []
        )
        for defect in defects:
            edits = edits or [
                Edit(
                    "append",
                    (build_part_reference(run[defect.call_indexes[0]], defect.part_index),),
                )
            ]
            for index, cache_result in enumerate(defect.before):
                if cache_result.earlier_call_index is None or index < defect.call_indexes[0]:
                    continue
                history, blocks = (
                    split_into_blocks(turns[cache_result.earlier_call_index]),
                    split_into_blocks(run[index]),
                )
                if len(blocks) > len(history):
                    turn = rebuild_prompt(run[index], history + blocks[len(history) :])
                    turns[index] = turn._replace(breakpoints=run[index].breakpoints)
    return result, edits


def remove_unused_or_shrink_tools(runs: Runs) -> EditResult:
    """Remove the tools that no test calls, or else halve the size of the largest tools."""
    prompts = [prompt for run in runs for prompt in run]
    first_prompt = prompts[0]
    tool_sizes = {
        part.name: count_part_tokens(first_prompt, index)
        for index, part in enumerate(first_prompt.request.instructions)
        if _is_tool(part)
    }
    total = sum(tool_sizes.values())
    if total * len(prompts) <= _MIN_TOOL_TOKEN_SHARE * sum(
        prompt.offsets[-1] for prompt in prompts
    ):
        return runs, []
    message_names = {part.name for prompt in prompts for part in prompt.request.messages}
    largest = sorted(tool_sizes, key=lambda tool: -tool_sizes[tool])
    unused = [tool for tool in largest if tool.replace("tool", "call of", 1) not in message_names]
    # A tool call appears only in the next request, so without any, tool use is unknown.
    if 0 < len(unused) < len(tool_sizes):
        action: Action = "drop-tools"
        removed_tokens = {tool: tool_sizes[tool] for tool in unused}
    else:
        action = "halve-tools"
        removed_tokens = {
            tool: tool_sizes[tool] // 2
            for tool in largest
            if tool_sizes[tool] * len(tool_sizes) >= total
        }

    def trim_prompt(prompt: CachePrompt) -> CachePrompt:
        blocks = [
            block._replace(size=block.size - removed_tokens.get(block.part.name, 0))
            for block in split_into_blocks(prompt)
        ]
        return rebuild_prompt(prompt, blocks)

    return map_prompts(runs, trim_prompt), [
        Edit(action, tuple(map(PartReference, removed_tokens)), tokens=sum(removed_tokens.values()))
    ]
