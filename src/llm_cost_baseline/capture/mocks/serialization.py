"""Conversion of a snapshot to the JSON that an SDK would send for it."""

import base64
import enum
import json
import sys
from functools import lru_cache
from typing import Any

from llm_cost_baseline.capture.mocks.snapshot import (
    SCALAR_TYPES,
    STRINGIFIED_TYPES,
    Json,
    Unreadable,
    get_fields,
    get_package,
)

# Bound at import time, because a test may replace `json.dumps` or `json.loads` with a mock.
encode_json = json.JSONEncoder(separators=(",", ":")).encode
decode_json = json.JSONDecoder().decode


class UnreadableRequestError(Exception):
    """The size of a request is unknown. The message gives the reason, and quotes no prompt."""


def encode_request_body(body: Json) -> bytes:
    """Return `body` as compact JSON in UTF-8."""
    import pydantic_core  # Most child processes never need it.

    try:
        return pydantic_core.to_json(body)  # Four times as fast on a long prompt.
    except ValueError:  # It rejects an unpaired surrogate.
        return encode_json(body).encode()


def raise_if_unreadable(value: object) -> None:
    if isinstance(value, Unreadable):
        raise UnreadableRequestError(
            f"only the test's own code can read its {value.type_name} argument. "
            "Pass a list, a dict or a string"
        )


def to_json(value: Any) -> Any:
    """Return the snapshot `value` as JSON data, with None for whatever holds no data.

    Raise `UnreadableRequestError` if it contains an `Unreadable`.
    """
    value_type = type(value)
    if value_type in SCALAR_TYPES:
        return value
    if isinstance(value, dict):
        return {str(key): to_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_json(item) for item in value]
    if isinstance(value, set):
        return sorted(map(to_json, value), key=repr)
    raise_if_unreadable(value)
    if isinstance(value, enum.Enum):
        return value.name if isinstance(value, int) else to_json(value.value)
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if isinstance(value, STRINGIFIED_TYPES):
        return str(value)
    if hasattr(value_type, "model_dump"):
        # These two SDKs send the fields that were set. Google's sends those that are not None.
        sends_set_fields = get_package(value_type) in ("anthropic", "openai")
        options = {
            "exclude_unset" if sends_set_fields else "exclude_none": True,
            "exclude": getattr(value_type, "__api_exclude__", None),
        }
        return to_json(value.model_dump(by_alias=True, warnings=False, **options))
    return None if callable(value) else drop_nulls(to_json(get_fields(value))) or None


def read_fields(value: object) -> Json:
    """Return the fields of the snapshot `value`, one level deep. Raise if it is `Unreadable`."""
    raise_if_unreadable(value)
    return get_fields(value)


def drop_nulls(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


@lru_cache(maxsize=256)
def build_json_schema(annotation: type, sdk_name: str = "") -> Json:
    """Return the JSON schema of `annotation`, as the SDK `sdk_name` sends it if it is imported."""
    from pydantic import TypeAdapter

    sdk: Any = sys.modules.get(sdk_name)
    schema: Json
    is_model = hasattr(annotation, "model_dump")
    if sdk_name == "openai" and is_model and hasattr(sdk, "pydantic_function_tool"):
        schema = sdk.pydantic_function_tool(annotation)["function"]["parameters"]
    elif sdk_name == "anthropic" and hasattr(sdk, "transform_schema"):
        schema = sdk.transform_schema(TypeAdapter(annotation).json_schema())
    else:
        schema = TypeAdapter(annotation).json_schema()
    return schema
