"""Reconciliation of a format 2 request with a current one, so that unchanged code has no edit.

The release that wrote format 2 read fewer request fields, stored some that have no effect, and did
not apply the providers' edits to a prompt. It cannot have stored a change in what it did not read,
so the current value is taken for both sides until the baseline is updated.
"""

import json

from llm_cost_baseline.providers.request_fields import get_request_field
from llm_cost_baseline.records.request import Request, sum_digests
from llm_cost_baseline.requests.fingerprint import fingerprint_settings

# Prefixes of the settings that format 2 never has.
_NEW_SETTINGS = ("tools.", "message_", "gateway_effort")
# The settings that it has only for a request sent over HTTP.
_NEW_MOCKED_SETTINGS = frozenset(
    """access_programs background_options best_of compaction continuation_token echo environment
    fallback_credit_token fallbacks image input_mode moderation multi_agent response_mime_type
    response_modalities resumption safety_settings""".split()  # noqa: SIM905
)
_RENAMED_SETTINGS = {"generationConfig.cacheControl": "cacheControl"}


def upgrade_request(before: Request, after: Request, *, is_mocked: bool) -> Request:
    """Return `before` as this release would have read it, as far as `after` shows that."""
    if before.get_setting("prompt_cache_key") and after.parts[0].name == "prompt_cache_key":
        # In Gemini's Interactions it was a setting, and is now a part.
        before = before._replace(instructions=(after.parts[0], *before.instructions))
    offset = after.unedited_digest_offset
    if offset and sum_digests(before.messages) == sum_digests(after.messages) + offset:
        if len(before.messages) != len(after.messages):
            before = before._replace(breakpoints=after.breakpoints)
        before = before._replace(messages=after.messages, value_variants=after.value_variants)
    before = before._replace(settings=_upgrade_settings(before, after, is_mocked))
    if _get_hidden_prompt_key(before) == _get_hidden_prompt_key(after):
        return before._replace(hidden_token_count=after.hidden_token_count)
    return before


def _upgrade_settings(
    before: Request, after: Request, is_mocked: bool
) -> tuple[tuple[str, str], ...]:
    current = dict(after.settings)
    added = {
        name: value
        for name, value in current.items()
        if name.startswith(_NEW_SETTINGS)
        or (name, value) == ("ttl", "in_memory")
        or (is_mocked and name in _NEW_MOCKED_SETTINGS)
    }
    stored = {_RENAMED_SETTINGS.get(name, name): value for name, value in before.settings}
    kept = {
        name: value
        for name, value in stored.items()
        if name in current or not _is_no_longer_stored(name, value)
    }
    return tuple(sorted((added | kept).items()))


def _is_no_longer_stored(name: str, value: str) -> bool:
    """Return whether the setting `name` is now inert or a part, or `value` is now its default."""
    field = get_request_field(name)
    defaults = tuple((name, json.dumps(each, sort_keys=True)) for each in field.default_values)
    is_part = field.effect == "prompt" or name == "prompt_cache_key"
    return field.effect == "inert" or is_part or (name, value) in fingerprint_settings(defaults)


def _get_hidden_prompt_key(request: Request) -> object:
    """Return what determines the tokens that the provider adds to `request`."""
    has_tools = any(part.kind in ("tool", "server_tool") for part in request.instructions)
    return request.pricing_key.model, request.settings, has_tools
