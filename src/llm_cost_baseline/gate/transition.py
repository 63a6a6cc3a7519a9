"""Calls that lie between the baseline's and the current one, with only some differences applied."""

from collections.abc import Container, Iterator, Sequence
from typing import TypeAlias

from llm_cost_baseline.cache.cache_model import CacheModel, SimulatedCall
from llm_cost_baseline.gate.edits import (
    AlignedParts,
    Edit,
    align_parts,
    find_part_edits,
    find_setting_edits,
)
from llm_cost_baseline.gate.run_comparison import CallComparison
from llm_cost_baseline.records.categories import INPUT_CATEGORIES, select_input_counts
from llm_cost_baseline.records.request import INSTRUCTION_KINDS, Part, Request
from llm_cost_baseline.records.usage import (
    PricingKey,
    replace_counts,
    replace_pricing_key,
    sum_usage_counts,
)

# A kind of difference, and for a setting or a part its name.
Step: TypeAlias = tuple[str, str]
REMOVED_CALLS, ADDED_CALLS = ("removed calls", ""), ("added calls", "")
MODEL, TTL = ("setting", "model"), ("setting", "ttl")
# Where the breakpoints are; which text repeats between calls and runs; the model's minimum.
BREAKPOINTS, CONTENT, MINIMUM = ("breakpoints", ""), ("content", ""), ("minimum", "")
# Everything billed besides the input; the billed size of the input; cache reads that it lacks.
OUTPUT, BILLED_SIZE, BILLED_READS = ("output", ""), ("billed size", ""), ("billed reads", "")
RATE_BAND = ("rate band", "")
# The kinds of part that are expected to be the same in every call of a run.
_UNIFORM_KINDS = INSTRUCTION_KINDS | {"instruction_text"}


class CallTransition:
    """The differences of one call, and the call with any subset of them applied."""

    def __init__(self, comparison: CallComparison, model: CacheModel) -> None:
        self.comparison, self._model = comparison, model
        self.edits: list[Edit] = []
        # The long-context threshold that the call crosses.
        self.threshold_tokens: int | None = None
        # If it crosses one, the baseline's prompt size, which selects its rates until that step.
        self.rate_band_tokens: int | None = None
        self._aligned: list[AlignedParts] = []
        before, after = comparison[:2]
        # The steps that make a difference to the call.
        self.steps: set[Step] = (
            set() if before and after else {ADDED_CALLS if after else REMOVED_CALLS}
        )
        if not before or not after or before is after:
            return
        self.edits += find_setting_edits(before, after, model.rate_card)
        if before.prompt and after.prompt and not comparison.is_billed:
            requests = before.prompt.request, after.prompt.request
            self._aligned = align_parts(*requests)
            self._ttls = list(_iter_breakpoint_ttl_pairs(self._aligned, *requests))
            self.edits += find_part_edits(self._aligned, after.call)
            self.steps |= {CONTENT, *(BREAKPOINTS for old, new in self._ttls if old != new)}
        self.steps |= {edit.cause[:2] for edit in self.edits}
        old, new = (
            (
                side.call.sample_share,
                replace_counts(side.steady, INPUT_CATEGORIES, {}).line_items,
                side.calibration and (side.calibration.billed[1:], side.calibration.remainder),
            )
            for side in (before, after)
        )
        differences = zip((ADDED_CALLS, OUTPUT, BILLED_SIZE), old, new, strict=True)
        self.steps |= {step for step, a, b in differences if a != b or comparison.is_billed}
        old_size, item = (
            int(sum_usage_counts(before.steady, INPUT_CATEGORIES)),
            after.steady.line_items[0],
        )
        bands = {model.rate_card.select_rate_band(item, size) for size in (old_size, None)}
        if len(bands) > 1:
            self.threshold_tokens = max(band.threshold_tokens for band in bands)
            self.rate_band_tokens = old_size

    def get_edited_parts(self, applied: Container[Step]) -> dict[str, Part]:
        """Return, by baseline digest, the current part of each edit among the `applied` steps."""
        return {
            each.before.digest: each.after
            for each in self._aligned
            if each.before and each.after and ("part", each.edit_name) in applied
        }

    def build_call_with_steps(self, applied: Container[Step]) -> SimulatedCall | None:
        """Return the call with the `applied` steps taken, prepared for simulation."""
        before, after = self.comparison[:2]
        if not before or not after:
            # Removing calls is the first step, so it is always applied.
            return after if ADDED_CALLS in applied else None
        if before is after:
            return before
        if BILLED_SIZE in applied:
            return after._replace(rate_band_tokens=self.rate_band_tokens)
        keys = (side.steady.line_items[0].pricing_key for side in (before, after))
        pricing_key = _apply_steps_to_pricing_key(*keys, applied=applied)
        usage = replace_pricing_key((after if OUTPUT in applied else before).steady, pricing_key)
        steady, cold = (
            replace_counts(usage, INPUT_CATEGORIES, select_input_counts(old.line_items[0].counts))
            for old in (before.steady, before.cold)
        )
        prompt = before.prompt
        if self._aligned and prompt and after.prompt:
            request = self._build_request(prompt.request, after.prompt.request, applied)
            prompt = self._model.build_prompt(
                request, pricing_key, before.calibration, has_minimum=MINIMUM in applied
            )
        return before._replace(
            call=(after if ADDED_CALLS in applied else before).call,
            steady=steady,
            cold=cold,
            prompt=prompt,
            rate_band_tokens=self.rate_band_tokens,
        )

    def _build_request(self, before: Request, after: Request, applied: Container[Step]) -> Request:
        if CONTENT in applied:
            return after
        parts: list[Part] = []
        breakpoints, variants, old_variants = {}, [], dict(before.value_variants)
        # The breakpoints of parts that are reordered move with them.
        has_moves = any(not each.edit_name and _is_moved(each) for each in self._aligned)
        shared_end = max(
            (i for i, p in enumerate(before.parts) if p.shared_token_count), default=-1
        )
        for each, (old_ttl, new_ttl) in zip(self._aligned, self._ttls, strict=True):
            step = (
                ("part", each.edit_name) if each.edit_name else None if _is_moved(each) else MODEL
            )
            part = (
                _resize_part_keeping_sharing(each, shared_end) if step in applied else each.before
            )
            parts += [part] if part else []
            if part and each.before and each.before_index + 1 in old_variants:
                variants.append((len(parts), old_variants[each.before_index + 1]))
            if BREAKPOINTS in applied and not has_moves:
                old_ttl = new_ttl
            elif old_ttl and TTL in applied:
                old_ttl = new_ttl or (after.breakpoints[-1][1] if after.breakpoints else old_ttl)
            if old_ttl and parts:
                breakpoints[len(parts)] = old_ttl
        settings = {
            name: value for name, value in before.settings if ("setting", name) not in applied
        }
        settings |= {name: value for name, value in after.settings if ("setting", name) in applied}
        # The provider's own tokens follow the model, or else the tools and settings.
        causes = sorted(
            (edit.cause for edit in self.edits),
            key=lambda c: (c[:2] != MODEL, c.part_kind != "tool"),
        )
        hidden_side = after if causes and causes[0][:2] in applied else before
        count = next((i for i, part in enumerate(parts) if not part.is_instruction), len(parts))
        return before._replace(
            pricing_key=_apply_steps_to_pricing_key(
                before.pricing_key, after.pricing_key, applied=applied
            ),
            caching=(after if MODEL in applied else before).caching,
            instructions=tuple(parts[:count]),
            messages=tuple(parts[count:]),
            breakpoints=tuple(breakpoints.items()),
            settings=tuple(sorted(settings.items())),
            hidden_token_count=hidden_side.hidden_token_count,
            value_variants=tuple(variants),
        )


def _apply_steps_to_pricing_key(*keys: PricingKey, applied: Container[Step]) -> PricingKey:
    fields = zip(PricingKey._fields, *keys, strict=True)
    return PricingKey._make(
        new if ("setting", name) in applied else old for name, old, new in fields
    )


def _is_moved(aligned: AlignedParts) -> bool:
    return bool(aligned.before and aligned.after and aligned.before.digest != aligned.after.digest)


def _resize_part_keeping_sharing(aligned: AlignedParts, shared_end: int) -> Part | None:
    """Return the part at its new size, but shared between calls and runs as it was before."""
    before, after = aligned.before, aligned.after
    if not after:
        return None
    if not before:
        # One digest for all calls leaves any difference between them to the CONTENT step.
        after = after._replace(digest=after.name) if after.kind in _UNIFORM_KINDS else after
        is_shared = after.is_instruction or aligned.before_index <= shared_end
        return after.as_fully_shared() if is_shared else after
    if not 0 < before.shared_token_count < before.token_count:
        return before.resize(after.token_count)
    growth = after.token_count - before.token_count
    shared_growth = after.shared_token_count - before.shared_token_count
    shared = before.shared_token_count + sorted((0, growth, shared_growth))[1]
    return before._replace(token_count=after.token_count, shared_token_count=max(shared, 0))


def _iter_breakpoint_ttl_pairs(
    aligned: Sequence[AlignedParts], before: Request, after: Request
) -> Iterator[tuple[str, str]]:
    """Yield the breakpoint TTL of each aligned part, before and after, or "" for none."""
    old_ttls, new_ttls = dict(before.breakpoints), dict(after.breakpoints)
    end_positions = [
        (each.before_index + bool(each.before), each.after_index + bool(each.after))
        for each in aligned
    ]
    index_by_old_end, index_by_new_end = {}, {}
    for index, (old_end, new_end) in enumerate(end_positions):
        is_common = old_end in old_ttls and new_end in new_ttls
        if is_common or old_end not in index_by_old_end:
            index_by_old_end[old_end] = index
        if is_common or new_end not in index_by_new_end:
            index_by_new_end[new_end] = index
    for index, (old_end, new_end) in enumerate(end_positions):
        yield (
            old_ttls.get(old_end, "") if index_by_old_end[old_end] == index else "",
            new_ttls.get(new_end, "") if index_by_new_end[new_end] == index else "",
        )
