"""Lookup of a URL's endpoint, provider, region and, where the path names one, model."""

import re
from functools import cache, lru_cache
from urllib.parse import unquote, urlsplit

from llm_cost_baseline.pricing.catalog import VERTEX, load_price_list
from llm_cost_baseline.providers import (
    agent_sessions,
    anthropic,
    batches,
    bedrock,
    format_detection,
    gemini,
    gemini_interactions,
    openai,
)
from llm_cost_baseline.providers.parsing import (
    Endpoint,
    parse_model_id,
    sanitize_setting,
)
from llm_cost_baseline.records.usage import PricingKey

# The first match wins.
_ENDPOINTS: list[tuple[re.Pattern[str], Endpoint]] = [
    (re.compile(f"(?:{endpoint.path_pattern})$"), endpoint)
    for module in (
        anthropic,
        openai,
        gemini,
        gemini_interactions,
        bedrock,
        batches,
        agent_sessions,
        format_detection,
    )
    for endpoint in module.ENDPOINTS
]

# Checked first: hosts that the price list lacks or does not distinguish, and the most common ones,
# so that most suites do not load it.
_BUILTIN_HOSTS = (
    ("anthropic", r"api\.anthropic\.com|aws-external-anthropic\.[\w-]+\.api\.aws"),
    ("openai", r"(?:(?P<region>[a-z]{2})\.)?api\.openai\.com"),
    ("aws", r"(?:[\w-]+\.)?bedrock-(?:runtime|mantle)[\w.-]+\.(?:amazonaws\.com|api\.aws)"),
    (VERTEX, r"(?:(?P<region>[\w-]+)-)?aiplatform\.googleapis\.com"),
    (VERTEX, r"aiplatform\.(?P<region>\w+)\.rep\.googleapis\.com"),
    ("azure", r"[\w.-]+\.(?:inference|models)\.ai\.azure\.com"),
    ("azure", r"[\w-]+\.(?:openai|cognitiveservices|services\.ai)\.azure\.com"),
    ("google", r"generativelanguage\.googleapis\.com"),
    ("openrouter", r"openrouter\.ai"),
    ("together", r"api\.together\.ai"),
)
_PRIVATE_HOST = re.compile(r"[^.]*|[\d.]+|.*\.(?:test|example|invalid|local|localhost|internal)")

_BEDROCK_PATH = re.compile(r"/model/(.+)/(?:converse|invoke)[\w-]*$")
_GOOGLE_PATH = re.compile(r"/(?:models|tunedModels|endpoints)/([^/:]+):\w+$")
_AZURE_PATH = re.compile(r"/(?:deployments|engines)/([^/]+)/")
_VERTEX_LOCATION = re.compile(r"/locations/([\w-]+)/")


def _split_host_and_path(url: str) -> tuple[str, str]:
    try:
        parts = urlsplit(url)
    except ValueError:
        return "", ""
    return parts.hostname or "", unquote(parts.path).rstrip("/")


@lru_cache(maxsize=1024)
def find_endpoint(method: str, url: str) -> Endpoint | None:
    """Return the endpoint for `method` and `url`. Any unknown POST gets the fallback endpoint."""
    method, path = method.upper(), _split_host_and_path(url)[1]
    for pattern, endpoint in _ENDPOINTS:
        if endpoint.method == method and pattern.search(path):
            return endpoint
    return format_detection.FALLBACK_POST_ENDPOINT if method == "POST" else None


@lru_cache(maxsize=1024)
def infer_pricing_key(url: str) -> PricingKey:
    """Return the provider, region and model that `url` identifies."""
    host, path = _split_host_and_path(url)
    provider, region = _find_provider_and_region(host, "/".join(path.split("/")[:6]))
    model = ""
    if match := _BEDROCK_PATH.search(path):
        provider, model = provider or "aws", bedrock.strip_arn_prefix(match[1])
    elif match := _GOOGLE_PATH.search(path):
        on_vertex = "/publishers/" in path or "/locations/" in path
        provider, model = provider or (VERTEX if on_vertex else "google"), match[1]
    elif match := _AZURE_PATH.search(path):
        model = match[1]
    if provider == VERTEX and (match := _VERTEX_LOCATION.search(path)):
        region = match[1]
    return PricingKey(
        parse_model_id(model),
        provider,
        region="" if region == "global" else sanitize_setting(region),
    )


@lru_cache(maxsize=256)
def _find_provider_and_region(host: str, path: str) -> tuple[str, str]:
    if _PRIVATE_HOST.fullmatch(host):
        return "", ""
    for provider, pattern in _BUILTIN_HOSTS:
        if match := re.fullmatch(pattern, host):
            return provider, match.groupdict().get("region") or ""
    url = f"https://{host}{path}"
    return next(
        (provider for provider, regex in _compile_provider_url_patterns() if regex.match(url)), ""
    ), ""


@cache
def _compile_provider_url_patterns() -> list[tuple[str, re.Pattern[str]]]:
    return [
        (provider, re.compile(url))
        for provider, url in load_price_list().get_url_patterns().items()
    ]
