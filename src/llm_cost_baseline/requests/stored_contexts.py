"""The context that a provider stores, and bills with each request that refers to it."""

from llm_cost_baseline.records.call import (
    UNKNOWN_MODEL,
)
from llm_cost_baseline.records.categories import OUTPUT
from llm_cost_baseline.records.parsed_request import ParsedRequest
from llm_cost_baseline.records.request import (
    STORED_CONTENT_TTL,
    Part,
    PartMetadata,
    Request,
)
from llm_cost_baseline.records.usage import Usage, sum_usage_counts
from llm_cost_baseline.requests.fingerprint import FingerprintedRequest, RequestFingerprinter
from llm_cost_baseline.requests.part_fingerprint import FingerprintedPart


class ContextStore:
    """Fingerprints requests together with the stored responses or content that they continue."""

    def __init__(self, fingerprinter: RequestFingerprinter) -> None:
        self.fingerprinter = fingerprinter
        # By the provider's id.
        self.contexts: dict[str, FingerprintedRequest] = {}

    def add_cached_content(self, name: str, content: FingerprintedRequest) -> None:
        """Store `content` with one breakpoint at its end, which the provider always reads."""
        breakpoints = ((len(content.fingerprinted_parts), STORED_CONTENT_TTL),)
        request = content.request._replace(breakpoints=breakpoints)
        self.contexts[name] = content._replace(request=request)

    def fingerprint_request(
        self, parsed_request: ParsedRequest | None, usage: Usage
    ) -> FingerprintedRequest | None:
        """Return the fingerprint of `parsed_request`, and store it if requests can continue it."""
        if parsed_request is None or not parsed_request.blocks:
            return None
        if not parsed_request.pricing_key.model:
            model = usage.line_items[0].pricing_key.model or UNKNOWN_MODEL
            parsed_request = parsed_request._replace(
                pricing_key=parsed_request.pricing_key._replace(model=model)
            )
        fingerprint = self.fingerprinter.fingerprint_request(parsed_request)
        if context := self.contexts.get(parsed_request.stored_context_id):
            fingerprint = _insert_stored_context(fingerprint, context)
        if usage.response_id and parsed_request.api in ("responses", "gemini"):
            self.contexts[usage.response_id] = _build_stored_conversation(fingerprint, usage)
        return fingerprint


def _build_stored_conversation(
    fingerprint: FingerprintedRequest, usage: Usage
) -> FingerprintedRequest:
    """Return the context that a stored response holds: the messages and the response.

    The request's instructions are not carried over.
    """
    token_count = int(sum_usage_counts(usage, (OUTPUT,))) - (usage.reasoning_tokens or 0)
    response = FingerprintedPart(
        Part("response_text", "assistant message", "0" * 12, max(token_count, 0), word_count=0),
        PartMetadata(),
    )
    request = fingerprint.request
    conversation = Request(
        request.pricing_key,
        request.caching,
        messages=(*request.messages, response.part),
        unedited_digest_offset=request.unedited_digest_offset,
    )
    return FingerprintedRequest(
        conversation, (*fingerprint.fingerprinted_parts[len(request.instructions) :], response)
    )


def _insert_stored_context(
    fingerprint: FingerprintedRequest, context: FingerprintedRequest
) -> FingerprintedRequest:
    """Return `fingerprint` with `context` inserted before its messages, as it is billed."""
    request, instruction_count = fingerprint.request, len(fingerprint.request.instructions)
    added_count = len(context.fingerprinted_parts)
    breakpoints = [
        (position + added_count * (position > instruction_count), ttl)
        for position, ttl in request.breakpoints
    ]
    breakpoints += [
        (position + instruction_count, ttl)
        for position, ttl in context.request.breakpoints
        if ttl == STORED_CONTENT_TTL
    ]
    combined = request._replace(
        instructions=request.instructions + context.request.instructions,
        messages=context.request.messages + request.messages,
        breakpoints=tuple(sorted(breakpoints)),
        unedited_digest_offset=request.unedited_digest_offset
        + context.request.unedited_digest_offset,
    )
    parts = (
        *fingerprint.fingerprinted_parts[:instruction_count],
        *context.fingerprinted_parts,
        *fingerprint.fingerprinted_parts[instruction_count:],
    )
    return FingerprintedRequest(combined, parts, fingerprint.max_output_tokens)
