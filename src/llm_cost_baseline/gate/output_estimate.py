"""Estimation of the output of calls that have no measured response, such as mocked calls."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from decimal import Decimal

from llm_cost_baseline.cache.cache_model import SimulatedCall
from llm_cost_baseline.gate.matching import get_instructions_key
from llm_cost_baseline.gate.run_comparison import CallComparison, RunComparison
from llm_cost_baseline.pricing.rate_card import RateCard
from llm_cost_baseline.records.categories import INPUT, OUTPUT, Counts
from llm_cost_baseline.records.usage import LineItem


class OutputEstimator:
    """Gives unmeasured calls `output_tokens`, or else the mean output of similar measured calls."""

    def __init__(
        self, calls: Iterable[SimulatedCall], output_tokens: int | None, rate_card: RateCard
    ) -> None:
        self._output_tokens, self._rate_card = output_tokens, rate_card
        self._calls = [c for c in calls if c.call.has_measured_output and c.output_counts]
        self._sums: defaultdict[Hashable, Counter[str]] = defaultdict(Counter)
        self._call_counts: Counter[Hashable] = Counter()
        for call in self._calls:
            self._call_counts.update(keys := _get_similarity_keys(call))
            for key in keys:
                self._sums[key].update(call.output_counts)

    def estimate_counts(self, call: SimulatedCall) -> Counts | None:
        """Return the output counts to assume for `call`, or None if it keeps its own."""
        if not lacks_measured_output(call) or not bills_output(call, self._rate_card):
            return None
        if self._output_tokens is not None:
            return {OUTPUT: self._output_tokens}
        for key in filter(self._sums.__contains__, _get_similarity_keys(call)):
            count = self._call_counts[key]
            return {name: round(Decimal(n) / count, 4) for name, n in self._sums[key].items()}
        return None

    def apply_to_call(self, call: SimulatedCall) -> SimulatedCall:
        return _replace_output(call, self.estimate_counts(call))

    def apply_to_runs(self, runs: Sequence[RunComparison]) -> list[RunComparison]:
        """Return `runs` with estimates on both sides, which differ only if measured output does."""
        old_calls = {
            id(call.after.call): _replace_output(call.after, call.before.output_counts)
            for run in runs
            for call in run.calls
            if call.before and call.after
        }
        old_estimator = OutputEstimator(
            (old_calls.get(id(call.call), call) for call in self._calls),
            self._output_tokens,
            self._rate_card,
        )

        def apply_to_sides(call: CallComparison) -> CallComparison:
            sides = [side for side in call[:2] if side]
            counts = self.estimate_counts(sides[-1])
            if counts is None or not lacks_measured_output(sides[0]):
                return call
            old_counts = old_estimator.estimate_counts(sides[-1]) or counts
            after = call.after and _replace_output(call.after, counts)
            if call.before is call.after and old_counts == counts:
                return call._replace(before=after, after=after)
            before = call.before and _replace_output(call.before, old_counts)
            return call._replace(before=before, after=after, has_new_estimate=old_counts != counts)

        return [run._replace(calls=list(map(apply_to_sides, run.calls))) for run in runs]


def lacks_measured_output(call: SimulatedCall) -> bool:
    """Return whether a test double answered `call`, or its response had no usable counts."""
    return call.call.origin == "mocked" or call.call.is_size_only


def bills_output(call: SimulatedCall, rate_card: RateCard) -> bool:
    """Return whether the model of `call` may bill output, which an embedding model does not."""
    pricing_key = call.steady.line_items[0].pricing_key
    usd = rate_card.price_line_item(LineItem(pricing_key, {INPUT: 1, OUTPUT: 1}))
    return bool(usd[OUTPUT] or usd[INPUT] is None)


def _get_similarity_keys(call: SimulatedCall) -> tuple[Hashable, ...]:
    """Return the keys of `call`'s prompt, its model and its feature, most specific first."""
    model = (call.call.request or call.steady.line_items[0]).pricing_key.model
    return (model, get_instructions_key(call.call)), model, None


def _replace_output(call: SimulatedCall, counts: Counts | None) -> SimulatedCall:
    if counts is None:
        return call
    return call.replace_output(counts)._replace(is_estimated=True, is_input_only=False)
