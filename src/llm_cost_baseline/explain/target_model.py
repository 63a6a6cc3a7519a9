"""Selection of the pricing key that a call has when it moves to another model."""

import re
from decimal import Decimal

from llm_cost_baseline.pricing.model_matching import normalize_model_id, split_bedrock_id
from llm_cost_baseline.pricing.rate_card import RateCard
from llm_cost_baseline.records.call import UNKNOWN_MODEL
from llm_cost_baseline.records.categories import INPUT, OUTPUT
from llm_cost_baseline.records.usage import LineItem, PricingKey
from llm_cost_baseline.util.model_families import parse_claude_model

_EMBEDDING_MODEL_PATTERN = re.compile(r"embed|voyage-", re.IGNORECASE)


def get_unit_price(card: RateCard, pricing_key: PricingKey, category: str) -> Decimal | None:
    return card.price_line_item(LineItem(pricing_key, {category: 1}))[category]


def resolve_model_id(card: RateCard, pricing_key: PricingKey) -> str:
    """Return the id that selects a model's sizes and cache rules, with any alias resolved."""
    return card.get_matched_model_id(pricing_key) or pricing_key.model


def can_replace_model(card: RateCard, pricing_key: PricingKey, model: str) -> bool:
    """Return False if exactly one of `pricing_key` and `model` is an embedding model."""
    return pricing_key.model == UNKNOWN_MODEL or (
        _is_embedding_model(card, pricing_key) == _is_embedding_model(card, PricingKey(model))
    )


def replace_model(card: RateCard, pricing_key: PricingKey, model: str) -> PricingKey:
    """Return `pricing_key` on `model`, with its host, region, tier and speed if they have rates."""
    target_key = pricing_key._replace(model=_copy_bedrock_route_prefix(model, pricing_key.model))
    for candidate in (
        target_key,
        target_key._replace(speed=""),
        target_key._replace(speed="", tier=""),
        PricingKey(model, batch=pricing_key.batch),
    ):
        if get_unit_price(card, candidate, INPUT) is not None:
            break
    return candidate


def _is_embedding_model(card: RateCard, pricing_key: PricingKey) -> bool:
    standard_key = PricingKey(pricing_key.model, pricing_key.provider)
    input_price, output_price = (get_unit_price(card, standard_key, c) for c in (INPUT, OUTPUT))
    has_only_input_rate = input_price and not output_price
    return bool(has_only_input_rate or _EMBEDDING_MODEL_PATTERN.search(pricing_key.model))


def _copy_bedrock_route_prefix(model: str, original_model: str) -> str:
    """Return `model` with the Bedrock routing prefix of `original_model`, which sets the price."""
    route, _ = split_bedrock_id(normalize_model_id(original_model)) or ("", "")
    if route and parse_claude_model(model) and not split_bedrock_id(model):
        return f"{route}.anthropic.{model}"
    return model
