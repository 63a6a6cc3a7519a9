"""`llm-cost compare`: compare the baseline with production usage, and fit its settings."""

import argparse

from llm_cost_baseline.commands import get_terminal_width_and_colour
from llm_cost_baseline.commands.gate import add_baseline_argument, open_project
from llm_cost_baseline.commands.price import (
    add_usage_file_arguments,
    create_usage_reader,
    parse_positive_decimal,
    report_read_errors,
)
from llm_cost_baseline.errors import InputError
from llm_cost_baseline.gate.pipeline import GateContext
from llm_cost_baseline.pricing.accumulator import combine_totals
from llm_cost_baseline.production.output import (
    format_headline,
    write_comparisons,
    write_fitted_settings,
    write_untested_spend,
)
from llm_cost_baseline.production.period import ObservedPeriod
from llm_cost_baseline.production.settings_fit import fit_settings
from llm_cost_baseline.production.usage_index import (
    UsageIndex,
    index_baseline_usage,
    match_production_to_tests,
)
from llm_cost_baseline.records.baseline import Baseline
from llm_cost_baseline.report.console import BOLD, Console
from llm_cost_baseline.report.costs import get_cost
from llm_cost_baseline.usage_files.aggregation import (
    CostSummaryBuilder,
)
from llm_cost_baseline.usage_files.output import write_report_footer


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_usage_file_arguments(parser)
    parser.add_argument(
        "--days",
        type=parse_positive_decimal,
        metavar="N",
        help="days that the files cover (default: from their timestamps)",
    )
    add_baseline_argument(parser)


def run_command(arguments: argparse.Namespace) -> int:
    project = open_project(arguments)
    context = GateContext.from_baselines(
        Baseline(), project.baseline, project.settings, project.rate_card
    )
    tests = index_baseline_usage(context)
    reader = create_usage_reader(arguments, project.rate_card)
    production = UsageIndex(project.rate_card)
    period = ObservedPeriod()
    summary_builder = CostSummaryBuilder(project.rate_card, None)
    for entry in reader.read_entries():
        production.add_entry(entry)
        period.extend_to_include(entry)
        summary_builder.add_entry(entry)
    for entry in reader.empty_periods.values():
        period.extend_to_include(entry)
    exit_code = report_read_errors(reader)
    summary = summary_builder.build_summary(reader.listed_files)
    if not summary.total.calls:
        if not exit_code:
            raise InputError("The files contain no model calls, so there is nothing to compare.")
        return exit_code
    days = arguments.days or period.compute_days()
    comparisons = list(match_production_to_tests(tests, production))
    console = Console(*get_terminal_width_and_colour())
    console.add_paragraph(
        format_headline(summary.total, summary.is_call_count_known, days), BOLD, hanging_indent=2
    )
    # The headline has each date's rates, but tests and production are compared on one rate card.
    comparison_total = combine_totals(comparison.production.totals for comparison in comparisons)
    if comparison_total.priced_usd != summary.total.priced_usd:
        console.add_paragraph(
            f"The figures below use the rates of {project.rate_card.date}, "
            f"at which production costs {get_cost(comparison_total)}."
        )
    write_comparisons(console, project.settings, comparisons)
    write_untested_spend(console, comparisons, comparison_total)
    write_fitted_settings(
        console, project.root, fit_settings(context, tests, production, days), days
    )
    console.add_blank_line()
    write_report_footer(console, summary, reader, project.rate_card)
    print(console.get_text())
    return exit_code
