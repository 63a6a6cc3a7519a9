"""The request behind a test double: deferred during the call, and built after the test."""

import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

from llm_cost_baseline.capture.mocks.serialization import encode_request_body
from llm_cost_baseline.capture.mocks.snapshot import Json

# LiteLLM's prefix for a provider, the plugin's name for it, and its base URL. No request is sent to
# these URLs. They tell the request parser which provider's rules and rates apply.
_PROVIDERS = (
    ("anthropic", "anthropic", "api.anthropic.com/v1"),
    ("openai", "openai", "api.openai.com/v1"),
    ("gemini", "google", "generativelanguage.googleapis.com/v1beta"),
    ("vertex_ai", "google-vertex", "aiplatform.googleapis.com/v1"),
    ("bedrock", "aws", "bedrock-runtime.us-east-1.amazonaws.com"),
    ("azure", "azure", "azure.openai.azure.com/openai/v1"),
    ("openrouter", "openrouter", "openrouter.ai/api/v1"),
    ("cerebras", "cerebras", "api.cerebras.ai/v1"),
    ("deepseek", "deepseek", "api.deepseek.com/v1"),
    ("fireworks_ai", "fireworks", "api.fireworks.ai/inference/v1"),
    ("groq", "groq", "api.groq.com/openai/v1"),
    ("mistral", "mistral", "api.mistral.ai/v1"),
    ("together_ai", "together", "api.together.ai/v1"),
    ("xai", "x-ai", "api.x.ai/v1"),
)
PROVIDER_BY_PREFIX = {prefix: provider for prefix, provider, _ in _PROVIDERS}
_BASE_URLS = {provider: base_url for _, provider, base_url in _PROVIDERS}
_PROVIDER_PATTERNS = (
    (re.compile(r"claude-[^@]*$"), "anthropic"),
    (re.compile(r"claude-.*@"), "google-vertex"),
    (re.compile(r"([\w-]+\.)?(anthropic|amazon)\."), "aws"),
    (re.compile(r"gpt-(?!oss)|o\d|text-embedding-(3|ada)"), "openai"),
    (re.compile(r"gemini-"), "google"),
)


class HttpRequest(NamedTuple):
    """The POST request that would have been sent if no test double had received the call."""

    url: str
    body: bytes
    headers: Mapping[str, str] = {}


class DeferredRequest(NamedTuple):
    """A call to a test double, holding only a snapshot of its arguments."""

    # Called after the test, with the feature's `model` setting or "".
    build: Callable[[str], HttpRequest]
    # Empty where the call names none.
    model: str = ""
    provider: str = ""
    # The snapshot, if it consists of an SDK's keyword arguments.
    arguments: Mapping[str, object] = {}


def infer_provider(model: str) -> str:
    """Return the provider whose model ids look like `model`, or ""."""
    return next((provider for pattern, provider in _PROVIDER_PATTERNS if pattern.match(model)), "")


def split_provider_prefix(model: str, prefix: object = None) -> tuple[str, str]:
    """Split LiteLLM's "provider/model" into the model and the provider, or "" for an unknown one.

    `prefix` is LiteLLM's `custom_llm_provider`, which overrides the prefix of `model`.
    """
    if type(prefix) is not str or not prefix:
        prefix = model.partition("/")[0]
    if prefix not in PROVIDER_BY_PREFIX:
        return model, ""
    model = model.removeprefix(f"{prefix}/").removeprefix("converse/").removeprefix("invoke/")
    return model, PROVIDER_BY_PREFIX[prefix]


def create_http_request(provider: str, path: str, body: Json, headers: Json) -> HttpRequest:
    """Return a request for `path` at the base URL of `provider`, with the text `headers`."""
    return HttpRequest(
        url=f"https://{_BASE_URLS.get(provider, 'mock.invalid/v1')}{path}",
        body=encode_request_body(body),
        headers={name: value for name, value in headers.items() if type(value) is str},
    )
