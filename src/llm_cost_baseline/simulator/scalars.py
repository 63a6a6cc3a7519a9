"""Candidate strings and numbers for a JSON Schema, the most natural first."""

import math
from collections.abc import Iterator
from fractions import Fraction
from itertools import count, islice
from typing import Any, TypeAlias

from llm_cost_baseline.simulator.patterns import iter_matching_strings
from llm_cost_baseline.simulator.string_formats import iter_formatted_strings

Schema: TypeAlias = dict[str, Any]

_DEFAULT_STRING = "example"


def iter_strings(schema: Schema) -> Iterator[str]:
    min_length, max_length = schema.get("minLength", 0), schema.get("maxLength")
    formatted = iter_formatted_strings(schema.get("format") or schema.get("contentEncoding", ""))
    if "pattern" in schema:
        yield from islice(formatted or (), 1)
        yield from iter_matching_strings(schema["pattern"], max(min_length, 1))
        yield ""
    elif formatted:
        for text in formatted:
            # A URL's path can be padded.
            yield text.ljust(min_length, "a") if "://" in text else text
    else:
        yield _DEFAULT_STRING.ljust(min_length, "a")[:max_length]
        for index in count(2):
            text = f"{_DEFAULT_STRING}{index}".rjust(min_length, "a")
            yield text if max_length is None else text[max(len(text) - max_length, 0) :]


def iter_numbers(schema: Schema, *, is_integer: bool) -> Iterator[int | float]:
    """Yield numbers within the bounds of `schema`, from the one nearest to 1 outwards."""

    def read_bounds(*keys: str) -> list[Fraction]:
        return [
            Fraction(str(schema[key])) for key in keys if abs(schema.get(key, math.inf)) < math.inf
        ]

    low = max(read_bounds("minimum", "exclusiveMinimum"), default=None)
    high = min(read_bounds("maximum", "exclusiveMaximum"), default=None)
    step = Fraction(str(schema.get("multipleOf", 1)))
    steps = [Fraction(step.numerator) if is_integer else step]
    if not is_integer and "multipleOf" not in schema and low is not None and high is not None:
        steps += (
            [(high - low) / divisor for divisor in (2, 1000)] if high > low else [abs(low) or step]
        )
    for step in steps:
        first = -math.inf if low is None else math.ceil(low / step)
        last = math.inf if high is None else math.floor(high / step)
        start = int(min(max(math.ceil(1 / step), first), last))
        for offset in count():
            factors = [n for n in (start + offset, start - offset - 1) if first <= n <= last]
            if not factors:
                break
            for factor in factors:
                number = factor * step
                yield int(number) if is_integer else float(number)
