"""Messages for savings: the edit to make, and the assumptions behind the amount."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from llm_cost_baseline.explain.edits import LAST_BLOCK, Edit, PartReference
from llm_cost_baseline.explain.part_edits import FIRST_BLOCK_SUFFIX
from llm_cost_baseline.explain.savings import Saving
from llm_cost_baseline.records.request import Part
from llm_cost_baseline.records.verdict import FeatureCost
from llm_cost_baseline.report.costs import Cost
from llm_cost_baseline.report.escaping import mark_as_literal
from llm_cost_baseline.util.formatting import format_count, format_quantity

_MAX_LISTED_PARTS = 8
_VOLATILE_VALUE_TEXTS = {
    "id": "generated id",
    "path": "temporary path",
    "order": "part that changes order",
}
_QUALITY_ASSUMPTION = "response quality is unchanged"
# By action: what to change, and what the saving assumes.
_EDIT_TEMPLATES = {
    "deliver": (
        "Find out why billed usage shows no caching: look for a gateway that strips the markers, "
        "or a prefix just under the model's minimum.",
        "",
    ),
    "steady": (
        "Take the {value} out of {parts} and send it at the end of the newest user message.",
        "the rest of {parts} never changes",
    ),
    "key": ("Use one {parts} for all these calls.", ""),
    "sort": ("Send the same tools on every call, sorted by name and with sorted keys.", ""),
    "move": (
        "Move {parts} after {after}, with any marker.",
        f"{_QUALITY_ASSUMPTION} in that order",
    ),
    "split": (
        "Split {parts} into two blocks where it starts to differ, after about {tokens} tokens.",
        "",
    ),
    "append": (
        "Stop rewriting {parts} between turns, and only append to the history.",
        "the longer history fits the context window",
    ),
    "mark": ("Put a cache marker ({marker}) on {parts}.", ""),
    "unmark": ("Remove the cache marker from {parts}, where it costs more than it saves.", ""),
    "explicit": (
        "Set `prompt_cache_options.mode` to `explicit`, so that the newest message is not written "
        "to the cache.",
        "",
    ),
    "ttl": ("Set the `ttl` of the marker on {parts} to `{detail}`.", ""),
    "request-ttl": ("Set `prompt_cache_options.ttl` to `{detail}`.", ""),
    "drop-tools": (
        "Stop sending {parts} ({tokens} tokens), or load them on demand. No test uses them.",
        "production does not need them either",
    ),
    "halve-tools": (
        "Shorten {parts} to half, which removes {tokens} tokens from each call.",
        f"{_QUALITY_ASSUMPTION} with shorter definitions",
    ),
}


class SavingAdvice(NamedTuple):
    """A described saving. `cost` is monthly, or per test if the feature has no volume."""

    feature: str
    feature_label: str
    actions: Sequence[str]
    cost: Cost
    instructions: str
    assumptions: str
    # The 1-based index in its plan, whose earlier steps it assumes. 0 if it is the only step.
    step: int
    is_in_total: bool


def describe_savings(
    feature: str,
    feature_label: str,
    cost: FeatureCost,
    plans: Iterable[Sequence[Saving]],
    describe_part: Callable[[Part], str] | None,
) -> list[SavingAdvice]:
    """Return a `SavingAdvice` for each saving in `plans`.

    `describe_part` names the prompt that a saving applies to. It is None if there is only one.
    """
    advice_list = []
    for plan in plans:
        for step, saving in enumerate(plan, 1):
            instructions, edit_assumptions = zip(
                *(_get_edit_instruction_and_assumption(edit, saving) for edit in saving.edits),
                strict=True,
            )
            assumptions = [*edit_assumptions, *_iter_assumptions(saving, cost)]
            if step > 1:
                assumptions.insert(
                    0, "step 1 is applied" if step == 2 else "the earlier steps are applied"
                )
            if saving.edits[0].action == "move" and instructions[1:]:
                instructions = (
                    instructions[0],
                    "Then, counting blocks in their new order:",
                    *instructions[1:],
                )
            scope = [_describe_affected_calls(saving, describe_part)] if describe_part else []
            advice = SavingAdvice(
                feature=feature,
                feature_label=feature_label,
                actions=[edit.action for edit in saving.edits],
                cost=Cost(saving.usd, is_monthly=cost.monthly_runs is not None),
                instructions=" ".join([*scope, *instructions]),
                assumptions=f"Assumes that {'; '.join(dict.fromkeys(filter(None, assumptions)))}.",
                step=step if plan[1:] else 0,
                is_in_total=not (saving.is_speculative or cost.test_only),
            )
            advice_list.append(advice)
    return advice_list


def _describe_affected_calls(saving: Saving, describe_part: Callable[[Part], str]) -> str:
    request = saving.prompt.request
    largest = max(request.instructions, key=lambda part: part.token_count, default=None)
    description = (
        f"{mark_as_literal(describe_part(largest))} "
        f"of about {format_count(largest.token_count)} tokens"
        if largest
        else ""
    )
    model = mark_as_literal(request.pricing_key.model)
    return f"For the calls to {model} with {description or 'no system prompt'}:"


def _get_edit_instruction_and_assumption(edit: Edit, saving: Saving) -> tuple[str, ...]:
    """Return the instruction for `edit` and its assumption, which may be empty."""
    is_openai = bool(saving.prompt.rules.implicit_ttl)
    key: str = edit.action
    partitions = {p.name for p in saving.prompt.request.instructions if p.kind == "cache_partition"}
    if key == "steady" and edit.parts[0].name in partitions:
        key = "key"
    elif key == "ttl" and is_openai:
        key = "request-ttl"
    *labels, last = [*map(_format_part_reference, edit.parts[:_MAX_LISTED_PARTS])] or [""]
    if omitted := edit.parts[_MAX_LISTED_PARTS:]:
        labels, last = [*labels, last], f"{format_count(len(omitted))} more"
    values = {
        "parts": f"{', '.join(labels)} and {last}" if labels else last,
        "after": edit.after_part and _format_part_reference(edit.after_part),
        "tokens": format_count(edit.tokens),
        "detail": edit.detail,
        "value": _VOLATILE_VALUE_TEXTS.get(edit.detail, "current time"),
        "marker": "`prompt_cache_breakpoint`" if is_openai else "`cache_control` or `cachePoint`",
    }
    return tuple(template.format_map(values) for template in _EDIT_TEMPLATES[key])


def _format_part_reference(reference: PartReference) -> str:
    if reference == LAST_BLOCK:
        return reference.name
    if reference.name.endswith(FIRST_BLOCK_SUFFIX):
        return "the first of the two"
    return mark_as_literal(reference.name) + (
        f" (message block {reference.block_number})" if reference.block_number else ""
    )


def _iter_assumptions(saving: Saving, cost: FeatureCost) -> Iterator[str]:
    if saving.is_speculative:
        yield (
            "what differs between the tests differs in every run, in which case the feature costs "
            "more than is shown here"
        )
    if saving.edits[0].action.endswith("-tools"):
        return
    if cost.run_count > 1:
        yield "production runs share the prefix that the tests share"
    else:
        yield "the instructions are the same in every run, which one test cannot show"
    if any(edit.detail in ("5m", "30m") for edit in saving.edits):
        yield "a run never pauses for longer than the new TTL"
    if cost.monthly_runs is None:
        yield "the feature has enough traffic to keep its cache warm"
    else:
        yield f"{format_quantity(cost.monthly_runs, 'run')} a month arrive at random, day and night"
