"""`llm-cost explain`: break down the baseline's cost, and rank possible savings."""

import argparse
import difflib
import json
import textwrap
from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any

from llm_cost_baseline.commands import get_terminal_width_and_colour
from llm_cost_baseline.commands.gate import add_baseline_argument, open_project
from llm_cost_baseline.commands.rates import format_missing_price_error
from llm_cost_baseline.errors import InputError
from llm_cost_baseline.explain.baseline_conversion import BaselineConverter
from llm_cost_baseline.explain.prompt_sources import find_prompt_sources
from llm_cost_baseline.gate.pipeline import GateContext
from llm_cost_baseline.pricing.catalog import load_overlay, load_price_list
from llm_cost_baseline.pricing.rate_card import RateCard
from llm_cost_baseline.records.baseline import Baseline
from llm_cost_baseline.records.categories import INPUT, to_json_number
from llm_cost_baseline.records.money import format_decimal as digits
from llm_cost_baseline.records.session import get_node_file
from llm_cost_baseline.records.usage import PricingKey
from llm_cost_baseline.records.verdict import FeatureCost
from llm_cost_baseline.report.breakdown import (
    FeatureBreakdown,
    build_breakdowns,
    compute_monthly_totals,
    get_feature_total,
    rank_savings,
    sum_monthly_costs,
)
from llm_cost_baseline.report.console import BOLD, DIM, GREEN, Console
from llm_cost_baseline.report.costs import Cost, CostPair
from llm_cost_baseline.report.escaping import escape_log_line, mark_as_literal, render_plain_text
from llm_cost_baseline.report.explain import (
    ModelComparison,
    build_part_table,
    compute_cost_per_test,
    describe_methodology,
    format_breakdown_label,
    format_feature_total,
    format_saving_title,
    format_title,
    mark_words_as_literal,
    summarize_features,
)
from llm_cost_baseline.report.findings import describe_cause
from llm_cost_baseline.report.history import read_baseline_git_history
from llm_cost_baseline.report.html_page import render_page
from llm_cost_baseline.report.tables import Row, Table
from llm_cost_baseline.util.file_io import ensure_writable, write_atomically
from llm_cost_baseline.util.formatting import format_count, format_quantity
from llm_cost_baseline.util.gc_tuning import reduce_gc_frequency

# Limits on terminal output for a whole suite. A single feature is shown in full.
_MAX_RANKED_FEATURES, _MAX_DETAILED_FEATURES, _MAX_PARTS, _MAX_SAVINGS = 20, 5, 8, 10
_MIN_LABEL_WIDTH = 14


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("feature", nargs="?", metavar="FEATURE", help="default: all features")
    parser.add_argument(
        "--model", metavar="NAME", help="price the baseline's requests on this model"
    )
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.add_argument("--html", type=Path, metavar="PATH", help="also write an HTML report")
    add_baseline_argument(parser)


@reduce_gc_frequency()
def run_command(arguments: argparse.Namespace) -> int:
    project, feature_name = open_project(arguments), arguments.feature
    baseline, settings, card = project.baseline, project.settings, project.rate_card
    if feature_name is not None and feature_name not in baseline.features:
        close_matches = difflib.get_close_matches(feature_name, baseline.features, n=1, cutoff=0)
        hint = "".join(f" Did you mean {match!r}?" for match in close_matches)
        raise InputError(
            escape_log_line(f"{project.baseline_path} has no feature {feature_name!r}.{hint}")
        )
    if arguments.html:
        ensure_writable(arguments.html)
        if arguments.html.resolve() == project.baseline_path.resolve():
            raise InputError(f"{arguments.html} is the baseline. Give --html another path.")
    context, comparison = GateContext.from_baselines(Baseline(), baseline, settings, card), None
    names = [row for row in context.runs if feature_name in (None, settings.get_row_feature(row))]
    sources = _find_sources(project.root, context, names)
    if arguments.model is not None:
        context, comparison = _move_to_model(context, arguments.model, names)
    features = build_breakdowns(context, names, sources)
    if arguments.html:
        history = read_baseline_git_history(project.baseline_path, settings, card, feature_name)
        write_atomically(arguments.html, render_page(features, comparison, history, card).encode())
    if arguments.json:
        print(json.dumps(_build_json_document(features, comparison, card), indent=2))
    else:
        print(_render_text(features, comparison, card))
    return 0


def _find_sources(root: Path, context: GateContext, names: Sequence[str]) -> dict[str, str]:
    """Return, by digest, the source locations of the system prompts of the features `names`."""
    runs = [run for name in names for run in context.runs[name]]
    prompts = (call.prompt for run in runs for call in run.calls if call.prompt)
    parts = (part for prompt in prompts for part in prompt.request.instructions)
    return find_prompt_sources(root, parts, {get_node_file(run.pair.node_id) for run in runs})


def _move_to_model(
    context: GateContext, model: str, names: Sequence[str]
) -> tuple[GateContext, ModelComparison]:
    """Return `context` with the features `names` on `model`, and what they cost before."""
    _validate_model(model, context.rate_card)
    converter = BaselineConverter(model, context.rate_card)
    converted_context = converter.convert_context(context, names)
    costs = {name: context.compute_cost(name, context.runs[name]) for name in names}
    return converted_context, ModelComparison(model, list(converter.iter_notes()), costs)


def _validate_model(model: str, card: RateCard) -> None:
    """Raise InputError if `model` has no input rate in `card`."""
    if not model.strip():
        raise InputError("--model needs a model id, such as claude-haiku-4-5.")
    rates = card.get_model_rates(PricingKey(model))
    if INPUT in rates.bands[0].rates:
        return
    catalogs = filter(None, map(load_price_list().get_provider_catalog, load_overlay().vendors))
    known_models = [name for catalog in catalogs for name in catalog.get_model_names()]
    close_matches = difflib.get_close_matches(model, known_models, n=1, cutoff=0.8)
    hint = "".join(f"\n\nDid you mean {match!r}?" for match in close_matches if match != model)
    raise InputError(f"--model: {format_missing_price_error(PricingKey(model), rates)}{hint}")


def _render_text(
    features: Sequence[FeatureBreakdown], comparison: ModelComparison | None, card: RateCard
) -> str:
    width, has_colour = get_terminal_width_and_colour()
    console, is_suite = Console(width, has_colour), len(features) > 1
    summary = summarize_features(features, comparison)
    console.add_paragraph(f"{format_title(comparison)}: {summary}", BOLD)
    for assumption in comparison.assumptions if comparison else ():
        console.add_paragraph(escape_log_line(assumption), hanging_indent=2)
    if is_suite:
        console.add_blank_line()
        console.add_table(_build_ranking_table(features[:_MAX_RANKED_FEATURES], comparison, width))
    for feature in features[:_MAX_DETAILED_FEATURES]:
        console.add_blank_line()
        console.add_paragraph(
            f"{format_breakdown_label(feature)}: {format_feature_total(feature, comparison)}",
            BOLD,
        )
        if feature.label != feature.name:
            console.add_paragraph(mark_as_literal(feature.name), DIM, indent=2)
        console.add_table(build_part_table(feature, _MAX_PARTS if is_suite else None), indent=2)
        for note in feature.iter_missing_data_notes():
            console.add_paragraph(note, indent=2, hanging_indent=2)
    limit = _MAX_SAVINGS if is_suite else None
    if waste := [
        f"{mark_words_as_literal(f.label)}: {each}"
        for f in features
        for each in f.iter_waste_messages()
    ]:
        console.add_blank_line()
        console.add_paragraph("Cache waste:", BOLD)
        for line in waste[:limit]:
            console.add_paragraph(line, indent=2, hanging_indent=2)
    savings = rank_savings(features)
    console.add_blank_line()
    console.add_paragraph("Savings, largest first:" if savings else "No saving was found.", BOLD)
    for advice in savings[:limit]:
        console.add_blank_line()
        console.add_paragraph(format_saving_title(advice), GREEN, indent=2)
        console.add_paragraph(advice.instructions, indent=4)
        console.add_paragraph(advice.assumptions, DIM, indent=4)
    console.add_blank_line()
    if features[_MAX_DETAILED_FEATURES:] or (limit and max(len(savings), len(waste)) > limit):
        console.add_paragraph(
            "`--html` and `--json` hold all "
            f"{format_quantity(len(features), 'feature')}, with all their "
            "waste and savings. `llm-cost explain FEATURE` shows one in full."
        )
    console.add_paragraph(describe_methodology(card), DIM)
    return console.get_text()


def _build_ranking_table(
    features: Sequence[FeatureBreakdown], comparison: ModelComparison | None, width: int
) -> Table:
    """Return a row for each of `features`, with its label wrapped between words to fit `width`."""
    has_unpriced_feature = any(feature.cost.steady.unpriced for feature in features)
    rows: list[Row] = [
        (
            feature.label + " (test only)" * feature.cost.test_only,
            format_count(round(feature.input_tokens_per_test)) if has_unpriced_feature else "",
            str(compute_cost_per_test(feature)),
            *_format_monthly_cells(feature),
            *_format_comparison_cells(feature, comparison),
        )
        for feature in features
    ]
    header: Row = (
        "Feature",
        "Input tokens",
        "Per test",
        "Monthly runs",
        "Monthly",
        "Now",
        "Change",
    )
    header, rows, _ = Table(header, rows).drop_empty_columns()
    columns = zip(header[1:], *(row[1:] for row in rows), strict=True)
    figures_width = sum(max(map(len, [*title.split(), *cells])) + 2 for title, *cells in columns)
    wrapper = textwrap.TextWrapper(
        max(width - figures_width, _MIN_LABEL_WIDTH),
        subsequent_indent="  ",
        break_long_words=False,
        break_on_hyphens=False,
    )
    wrapped_rows: list[Row] = []
    for label, *cells in rows:
        first_line, *other_lines = map(
            mark_as_literal, wrapper.wrap(escape_log_line(label)) or [""]
        )
        wrapped_rows += [
            (first_line, *cells),
            *((line, *[""] * len(cells)) for line in other_lines),
        ]
    return Table(header, wrapped_rows)


def _format_monthly_cells(feature: FeatureBreakdown) -> tuple[str, str]:
    """Return the "Monthly runs" and "Monthly" table cells for `feature`."""
    monthly_runs = feature.cost.monthly_runs
    return ("-", "-") if monthly_runs is None else (format_count(monthly_runs), str(feature.total))


def _format_comparison_cells(
    feature: FeatureBreakdown, comparison: ModelComparison | None
) -> tuple[str, str]:
    """Return the "Now" and "Change" table cells for `feature`."""
    if comparison is None:
        return "", ""
    before = get_feature_total(comparison.baseline_costs[feature.name])
    return str(before), CostPair(before, feature.total).ratio_text


def _build_json_document(
    features: Sequence[FeatureBreakdown], comparison: ModelComparison | None, card: RateCard
) -> dict[str, Any]:
    monthly_cost, monthly_savings = compute_monthly_totals(features) or (None, None)
    savings = [
        {
            "feature": saving.feature,
            "actions": saving.actions,
            "usd": _serialize_usd(saving.cost),
            "per": _get_cost_unit(saving.cost),
            "step": saving.step or 1,
            "in_total": saving.is_in_total and saving.cost.is_monthly,
            "change": render_plain_text(saving.instructions),
            "assumes": render_plain_text(saving.assumptions),
        }
        for saving in rank_savings(features)
    ]
    return {
        "prices": {"version": card.version, "date": card.date},
        "monthly_usd": _serialize_usd(monthly_cost),
        "monthly_savings_usd": _serialize_usd(monthly_savings),
        "features": {feature.name: _serialize_feature(feature) for feature in features},
        "savings": savings,
        **(_serialize_comparison(comparison) if comparison else {}),
    }


def _serialize_comparison(comparison: ModelComparison) -> dict[str, Any]:
    costs = comparison.baseline_costs
    return {
        "what_if": {"model": comparison.model, "assumes": comparison.assumptions},
        "actual": {
            "monthly_usd": _serialize_usd(sum_monthly_costs(costs.values())),
            "features": {name: _serialize_amounts(cost) for name, cost in costs.items()},
        },
    }


def _serialize_amounts(cost: FeatureCost) -> dict[str, Any]:
    return {
        "steady_usd": _serialize_usd(cost.steady_usd),
        "monthly_runs": cost.monthly_runs,
        "monthly_usd": _serialize_usd(cost.monthly_usd),
    }


def _serialize_feature(feature: FeatureBreakdown) -> dict[str, Any]:
    cost = feature.cost
    parts = [
        {
            "part": part.name,
            **{
                key: value
                for key, value in (("source", part.source), ("digest", part.digest))
                if value
            },
            "tokens": to_json_number(round(Decimal(feature.tokens.get(part, 0)), 1)),
            "usd": {category: _serialize_usd(usd) for category, usd in amounts.items()},
        }
        for part, amounts in feature.parts.items()
    ]
    return {
        **_serialize_amounts(cost),
        "test_only": cost.test_only,
        "output_measured": not cost.billed.input_only,
        "calls_without_usage": to_json_number(cost.steady.calls_without_usage),
        "unpriced": sorted(cost.steady.unpriced),
        "per": _get_cost_unit(feature.total),
        "categories": {
            category: _serialize_usd(usd) for category, usd in feature.cost_by_category.items()
        },
        "parts": parts,
        "waste": [
            {
                "kind": cause.kind,
                "cause": describe_cause(cause),
                "steady_usd": _serialize_usd(cause.usd),
            }
            for cause in feature.waste
        ],
    }


def _get_cost_unit(cost: Cost) -> str:
    return "month" if cost.is_monthly else "test"


def _serialize_usd(amount: Cost | Decimal | None) -> str | None:
    """Return `amount` as a decimal string, or None if it is missing or incomplete."""
    if isinstance(amount, Cost):
        amount = amount.usd if amount.is_complete else None
    return None if amount is None else digits(round(amount, 10))
