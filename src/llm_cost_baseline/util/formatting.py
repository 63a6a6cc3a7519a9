"""Number formats shared by all messages and reports."""

from decimal import Decimal

from llm_cost_baseline.records.categories import Count

_SIGNIFICANT_DIGITS = 4
_MAX_DECIMAL_PLACES = 6
# A smaller amount is shown as this bound.
MIN_SHOWN_USD = Decimal("0.00001")


def format_usd(amount: Decimal) -> str:
    """Format `amount` to cents or four significant digits, if longer: $1,204.50, $0.02101.

    It has at most six decimal places. A non-zero magnitude under `MIN_SHOWN_USD` is "<$0.00001".
    """
    if 0 < abs(amount) < MIN_SHOWN_USD:
        return f"<${MIN_SHOWN_USD}"
    decimal_places = max(2, _SIGNIFICANT_DIGITS - 1 - amount.adjusted()) if amount else 2
    decimal_places = min(decimal_places, _MAX_DECIMAL_PLACES)
    integer_part, fraction = f"{abs(amount):,.{decimal_places}f}".split(".")
    return f"{'-' if amount < 0 else ''}${integer_part}.{fraction.rstrip('0'):0<2}"


def format_monthly_usd(amount: Decimal) -> str:
    """Format a monthly estimate, in whole dollars from $10 up: $1,204, $4.20, $0.0042."""
    if abs(amount) >= 10:
        return f"{'-' if amount < 0 else ''}${abs(amount):,.0f}"
    return format_usd(round(amount, 2) or amount)


def format_count(count: Count) -> str:
    """Format `count` as an integer, or to three significant digits if fractional and under 100."""
    if count == int(count) or count >= 100 or count <= -100:
        return f"{count:,.0f}"
    return f"{round(float(count), 3):.3g}"


def format_percent(share: Decimal | float) -> str:
    return f"{share:.1%}".replace(".0%", "%")


def format_relative_change(before: Count, after: Count) -> str:
    """Format the change from a non-zero `before` to `after`: +21.4%, -50%, 4.3x."""
    ratio = Decimal(after) / before
    if ratio >= 2:
        return f"{ratio:,.1f}x"
    return f"{'+' if ratio >= 1 else ''}{format_percent(ratio - 1)}"


def format_quantity(count: Count, noun: str) -> str:
    """Format `count` and the singular or plural of `noun`: "1 test", "2 tests"."""
    return f"{format_count(count)} {noun}{'' if count == 1 else 's'}"
