"""Builders of baseline calls, and a parser of the page, for the tests of `llm-cost explain`."""

from html.parser import HTMLParser

from llm_cost_baseline.records.call import Call
from llm_cost_baseline.records.request import Request
from llm_cost_baseline.records.usage import LineItem, PricingKey, Usage
from llm_cost_baseline.store.parts import parse_part


def build_part(name, digest, token_count, **fields):
    """Return a part of the kind that `name` implies. `digest` is an integer."""
    part = parse_part(name, f"{token_count} tokens, 9 words, digest {digest:012x}")
    return part._replace(**fields)


def build_call(
    index=0, system=2000, question_tokens=100, output=50, model="claude-opus-5", tool="", **fields
):
    pricing_key = PricingKey(model)
    system_part = build_part(tool or "system[0]", system, system, shared_token_count=system)
    question = build_part("user message", 0xF00000000000 + index, question_tokens)
    request = Request(pricing_key, "marked", (system_part,), (question,), ((1, "5m"),))
    counts = {"input": question_tokens, "cache_read": system, "output": output} | fields.pop(
        "more", {}
    )
    usage = Usage(
        (LineItem(pricing_key, {c: n for c, n in counts.items() if n}),),
        fields.pop("metered", True),
    )
    return Call(usage, **{"request": request} | fields)


def format_volume_settings(**runs):
    return "".join(f"[features.{name}]\nmonthly-runs = {count}\n" for name, count in runs.items())


class ParsedPage(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text = [], set(), ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes |= {name for name, _ in attributes}

    def handle_data(self, data):
        self.text += data
