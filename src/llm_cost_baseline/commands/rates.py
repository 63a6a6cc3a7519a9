"""`llm-cost rates MODEL`: show a model's rates, with the matched id, source and date."""

import argparse
import difflib
import json
from collections.abc import Container, Iterator, Sequence
from pathlib import Path

from llm_cost_baseline.errors import InputError
from llm_cost_baseline.pricing.catalog import VERTEX, load_price_list
from llm_cost_baseline.pricing.rate_card import ModelRates, Rate, RateCard
from llm_cost_baseline.records import categories
from llm_cost_baseline.records.money import UNITS, format_decimal
from llm_cost_baseline.records.usage import PricingKey
from llm_cost_baseline.util.formatting import format_percent
from llm_cost_baseline.util.project_root import find_project_root, has_settings

# Listed even without a rate, so that a missing rate is visible.
_ALWAYS_SHOWN_CATEGORIES = (
    categories.INPUT,
    categories.CACHE_READ,
    categories.CACHE_WRITE_5M,
    categories.OUTPUT,
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a model id, or an alias from the settings")
    for option, help_text in (
        (
            "--provider",
            f"the host, such as aws, azure or {VERTEX} (default: the model's developer)",
        ),
        ("--tier", "a service tier, such as flex or priority"),
        ("--region", "us for Anthropic, a Vertex location, or an OpenAI region such as eu"),
        ("--speed", "fast, for fast mode"),
    ):
        parser.add_argument(option, default="", type=str.lower, help=help_text)
    parser.add_argument("--batch", action="store_true", help="show batch rates")


def run_command(arguments: argparse.Namespace) -> int:
    pricing_key = PricingKey(
        arguments.model,
        arguments.provider,
        tier=arguments.tier,
        batch=arguments.batch,
        region=arguments.region,
        speed=arguments.speed,
    )
    _validate_provider(pricing_key.provider)
    card = load_rate_card()
    quote = card.get_model_rates(pricing_key)
    if not quote.bands[0].rates:
        hint = "\n\nIf another company hosts it, name that one with --provider."
        message = format_missing_price_error(pricing_key, quote)
        raise InputError(message if quote.matched_model_id else message + hint)
    if not pricing_key.provider:
        # No host was involved, so the note about an unknown one would mislead.
        provider_quote = card.get_model_rates(pricing_key._replace(provider=quote.provider))
        quote = (
            provider_quote if provider_quote.matched_model_id == quote.matched_model_id else quote
        )
    detail_rows = [
        ("Model", pricing_key.model),
        ("Matched", quote.matched_model_id or ""),
        ("Provider", load_price_list().get_provider_name(quote.provider)),
        ("Terms", ", ".join(quote.conditions) or "standard"),
        ("Discount", format_percent(card.discount) if card.discount else ""),
        ("Prices", f"{card.version}, as of {card.date}"),
        *(("Overlay", reference) for reference in quote.source_urls),
    ]
    print(_align_columns([row for row in detail_rows if row[1]]))
    print(f"\n{_format_rate_table(quote)}")
    for note in quote.notes:
        print(f"\n{note}")
    return 0


def load_rate_card() -> RateCard:
    """Return the rate card for the project that contains the working directory."""
    root = find_project_root(Path.cwd())
    if not has_settings(root):
        return RateCard(None)
    # Validating settings requires pydantic, whose import is most of this command's run time.
    from llm_cost_baseline.settings import load_settings

    return RateCard(load_settings(root))


def _validate_provider(provider: str) -> None:
    known_providers = [*load_price_list().get_url_patterns(), VERTEX]
    if provider and provider not in known_providers:
        close_matches = difflib.get_close_matches(provider, known_providers, n=1)
        hint = (
            f"Did you mean {close_matches[0]!r}?"
            if close_matches
            else f"Use one of {', '.join(known_providers)}."
        )
        raise InputError(f"unknown provider {provider!r}. {hint}")


def format_missing_price_error(pricing_key: PricingKey, quote: ModelRates) -> str:
    quoted_model = json.dumps(quote.label, ensure_ascii=False)
    provider_suffix = (
        f" on {load_price_list().get_provider_name(pricing_key.provider)}"
        if pricing_key.provider
        else ""
    )
    message = (
        f"no price for {quoted_model}{provider_suffix}. "
        "Add one to pyproject.toml, in dollars per million tokens:\n\n"
        f"  [tool.llm-cost.prices]\n"
        f"  {quoted_model} = {{ input = 3, cache_read = 0.3, output = 15 }}"
    )
    if quote.matched_model_id:
        return message
    return (
        f"{message}\n\nOr say which listed model it is:\n\n"
        f'  [tool.llm-cost.aliases]\n  {quoted_model} = "claude-sonnet-5"'
    )


def _format_rate_table(quote: ModelRates) -> str:
    long_context_headings = [f"Over {band.threshold_tokens:,}" for band in quote.bands[1:]]
    header = ["Category", "USD", *long_context_headings, "Per", "Source"]
    table = _align_columns(
        [header, *_iter_rate_rows(quote)], numeric_columns=range(1, 1 + len(quote.bands))
    )
    if not long_context_headings:
        return table
    return (
        f"{table}\n\nA prompt over that many tokens, cached or not, "
        "selects those rates for the whole call."
    )


def _iter_rate_rows(quote: ModelRates) -> Iterator[list[str]]:
    rates = quote.bands[0].rates
    shown_categories = {
        *_ALWAYS_SHOWN_CATEGORIES,
        *(name for name, rate in rates.items() if not rate.inherited),
    }
    if categories.CACHE_WRITE_12H in shown_categories:
        shown_categories.add(
            categories.CACHE_WRITE_30M
        )  # The short TTL of the models with a 12h one.
    for category in categories.sort_categories(shown_categories):
        rate = rates.get(category)
        amounts = [_format_rate(band.rates.get(category)) for band in quote.bands]
        yield [category, *amounts, UNITS[category].name, ", ".join(rate.sources if rate else ())]


def _align_columns(rows: Sequence[Sequence[str]], numeric_columns: Container[int] = ()) -> str:
    """Format `rows` as a text table, right-aligning the columns in `numeric_columns`.

    Importing a table library would take longer than the rest of this command.
    """
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    formats = [
        f"{'>' if index in numeric_columns else '<'}{width}" for index, width in enumerate(widths)
    ]
    return "\n".join("  ".join(map(format, row, formats)).rstrip() for row in rows)


def _format_rate(rate: Rate | None) -> str:
    return format_decimal(rate.usd) if rate else "no rate"
