"""Conversion of a baseline to the one that the same requests would give on another model."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from decimal import Decimal
from itertools import pairwise

from llm_cost_baseline.cache.cache_model import SimulatedCall
from llm_cost_baseline.cache.simulate import CachePrompt
from llm_cost_baseline.explain.count_conversion import CountConverter, select_covering_ttl
from llm_cost_baseline.explain.size_conversion import (
    convert_hidden_tokens,
    convert_part_tokens,
    is_media_part,
)
from llm_cost_baseline.explain.target_model import (
    can_replace_model,
    replace_model,
    resolve_model_id,
)
from llm_cost_baseline.gate.measurement import MeasuredRun
from llm_cost_baseline.gate.pipeline import GateContext
from llm_cost_baseline.pricing.rate_card import RateCard
from llm_cost_baseline.providers.cache_rules import CacheRules, get_cache_rules
from llm_cost_baseline.records.baseline import Baseline
from llm_cost_baseline.records.call import Call, CallMetadata, FeatureRun, RequestSummary
from llm_cost_baseline.records.categories import INPUT_CATEGORIES, select_input_counts
from llm_cost_baseline.records.request import STORED_CONTENT_TTL, Request
from llm_cost_baseline.records.usage import LineItem, PricingKey, replace_counts
from llm_cost_baseline.settings import FeatureSettings

_TOKEN_SETTINGS = ("output_tokens", "extra_input_tokens", "extra_output_tokens")
_CACHE_SETTINGS = ("ttl", "cache_mode")


class BaselineConverter:
    """Moves calls to `model`, and collects the assumptions that this takes."""

    def __init__(self, model: str, card: RateCard) -> None:
        self._model, self._card = model, card
        self._converters: dict[PricingKey, CountConverter | None] = {}
        self._notes: set[str] = set()

    def convert_context(self, context: GateContext, names: Sequence[str]) -> GateContext:
        """Return the features `names` with the model's sizes, cache markers and pricing keys."""
        runs: defaultdict[str, dict[str, FeatureRun]] = defaultdict(dict)
        for pair, calls in (run for name in names for run in context.runs[name]):
            converted_calls = tuple(map(self._convert_call, calls))
            runs[pair.feature][pair.node_id] = pair.after._replace(calls=converted_calls)
        tables = dict(context.settings.features)
        for name in tables.keys() & names:
            tables[name] = self._convert_token_settings(tables[name], context.runs[name])
        settings = context.settings.model_copy(update={"features": tables})
        return GateContext.from_baselines(Baseline(), Baseline(runs), settings, self._card)

    def _convert_token_settings(
        self, table: FeatureSettings, runs: Sequence[MeasuredRun]
    ) -> FeatureSettings:
        """Return `table` with its token counts rescaled by the mean token ratio of `runs`."""
        keys = (call.steady.line_items[0].pricing_key for run in runs for call in run.calls)
        ratios = [
            each.token_ratio if each else Decimal(1) for each in map(self._get_converter, keys)
        ]
        ratio = sum(ratios, Decimal(0)) / len(ratios) if ratios else 1
        counts = {name: getattr(table, name) for name in _TOKEN_SETTINGS}
        return table.model_copy(update={name: round(n * ratio) for name, n in counts.items() if n})

    def iter_notes(self) -> Iterator[str]:
        """Yield the assumptions behind the calls converted so far."""
        yield (
            f"Output length is assumed: {self._model} is priced for the same responses and the "
            "same number of calls. It may write or reason more, or less."
        )
        converters = filter(None, self._converters.values())
        yield from sorted(self._notes.union(*(converter.notes for converter in converters)))

    def _get_converter(self, source_key: PricingKey) -> CountConverter | None:
        """Return the converter for calls to `source_key`, or None if they keep their model."""
        if source_key not in self._converters:
            card, converter = self._card, None
            if can_replace_model(card, source_key, self._model):
                target_key = _resolve_alias(card, replace_model(card, source_key, self._model))
                if resolve_model_id(card, source_key) != resolve_model_id(card, target_key):
                    converter = CountConverter(source_key, target_key, card)
            else:
                self._notes.add(
                    f"Calls to {source_key.model} keep their model: exactly one of it and "
                    f"{self._model} is an embedding model."
                )
            self._converters[source_key] = converter
        return self._converters[source_key]

    def _convert_call(self, simulated: SimulatedCall) -> Call:
        call = simulated.call
        converter = self._get_converter(simulated.steady.line_items[0].pricing_key)
        if converter is None:
            return call
        usage, request, summary, remainder_items = simulated.steady, None, None, []
        if simulated.prompt:
            # Without billed input, the cache model prices the converted request by its own sizes.
            usage = replace_counts(usage, INPUT_CATEGORIES, {})
            request = self._convert_request(simulated, simulated.prompt, converter)
            if simulated.calibration and (remainder := simulated.calibration.remainder):
                remainder_items = [LineItem(usage.line_items[0].pricing_key, remainder)]
        else:
            cold_counts = select_input_counts(simulated.cold.line_items[0].counts)
            summary = RequestSummary(cold_counts=converter.convert_counts(cold_counts, 1))
        # A line item of another model, such as an advisor's, stays on that model.
        line_items = [
            LineItem(converter.target_key, converter.convert_counts(item.counts, 1))
            if item.pricing_key == converter.source_key
            else item
            for item in (*usage.line_items, *remainder_items)
        ]
        return call._replace(
            usage=usage._replace(line_items=tuple(line_items), reported_usd=None),
            request=request,
            request_summary=summary,
            metadata=CallMetadata(),
        )

    def _convert_request(
        self, simulated: SimulatedCall, prompt: CachePrompt, converter: CountConverter
    ) -> Request:
        # `prompt.request` has the `cache-partitions` setting applied, which is applied again later.
        request = simulated.call.request or prompt.request
        if any(map(is_media_part, request.parts)):
            self._notes.add(
                "Images and files are converted as a 1024 x 768 image and as PDF pages, because "
                "the baseline does not store their dimensions."
            )
        request = _resize_request(request, prompt, converter.source_model, converter.target_model)
        target_key = converter.target_key
        request = self._convert_cache_options(request, prompt, converter)
        rates = self._card.get_model_rates
        if rates(converter.source_key).provider != rates(target_key).provider:
            request = _remove_cache_partitions(request)
        return request._replace(pricing_key=target_key)

    def _convert_cache_options(
        self, request: Request, prompt: CachePrompt, converter: CountConverter
    ) -> Request:
        """Return `request` with the breakpoints and cache settings that the target accepts."""
        breakpoints = _get_delivered_breakpoints(request, prompt)
        source, target = (
            get_cache_rules(model, request.caching, key.provider)
            for model, key in (
                (converter.source_model, converter.source_key),
                (converter.target_model, converter.target_key),
            )
        )
        self._add_cache_minimum_note(request, prompt, target)
        if source._replace(min_prefix_tokens=0) == target._replace(min_prefix_tokens=0):
            return request._replace(breakpoints=breakpoints)
        settings = {name: value for name, value in request.settings if name not in _CACHE_SETTINGS}
        if target.caching != "marked":
            breakpoints = ()
        elif breakpoints:
            ttls = ("30m", "12h") if target.implicit_ttl else ("5m", "1h")
            breakpoints = tuple(
                (
                    position,
                    ttls[-1] if ttl == STORED_CONTENT_TTL else select_covering_ttl(ttl, ttls),
                )
                for position, ttl in breakpoints
            )
            if target.implicit_ttl:
                # The request has one TTL, and a longer one never follows a shorter one.
                settings["ttl"] = breakpoints[0][1]
                breakpoints = tuple((position, settings["ttl"]) for position, _ in breakpoints)
            self._notes.add(
                f"Cache markers are assumed to be rewritten for {self._model}, each with the "
                "shortest TTL that covers its own."
            )
        elif not target.implicit_ttl:
            self._notes.add(
                f"{self._model} caches only at markers, so requests without one are priced "
                "uncached. Markers that would pay are among the savings."
            )
        return request._replace(breakpoints=breakpoints, settings=tuple(sorted(settings.items())))

    def _add_cache_minimum_note(
        self, request: Request, prompt: CachePrompt, target: CacheRules
    ) -> None:
        """Add a note if the shared prefix is cacheable on the source and too short on `target`."""
        part_count, source_tokens = prompt.measure_shared_prefix()
        target_tokens = request.hidden_token_count + sum(
            part.shared_token_count for part in request.parts[: part_count + 1]
        )
        if (
            "none" not in (prompt.rules.caching, target.caching)
            and source_tokens >= prompt.rules.min_prefix_tokens
            and target_tokens < target.min_prefix_tokens
        ):
            self._notes.add(
                f"{self._model} has a cache minimum of {target.min_prefix_tokens:,} tokens, so "
                "shorter prefixes are not read from its cache."
            )


def _resolve_alias(card: RateCard, pricing_key: PricingKey) -> PricingKey:
    """Return `pricing_key` with the id that selects its cache rules, if the rates are the same."""
    resolved_key = pricing_key._replace(model=resolve_model_id(card, pricing_key))
    rates, resolved_rates = (
        card.get_model_rates(key).bands[0].usd_per_unit for key in (pricing_key, resolved_key)
    )
    return resolved_key if rates == resolved_rates else pricing_key


def _resize_request(
    request: Request, prompt: CachePrompt, source_model: str, target_model: str
) -> Request:
    """Return `request` with its sizes on `target_model`, corrected as `prompt` is by its bill."""
    billed_sizes = [end - start for start, end in pairwise(prompt.offsets)]
    billed_hidden = hidden = request.hidden_token_count
    if request.parts:
        billed_hidden = billed_sizes[0] * hidden // (hidden + request.parts[0].token_count or 1)
        billed_sizes[0] -= billed_hidden
    parts = []
    for part, billed_size in zip(request.parts, billed_sizes, strict=True):
        size = convert_part_tokens(part, source_model, target_model)
        size = round(size * billed_size / part.token_count if part.token_count else size)
        shared_share = part.shared_token_count / part.token_count if part.token_count else 1
        parts.append(part._replace(token_count=size, shared_token_count=int(size * shared_share)))
    # The bill says nothing about the size of a hidden prompt that only the target has.
    target_hidden = convert_hidden_tokens(request, source_model, target_model)
    correction = (billed_hidden - hidden) * min(target_hidden / (hidden or 1), 1)
    return request.replace_parts(parts)._replace(
        hidden_token_count=round(target_hidden + correction)
    )


def _get_delivered_breakpoints(
    request: Request, prompt: CachePrompt
) -> tuple[tuple[int, str], ...]:
    """Return the breakpoints of `request`, after any gateway that adds or removes them."""
    rules, sent = prompt.rules, request.breakpoints
    if rules.caching != "marked" or rules.implicit_ttl:
        return sent
    is_too_short = sent and prompt.offsets[sent[-1][0]] < rules.min_prefix_tokens
    return sent if is_too_short else prompt.breakpoints


def _remove_cache_partitions(request: Request) -> Request:
    """Return `request` with one value for its cache key and route, which another host ignores."""
    positions = {
        i for i, part in enumerate(request.instructions, 1) if part.kind == "cache_partition"
    }
    instructions = [
        part.as_fully_shared()._replace(digest="0") if position in positions else part
        for position, part in enumerate(request.instructions, 1)
    ]
    variants = [variant for variant in request.value_variants if variant[0] not in positions]
    return request._replace(instructions=tuple(instructions), value_variants=tuple(variants))
