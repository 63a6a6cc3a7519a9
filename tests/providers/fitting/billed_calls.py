"""Billed calls, read from recorded pairs and cassettes, as counts of size terms."""

import gzip
import json
import sys
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from llm_cost_baseline.providers import parse_request, read_usage
from llm_cost_baseline.records.categories import INPUT_CATEGORIES, sum_categories
from llm_cost_baseline.requests import sizes
from llm_cost_baseline.requests.context_edits import apply_context_edits

# Media are sized by rule, so this term always weighs one token.
MEDIA_TOKEN = "media token"


class BilledCall(NamedTuple):
    """A request's size terms and its billed input token count."""

    repo: str
    family: str
    term_counts: Counter
    input_tokens: int
    # The wire format.
    api: str
    has_media: bool
    # It refers to a file that is not in the request.
    has_unknown_size: bool

    @property
    def is_text_only(self):
        """Whether the call is fitted. Media are sized by rule, so other calls are only scored."""
        return not (self.has_unknown_size or self.term_counts[MEDIA_TOKEN])


class BilledPair(NamedTuple):
    """One call, recorded before and after a change of `kind`."""

    before: BilledCall
    after: BilledCall
    kind: str


def read_pairs(path):
    with gzip.open(path, "rt") as lines:
        return [json.loads(line) for line in lines]


def parse_billed_call(repo, url, body, billed_tokens):
    """Return the call, or None if `body` does not contain everything that was billed."""
    parsed_request = parse_request(url, body)
    if (
        parsed_request is None
        or parsed_request.stored_context_id
        or "server_tools" in parsed_request.settings
    ):
        return None
    if not billed_tokens:
        return None
    parsed_request = apply_context_edits(parsed_request)
    model = parsed_request.pricing_key.model
    term_counts = Counter(sizes.count_hidden_terms(parsed_request))
    for block in parsed_request.blocks:
        term_counts.update(sizes.count_block_terms(block, model))
        term_counts[MEDIA_TOKEN] += block.media_tokens
    return BilledCall(
        repo.replace("/", "-"),
        sizes.get_tokenizer_family(model),
        term_counts,
        billed_tokens,
        parsed_request.api,
        any(
            block.kind in ("image", "document") or block.media_tokens
            for block in parsed_request.blocks
        ),
        any(block.has_unknown_size for block in parsed_request.blocks),
    )


def parse_call_pair(pair):
    return [
        parse_billed_call(
            pair["repo"], recording["url"], json.dumps(recording["request"]).encode(), billed_tokens
        )
        for recording, billed_tokens in (
            (pair["old"], pair["old_input"]),
            (pair["new"], pair["new_input"]),
        )
    ]


def iter_cassette_calls(directory):
    sys.path.append(str(Path(__file__).parents[2]))
    from support.cassettes import read_cassette

    for path in sorted(directory.glob("*/*.y*ml")):
        for exchange in read_cassette(path):
            usages = read_usage(exchange)
            if len(usages) == 1 and usages[0].metered and len(usages[0].line_items) == 1:
                billed_tokens = sum_categories(usages[0].line_items[0].counts, INPUT_CATEGORIES)
                yield parse_billed_call(
                    path.parent.name, exchange.url, exchange.request_body, billed_tokens
                )
