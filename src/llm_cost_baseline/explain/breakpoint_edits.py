"""Edits that add, remove and change the TTL of cache breakpoints."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import compress, product

from llm_cost_baseline.cache.simulate import CachePrompt, simulate_cache
from llm_cost_baseline.explain.edits import (
    LAST_BLOCK,
    Action,
    Edit,
    PartReference,
    Runs,
    build_part_reference,
)

MAX_BREAKPOINTS = 4


def _find_within_run_prefix_end(run: Sequence[CachePrompt]) -> int:
    """Return the position up to which all calls of `run` are equal."""
    ends = [result.repeated_position for result in simulate_cache(run, steady=False)[1:]]
    return min(min(ends, default=0), *(len(prompt.offsets) - 2 for prompt in run))


def get_breakpoints_key(runs: Runs) -> Hashable:
    return tuple([prompt.breakpoints for run in runs for prompt in run])


def iter_breakpoint_placements(runs: Runs, shared_end: int) -> Iterator[Runs]:
    """Yield `runs` under each breakpoint policy that an application can implement.

    A policy keeps all breakpoints, those up to `shared_end`, or none. It may add one after the
    shared prefix, one after the prefix that a run's calls repeat, and one at the end of each call.
    """
    repeated_ends = [_find_within_run_prefix_end(run) for run in runs]
    has_multiple_calls = any(len(run) > 1 for run in runs)
    for keep_up_to, *selectors in product(
        (None, shared_end, 0), (0, 1), range(1 + has_multiple_calls), range(1 + has_multiple_calls)
    ):
        candidate = [
            [
                _place_breakpoints(
                    prompt,
                    keep_up_to,
                    compress((shared_end, end, len(prompt.offsets) - 1), selectors),
                )
                for prompt in run
            ]
            for run, end in zip(runs, repeated_ends, strict=True)
        ]
        if candidate == runs or all(
            len(prompt.breakpoints) <= MAX_BREAKPOINTS for run in candidate for prompt in run
        ):
            yield candidate


def _place_breakpoints(
    prompt: CachePrompt, keep_up_to: int | None, positions: Iterable[int]
) -> CachePrompt:
    """Return `prompt` with its breakpoints up to `keep_up_to`, and new ones at `positions`."""
    breakpoints = {
        index: ttl for index, ttl in prompt.breakpoints if keep_up_to is None or index <= keep_up_to
    }
    parts = prompt.request.parts
    unsupported_kinds = ("cache_partition", "schema", "thinking", *["tool"] * _is_openai(prompt))
    for position in positions:
        while position and parts[position - 1].kind in unsupported_kinds:
            position -= 1
        if position:
            # A long TTL may not follow a short one.
            later_ttls = (ttl for index, ttl in prompt.breakpoints if index >= position)
            breakpoints[position] = next(later_ttls, _get_default_ttl(prompt))
    return prompt._replace(breakpoints=tuple(sorted(breakpoints.items())))


def _is_openai(prompt: CachePrompt) -> bool:
    """Return whether the provider adds its own breakpoint and has one TTL per request."""
    return bool(prompt.rules.implicit_ttl)


def _get_default_ttl(prompt: CachePrompt) -> str:
    if not _is_openai(prompt):
        return "5m"
    if prompt.breakpoints:
        return prompt.breakpoints[0][1]
    return "12h" if prompt.request.get_setting("ttl") == "12h" else "30m"


def assign_ttls(prompt: CachePrompt, long_up_to: int) -> CachePrompt:
    """Return `prompt` with the long TTL on breakpoints up to `long_up_to`, else the short one."""
    if _is_openai(prompt):
        breakpoints = [
            (position, "12h" if long_up_to else "30m") for position, _ in prompt.breakpoints
        ]
    else:
        breakpoints = [
            (position, "1h" if position <= long_up_to else "5m")
            for position, _ in prompt.breakpoints
        ]
    return prompt._replace(breakpoints=tuple(breakpoints))


def diff_breakpoints(before: Runs, after: Runs) -> list[Edit]:
    """Return the edits that turn the breakpoints of `before` into those of `after`."""
    references: defaultdict[tuple[Action, str], dict[PartReference, None]] = defaultdict(dict)
    for before_run, after_run in zip(before, after, strict=True):
        for before_prompt, after_prompt in zip(before_run, after_run, strict=True):
            before_ttls, after_ttls = (
                dict(before_prompt.breakpoints),
                dict(after_prompt.breakpoints),
            )
            for position in (
                sorted(before_ttls.keys() | after_ttls.keys()) if before_ttls != after_ttls else ()
            ):
                is_last = position == len(after_prompt.offsets) - 1
                reference = (
                    LAST_BLOCK if is_last else build_part_reference(after_prompt, position - 1)
                )
                is_implicit = (
                    _is_openai(before_prompt)
                    and before_prompt.request.get_setting("cache_mode") != "explicit"
                )
                if position not in after_ttls:
                    is_provider_breakpoint = is_implicit and is_last
                    references["explicit" if is_provider_breakpoint else "unmark", ""][
                        reference
                    ] = None
                    continue
                if position not in before_ttls:
                    references["mark", ""][reference] = None
                if after_ttls[position] != before_ttls.get(
                    position, _get_default_ttl(before_prompt)
                ):
                    references["ttl", after_ttls[position]][reference] = None
    return [Edit(action, tuple(parts), ttl) for (action, ttl), parts in references.items()]
