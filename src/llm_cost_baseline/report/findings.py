"""Messages for findings, causes and fixes. They contain user-supplied names, never prompt text."""

from decimal import Decimal

from llm_cost_baseline.records.call import FailedResponse
from llm_cost_baseline.records.categories import TOKEN_CATEGORIES, Count
from llm_cost_baseline.records.verdict import Cause, Finding
from llm_cost_baseline.report.escaping import format_name_list, mark_as_literal, render_plain_text
from llm_cost_baseline.util.formatting import (
    format_count,
    format_monthly_usd,
    format_percent,
    format_quantity,
    format_relative_change,
    format_usd,
)

_PART_DETAIL_TEXTS = {
    "twice": "is sent twice",
    "base64": "contains base64 as text",
    "indented": "contains indented JSON",
    "escaped": "contains escaped JSON",
    "reordered": "has the same words in another order",
    "image": "has another size or detail setting",
    "longer": "asks for longer responses, or drops a request for short ones",
    "unsized": "refers to content of unknown size",
}
_VOLATILE_VALUE_TEXTS = {
    "clock": "a timestamp",
    "frozen": "a timestamp (frozen in the test)",
    "id": "an id",
    "path": "a temporary path",
}
_FIXED_CAUSE_TEXTS = {
    "stuck": "the conversation grows past its last cache marker",
    "cold-start": "the prompt was written to the cache and never read back",
    "unpredicted": "the billed usage lacks cache reads that the request should get",
    "overlap": "the calls overlap, so each one writes the prompt to an empty cache",
    "markers": "the cache markers changed",
    "reuse": "the text that repeats between calls changed",
    "billed-size": "the billed input changed by more than the request's size explains",
    "sampling": "the requests are unchanged, so the model's sampling is the likely cause",
    "edited-counts": "the response's counts changed although the request did not",
}
# Looked up by a cause's kind and subject, then by kind and detail, then by kind alone.
_CAUSE_FIXES = {
    ("part", "twice"): "Send one copy.",
    ("part", "base64"): "Send the data as an image or a file, or leave it out.",
    ("part", "indented"): "Remove the indentation, and use compact separators.",
    ("part", "escaped"): "Encode it once, with `ensure_ascii=False`.",
    (
        "part",
        "reordered",
    ): "If it is built from a set, sort that, so that it is equal in every process.",
    ("part", "image"): "Send a smaller image, or pass `detail=low` where the provider has it.",
    ("varies", "prompt_cache_key"): "Use one key for all calls that share a prompt.",
    ("varies", "input"): (
        "Move it after the cache marker. If production has only a few values, set "
        "`cache-partitions`."
    ),
    ("varies", "order"): "Sort them.",
    ("varies", ""): "Put the shared text first, and what varies after it and its cache marker.",
    ("short", ""): "Move the marker later, or put more of the shared text before it.",
    ("unmarked", "breakpoint"): "Put a `prompt_cache_breakpoint` after the shared text.",
    ("unmarked", ""): "Put a cache marker (`cache_control`, or a `cachePoint`) on that part.",
    ("stuck", ""): "Put a marker (`cache_control`, or a `cachePoint`) on the last message too.",
    ("rewritten", ""): "Only append to the history.",
    ("cold-start", ""): "If it was only cold, run or record the test again while it is warm.",
    ("overlap", ""): "Wait for the first response before sending the other calls.",
    ("long-context", ""): "Keep each prompt under the threshold.",
    ("unpredicted", ""): "Look for a gateway that strips cache markers or changes provider.",
    ("sampling", "unmeasured"): (
        "To measure the noise, save five run files with `--llm-cost-save` and pass them to "
        "`llm-cost update`."
    ),
}
_MISSING_PRICE_FIX = (
    "Add a price or an alias in the settings, or a `model` for a test double without one."
)
_FINDING_FIXES = {
    "unmetered": (
        "Look for a timeout, a stream that is not read to its end, or an OpenAI stream without "
        "include_usage."
    ),
    "no-rate": _MISSING_PRICE_FIX,
    "counts-only": _MISSING_PRICE_FIX,
    "lower-bound": "For mocked calls, set `output-tokens`.",
    "unused-feature": "If it was renamed, rename its table in the settings too.",
    "silent": "If a test double now replaces the SDK, call record_request() from it.",
    "not-covered": "Add a test with llm_simulator. `pytest --llm-cost-coverage` shows how.",
    "shard-missing": "Pass every shard's run file, or `--partial`.",
    "no-calls": "Mock the SDK instead, or call record_request() from your test double.",
}
_MAX_CAUSES = 3


def describe_finding(finding: Finding) -> str:
    """Return one plain-text line with the fact, causes and fixes of `finding`."""
    sentences = [format_finding_observation(finding), get_finding_fix(finding)]
    for cause in finding.causes[:_MAX_CAUSES]:
        sentences += [
            f"{append_source_location(format_cause(cause), cause)}.",
            get_cause_fix(cause),
        ]
    return render_plain_text(" ".join(filter(None, sentences)))


def describe_cause(cause: Cause) -> str:
    """Return one plain-text line with `cause` and its source location."""
    return render_plain_text(append_source_location(format_cause(cause), cause))


def append_source_location(message: str, cause: Cause) -> str:
    """Return `message` with the trigger of `cause`, and its call sites or source line."""
    location = cause.source and mark_as_literal(cause.source)
    if cause.call_sites:
        location = f"sent from {format_name_list(cause.call_sites)}"
    edits = ""
    other_edits = [each for each in cause.edit_locations if each not in cause.call_sites]
    if other_edits and not cause.source:
        noun = "edits" if len(other_edits) > 1 else "edit"
        edits = f"after the {noun} at {format_name_list(other_edits)}"
    trigger = cause.trigger and _format_trigger(cause.trigger)
    return ", ".join(filter(None, (message, trigger, location, edits)))


def _format_trigger(failure: FailedResponse) -> str:
    if failure.status:
        model = failure.pricing_key.model
        return f"after HTTP {failure.status}" + (f" from {mark_as_literal(model)}" if model else "")
    limit = failure.output_limit
    return "after a response truncated at " + (
        f"its limit of {format_quantity(limit, 'token')}" if limit else "the model's limit"
    )


def get_finding_fix(finding: Finding) -> str:
    return _FINDING_FIXES.get(finding.kind, "")


def get_cause_fix(cause: Cause) -> str:
    if cause.trigger and cause.trigger.status:
        return "Fix the request that failed, so that no retry or fallback is needed."
    if cause.trigger:
        return "Raise the output limit, so that the first response is complete."
    if cause.detail == "twice" and cause.part_kind in ("user_text", "response_text"):
        return "Send one copy. With `previous_response_id`, send only the new message."
    for key in (cause.subject, cause.detail, ""):
        if (cause.kind, key) in _CAUSE_FIXES:
            return _CAUSE_FIXES[cause.kind, key]
    return ""


def format_finding_observation(finding: Finding) -> str:
    """Return a sentence that states what the rule of `finding` observed, with marked names."""
    before, after = finding.before or 0, finding.after or 0
    tests, subject = format_quantity(len(finding.tests), "test"), mark_as_literal(finding.subject)
    scope = f" in {tests}" if len(finding.tests) > 1 else ""
    match finding.kind:
        case "reads-lost":
            if (count := len(finding.tests)) > 1:
                reads = (round(side / count) for side in (before, after))
                return f"cache reads {_format_before_after(*reads)} tokens per test."
            return f"cache reads {_format_before_after(before, after)} tokens."
        case "random-misses":
            calls = format_quantity(after, "call")
            return f"{calls} missed the provider's automatic cache, which happens at random."
        case "hit-rate":
            return f"cache hit rate {format_percent(before)} -> {format_percent(after)}."
        case "output-share":
            shares, tokens = (
                f"{format_percent(before)} -> {format_percent(after)}",
                finding.counts or (0, 0),
            )
            return f"output's share of cost {shares} ({_format_before_after(*tokens)} tokens)."
        case "category" | "cold-category":
            return _format_category_observation(finding)
        case "call-count":
            counts = _format_before_after(before, after)
            return f"calls {counts}, and the output of the added calls is not measured."
        case "unmetered":
            counts = _format_before_after(before, after)
            return f"calls without full usage {counts}, which may still be billed."
        case "max-usd":
            cost, budget = format_usd(Decimal(after)), format_usd(Decimal(before))
            excess = f" by {format_usd(Decimal(after - before))}" if cost == budget else ""
            return f"a test costs {cost}, over max-usd {budget}{excess}."
        case "max-monthly-usd":
            cost, budget = format_monthly_usd(Decimal(after)), format_monthly_usd(Decimal(before))
            excess = f" by {format_usd(Decimal(after - before))}" if cost == budget else ""
            owner = "the feature costs" if finding.feature else "all features cost"
            return f"{owner} {cost} a month, over max-monthly-usd {budget}{excess}."
        case "max-calls":
            calls = format_quantity(after, "call")
            return f"{subject} makes {calls}, over max-calls {format_count(before)}{scope}."
        case "max-input-tokens":
            limit = f"max-input-tokens {format_count(before)}{scope}"
            return f"{subject} sends {format_quantity(after, 'token')} in a request, over {limit}."
        case "unverified" if finding.subject == "max-input-tokens":
            return f"a request has an unknown size{scope}, so max-input-tokens cannot be verified."
        case "unverified":
            return f"a call has no rate or no usage, so {finding.subject} cannot be verified."
        case "lower-bound":
            return f"some output is not measured, so {finding.subject} is judged on a lower bound."
        case "no-volume":
            features = format_name_list(finding.subject.split("\n"))
            return (
                f"the budget max-monthly-usd omits the features without monthly-runs: {features}."
            )
        case "unused-feature":
            return "no call belongs to this feature, so its volume and budgets have no effect."
        case "min-cache-hit-rate":
            # Rounded down, so that a breach never reads "80% is under 80%".
            hit_rate = format_percent(Decimal(int(after * 1000)) / 1000)
            return (
                f"cache hit rate {hit_rate} is under min-cache-hit-rate {format_percent(before)}."
            )
        case "saving":
            costs = f"{format_usd(Decimal(before))} -> {format_usd(Decimal(after))}"
            return f"{costs} per test. Until the baseline has the saving, it can be lost unnoticed."
        case "reverted":
            return (
                f"the edit at {mark_as_literal(finding.subject)} reverts one that the baseline "
                "lacks. If that was a saving, it is lost."
            )
        case "moved":
            return "text moved between parts. Until an update, it can obscure later causes."
        case "renamed":
            return "the baseline has these calls under another feature's name."
        case "stale":
            return f"requests changed{scope}, and no new response shows the effect on output."
        case "drifted":
            return f"requests{scope} differ from their recordings, so their cost is estimated."
        case "refused":
            calls = format_quantity(after, "call")
            return f"a cassette or a mock had no response for {calls}, but the test passed."
        case "edited":
            return f"the prompt changed{scope}: input cost checked, output not measured."
        case "no-rate":
            return f"no rate for {subject}."
        case "counts-only":
            return f"no rate for {subject}, so only counts are compared."
        case "silent":
            return f"{tests} passed without the model calls that the baseline has."
        case "crashed":
            return f"worker {subject} crashed, so calls may be missing."
        case "shard-missing":
            return f"no session executed {tests} of the baseline, so a shard seems to be missing."
        case "all-skipped":
            return "every selected baseline test was skipped, so nothing was compared."
        case "none-matched":
            return "no test of this session is in the baseline, so nothing was compared."
        case "no-calls":
            return "tests make no model call, or mock an SDK wrapper."
        case "empty-pattern":
            return f"the `tests` pattern {subject} matches no test."
        case "new-feature":
            return "not in the baseline, so it is not gated yet."
        case "new-tests":
            return "none of these tests is in the baseline, so they are not gated yet."
        case "not-covered":
            sources = finding.subject.split("\n")
            return (
                f"no test sends {format_quantity(len(sources), 'edited prompt')} "
                f"({format_quantity(after, 'token')}): {format_name_list(sources)}."
            )
        case "waste":
            return f"better use of the cache would save {format_usd(Decimal(after))} per test."


def format_cause(cause: Cause) -> str:
    """Return a phrase that describes `cause`, with marked names and no source location."""
    part = mark_as_literal(cause.subject)
    match cause.kind:
        case "part" if cause.detail == "moved":
            parts = "system blocks" if cause.part_kind == "system" else "tools"
            return f"the order of the {parts} changed, from {part} on"
        case "part" if cause.before == cause.after:
            return f"{part} {_PART_DETAIL_TEXTS.get(cause.detail, 'was reworded')}"
        case "part":
            return append_part_detail(
                f"{part} {_format_before_after(cause.before, cause.after)} tokens", cause
            )
        case "setting" if cause.before or cause.after:
            values = _format_before_after(cause.before or "default", cause.after or "default")
            return f"{part} {values}"
        case "setting":
            return f"{part} changed"
        case "output":
            return f"output {_format_before_after(cause.before, cause.after)} tokens"
        case "long-context":
            return (
                f"the prompt crosses {_format_value(cause.after)} tokens, which changes its rates"
            )
        case "calls" if cause.before == cause.after:
            return "other calls replace some of the baseline's"
        case "calls":
            return f"calls {_format_before_after(cause.before, cause.after)}"
        case "varies":
            return _format_volatile_cause(cause)
        case "short":
            minimum = f"the model's minimum of {_format_value(cause.before)} tokens"
            return f"the prompt up to {part} is under {minimum}, so it is not cached"
        case "unmarked":
            return (
                f"about {_format_value(cause.after)} tokens up to {part} repeat and are not cached"
            )
        case "rewritten":
            return f"{part} is rewritten between turns"
        case "diagnosed":
            return f"the provider gives the reason for the miss as {mark_as_literal(cause.detail)}"
        case _:
            return _FIXED_CAUSE_TEXTS[cause.kind]


def append_part_detail(message: str, cause: Cause) -> str:
    return (
        f"{message}, and {_PART_DETAIL_TEXTS[cause.detail]}"
        if cause.detail in _PART_DETAIL_TEXTS
        else message
    )


def _format_category_observation(finding: Finding) -> str:
    count_before, count_after = finding.counts or (0, 0)
    counts = _format_before_after(count_before, count_after) + (
        " tokens" if finding.subject in TOKEN_CATEGORIES else ""
    )
    cache_state = " from an empty cache" if finding.kind == "cold-category" else ""
    before, after = finding.before, finding.after
    if before is None or after is None:
        increase = _format_increase_and_tolerance(count_before, count_after, finding)
        return f"{finding.subject} {counts}{cache_state} ({increase})."
    if not round(count_before, 3):
        before = 0  # Only a cache that almost never expires had this category.
    detail = _format_increase_and_tolerance(before, after, finding) + (
        "" if count_before == count_after else f"; {counts}"
    )
    cost = f"{format_usd(Decimal(before))} -> {format_usd(Decimal(after))}"
    return f"{finding.subject} cost {cost}{cache_state} ({detail})."


def _format_increase_and_tolerance(before: Count, after: Count, finding: Finding) -> str:
    if not before:
        return "new"
    return (
        f"{format_relative_change(before, after)}, tolerance "
        f"{format_percent(finding.tolerance or 0)}"
    )


def _format_volatile_cause(cause: Cause) -> str:
    part = mark_as_literal(cause.subject)
    if cause.detail == "input":
        return f"{part} holds test input or a generated value, which differs in production"
    if cause.part_kind == "cache_partition":
        return f"{part} changes between calls"
    if cause.detail == "order":
        return f"the tools or their keys change order between calls, from {part} on"
    if cause.detail not in _VOLATILE_VALUE_TEXTS:
        return f"{part} differs between calls, before text that they could share"
    offset_text = "" if cause.value_offset is None else f" at character {cause.value_offset}"
    return f"{part} changes on every call{offset_text}, {_VOLATILE_VALUE_TEXTS[cause.detail]}"


def _format_value(value: Count | str) -> str:
    return mark_as_literal(value) if isinstance(value, str) else format_count(value)


def _format_before_after(before: Count | str, after: Count | str) -> str:
    return f"{_format_value(before)} -> {_format_value(after)}"
