"""The billing of the thought signatures that a request sends back to Gemini."""

import base64

from llm_cost_baseline.util.model_families import parse_gemini_version


def is_unbilled_signature(signature: str, model: str) -> bool:
    """Return whether `model` is Gemini 2.5 and `signature` is from a non-streamed response.

    Billed usage shows that such a signature adds no tokens.
    """
    return parse_gemini_version(model) == (2, 5) and _is_single_protobuf_field(signature)


def _is_single_protobuf_field(signature: str) -> bool:
    """Return whether the base64 `signature` is one protobuf field. A stream has one per chunk."""
    try:
        data = base64.urlsafe_b64decode(signature + "==")
    except ValueError:
        return False
    # A field is a tag byte, its length as a varint, and its content.
    length = 0
    for index, byte in enumerate(data[1:5]):
        length |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return len(data) == index + 2 + length
    return False
