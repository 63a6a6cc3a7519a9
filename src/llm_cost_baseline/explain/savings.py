"""The search for savings, which runs the cache simulator over edited prompts.

A prompt's savings form a plan: each is measured with the earlier ones applied, so none overlap.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from decimal import Decimal
from functools import partial
from itertools import islice
from typing import NamedTuple, TypeAlias

from llm_cost_baseline.cache.cache_model import CacheModel, SimulatedCall, simulate_run
from llm_cost_baseline.cache.simulate import CachePrompt
from llm_cost_baseline.explain.breakpoint_edits import (
    assign_ttls,
    diff_breakpoints,
    get_breakpoints_key,
    iter_breakpoint_placements,
)
from llm_cost_baseline.explain.edits import (
    Edit,
    EditResult,
    Runs,
    find_cross_run_prefix_end,
    map_prompts,
)
from llm_cost_baseline.explain.part_edits import (
    make_history_append_only,
    move_shared_parts_first,
    remove_unused_or_shrink_tools,
    remove_volatile_values,
    split_partly_shared_block,
)
from llm_cost_baseline.explain.prompt_groups import (
    CallsByTest,
    find_single_test_digests,
    group_by_prompt,
)

# The share of its prompt's cost that an edit must save. Token estimates are not more precise.
_MIN_SAVING_SHARE = Decimal("0.01")

CostFunction: TypeAlias = Callable[[Sequence[SimulatedCall]], Decimal | None]


class Saving(NamedTuple):
    """A group of dependent edits, and the amount that they save under a `CostFunction`."""

    edits: tuple[Edit, ...]
    usd: Decimal
    # One of the affected calls, before the edits.
    prompt: CachePrompt
    # True if the saving requires that text simulated as constant differs in every run.
    is_speculative: bool = False


def find_savings(
    tests: CallsByTest, model: CacheModel, cost_function: CostFunction
) -> Iterator[list[Saving]]:
    """Yield a plan of savings for each prompt that `tests` send.

    `cost_function` returns None for calls that have no rate.
    """
    single_test_digests = find_single_test_digests(tests)
    for group in group_by_prompt(tests):
        yield _SavingsSearch(group, model, cost_function, single_test_digests).build_plan()


class _SavingsSearch:
    """The calls that send one prompt, and the edits accepted for them so far."""

    def __init__(
        self,
        tests: CallsByTest,
        model: CacheModel,
        cost_function: CostFunction,
        single_test_digests: frozenset[str],
    ) -> None:
        self._calls = [call for test in tests for call in test]
        self._model, self._cost_function, self._single_test_digests = (
            model,
            cost_function,
            single_test_digests,
        )
        self._runs = [[call.prompt for call in test if call.prompt] for test in tests]
        self._example_prompt = self._runs[0][0]
        self._savings: list[Saving] = []
        self._usd = self._min_saving_usd = Decimal(0)

    def build_plan(self) -> list[Saving]:
        """Return the savings in the order in which to apply them."""
        if not (current_usd := self._cost_function(self._calls)):
            return []
        self._usd, self._min_saving_usd = current_usd, current_usd * _MIN_SAVING_SHARE
        original_runs = self._runs
        if self._single_test_digests:
            self._runs = map_prompts(self._runs, self._mark_single_test_blocks_volatile)
            self._usd = self._compute_cost(self._runs)
        is_speculative = self._usd > current_usd
        if self._example_prompt.rules.caching != "none":
            self._add_cache_savings()
        if is_speculative:
            # A move is harmless if the blocks are in fact constant. Removing a breakpoint is not.
            if self._savings and self._savings[0].edits[0].action == "move":
                return [self._savings[0]._replace(is_speculative=True)]
            self._runs, self._usd, self._savings = original_runs, current_usd, []
        self._add_saving_if_cheaper(*remove_unused_or_shrink_tools(self._runs))
        return self._savings

    def _add_cache_savings(self) -> None:
        sent_runs = map_prompts(self._runs, self._restore_sent_breakpoints)
        if sent_runs != self._runs and not self._add_saving_if_cheaper(
            sent_runs, [Edit("deliver")]
        ):
            if self._compute_cost(sent_runs) != self._usd:
                return  # The provider receives other breakpoints than the application sends.
            self._runs = sent_runs
        best_usd, steps = self._optimize_breakpoints(self._runs)
        for transform in (
            partial(remove_volatile_values, single_test_digests=self._single_test_digests),
            move_shared_parts_first,
            split_partly_shared_block,
            make_history_append_only,
        ):
            runs, edits = transform(self._runs)
            if not edits:
                continue
            usd, (first, *others) = self._optimize_breakpoints(runs)
            if usd < best_usd - self._min_saving_usd:
                self._add_steps_as_savings([(first[0], edits + first[1]), *others])
                best_usd, steps = self._usd, []
        self._add_steps_as_savings(steps)

    def _add_steps_as_savings(self, steps: Sequence[EditResult]) -> None:
        """Accept `steps` in order, merging a step that saves too little into the next."""
        pending_edits: list[Edit] = []
        for runs, edits in steps:
            pending_edits = (
                []
                if self._add_saving_if_cheaper(runs, pending_edits + edits)
                else pending_edits + edits
            )

    def _add_saving_if_cheaper(self, runs: Runs, edits: list[Edit]) -> bool:
        """Record `edits` as a saving and return True if `runs` is sufficiently cheaper."""
        if not edits or (saved_usd := self._usd - self._compute_cost(runs)) <= self._min_saving_usd:
            return False
        self._savings.append(Saving(tuple(edits), saved_usd, self._example_prompt))
        self._runs, self._usd = runs, self._usd - saved_usd
        return True

    def _compute_cost(self, runs: Runs) -> Decimal:
        prompts = (prompt for run in runs for prompt in run)
        edited = iter([c._replace(prompt=p) for c, p in zip(self._calls, prompts, strict=True)])
        calls = [call for run in runs for call in simulate_run(list(islice(edited, len(run))))]
        usd = self._cost_function(calls)
        return Decimal("Infinity") if usd is None else usd

    def _optimize_breakpoints(self, runs: Runs) -> tuple[Decimal, list[EditResult]]:
        """Return the lowest cost for `runs` and its steps: breakpoint positions, then TTLs."""
        if self._example_prompt.rules.caching != "marked":
            return self._compute_cost(runs), [(runs, [])]
        options: dict[Hashable, tuple[Decimal, Decimal, list[EditResult]]] = {}
        shared_end = find_cross_run_prefix_end(runs)
        for positioned in {
            get_breakpoints_key(option): option
            for option in iter_breakpoint_placements(runs, shared_end)
        }.values():
            position_edits = diff_breakpoints(runs, positioned)
            ttl_variants = [
                map_prompts(positioned, partial(assign_ttls, long_up_to=position))
                for position in (0, shared_end)
            ]
            for variant in (positioned, *ttl_variants):
                if (key := get_breakpoints_key(variant)) not in options:
                    usd, ttl_edits = (
                        self._compute_cost(variant),
                        diff_breakpoints(positioned, variant),
                    )
                    edit_penalty = self._min_saving_usd * sum(
                        len(edit.parts) for edit in position_edits + ttl_edits
                    )
                    options[key] = (
                        usd + edit_penalty,
                        usd,
                        [(positioned, position_edits), (variant, ttl_edits)],
                    )
        return min(options.values(), key=lambda option: option[0])[1:]

    def _restore_sent_breakpoints(self, prompt: CachePrompt) -> CachePrompt:
        pricing_key = self._calls[0].steady.line_items[0].pricing_key
        return prompt._replace(
            breakpoints=self._model.build_prompt(prompt.request, pricing_key).breakpoints
        )

    def _mark_single_test_blocks_volatile(self, prompt: CachePrompt) -> CachePrompt:
        parts = [
            part._replace(volatility=part.volatility or "text", shared_token_count=0)
            if part.digest in self._single_test_digests
            else part
            for part in prompt.request.parts
        ]
        return prompt._replace(request=prompt.request.replace_parts(parts))
