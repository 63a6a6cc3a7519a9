"""Parsers for submitted batch requests and for batch results, which are billed at batch rates."""

import codecs
import hashlib
from urllib.parse import urlsplit

from llm_cost_baseline.providers import anthropic, gemini, openai_requests
from llm_cost_baseline.providers.format_detection import read_any_format_usage
from llm_cost_baseline.providers.parsing import (
    EMPTY_OBJECT,
    Endpoint,
    JsonObject,
    build_unmetered_usage,
    iter_json_lines,
    parse_identifier,
    parse_json,
    parse_json_object,
    parse_model_id,
)
from llm_cost_baseline.providers.text_requests import parse_text_request
from llm_cost_baseline.records.exchange import Exchange
from llm_cost_baseline.records.parsed_request import ParsedRequest
from llm_cost_baseline.records.usage import PricingKey, Usage
from llm_cost_baseline.util.redaction import redact_request

_RESULT_LINE_KEYS = (b'"custom_id"', b'"usageMetadata"')
# Keyed by the suffix of an uploaded line's `url`.
_PARSERS_BY_URL_SUFFIX = {
    "/chat/completions": openai_requests.parse_chat_request,
    "/responses": openai_requests.parse_responses_request,
}


def read_results_file_usage(exchange: Exchange, default_key: PricingKey) -> list[Usage]:
    """Return the usage of each successful result in a JSON Lines response."""
    body = exchange.response_body
    if not any(substring in body for substring in _RESULT_LINE_KEYS):
        return []
    batch_id = urlsplit(exchange.url).path.split("/files/")[-1]
    return [
        usage
        for line in iter_json_lines(body)
        for usage in read_result_line_usage(line, default_key, batch_id)
    ]


def read_inline_results_usage(exchange: Exchange, default_key: PricingKey) -> list[Usage]:
    """Return the usage of each result inside a finished Gemini batch job.

    Other providers' jobs hold only a total, which is not read.
    """
    job = parse_json(exchange.response_body)
    results = job["response"]["inlinedResponses"]["inlinedResponses"]
    lines = (
        {"key": _get_inline_request_key(job, index, result), **result}
        for index, result in enumerate(results)
    )
    return [
        usage
        for line in lines
        for usage in read_result_line_usage(line, default_key, parse_identifier(job.get("name")))
    ]


def _get_inline_request_key(job: JsonObject, index: int, entry: JsonObject) -> str:
    """Return the metadata key of `entry`, or else the job's name with `index`."""
    return (
        parse_identifier((entry.get("metadata") or EMPTY_OBJECT).get("key"))
        or f"{job.get('name')}#{index}"
    )


def read_result_line_usage(
    line: JsonObject, default_key: PricingKey, batch_id: str = ""
) -> list[Usage]:
    """Return the usage of one batch result `line`, or [] if the request failed.

    `batch_id` distinguishes identical lines of two batches when they have no id.
    """
    response = _extract_response(line)
    if type(response) is not dict:
        return []
    default_key = default_key._replace(
        model=parse_model_id(response.get("model")) or default_key.model, batch=True
    )
    (usage,) = read_any_format_usage(response, default_key) or [build_unmetered_usage(default_key)]
    request_id = parse_identifier(line.get("custom_id") or line.get("key") or line.get("recordId"))
    response_id = (
        usage.response_id or parse_identifier(line.get("id")) or _hash_result_line(batch_id, line)
    )
    # Use both ids: mocks repeat one response id across lines, and request ids across batches.
    return [
        usage._replace(
            response_id=f"{response_id}/{request_id}",
            refetchable=True,
            batch_request_key=request_id,
        )
    ]


def _extract_response(line: JsonObject) -> object:
    """Return the response in `line`, or None for a failed or expired request, which is free."""
    match line:
        case {"custom_id": _, "result": {"type": "succeeded", "message": response_body}}:
            return response_body
        case {"custom_id": _, "response": {"body": response_body} as response}:
            return response_body if response.get("status_code", 200) == 200 else None
        case {"recordId": _, "modelOutput": response_body}:
            return response_body
        case {"response": {"usageMetadata": _} as response_body} if (
            "key" in line or "request" in line
        ):
            return response_body
    return None


def _hash_result_line(batch_id: str, line: JsonObject) -> str:
    return hashlib.sha256(repr((batch_id, line)).encode()).hexdigest()[:16]


def _parse_anthropic_batch(exchange: Exchange, default_key: PricingKey) -> dict[str, ParsedRequest]:
    default_key = default_key._replace(batch=True)
    requests = redact_request(parse_json(exchange.request_body))["requests"]
    return {
        parse_identifier(entry["custom_id"]): anthropic.parse_messages_request(
            entry["params"], default_key
        )
        for entry in requests
    }


def _parse_gemini_inline_batch(
    exchange: Exchange, default_key: PricingKey
) -> dict[str, ParsedRequest]:
    default_key, job = (
        default_key._replace(batch=True),
        parse_json_object(exchange.response_body) or EMPTY_OBJECT,
    )
    batch = gemini.convert_keys_to_camel(redact_request(parse_json(exchange.request_body))["batch"])
    return {
        _get_inline_request_key(job, index, entry): gemini.parse_generate_content_request(
            entry["request"], default_key
        )
        for index, entry in enumerate(batch["inputConfig"]["requests"]["requests"])
    }


def _parse_uploaded_batch_file(
    exchange: Exchange, default_key: PricingKey
) -> dict[str, ParsedRequest]:
    """Return the requests in a raw or multipart JSON Lines upload, by request id.

    Gemini's requests name no model until a job runs them.
    """
    body, default_key = exchange.request_body, default_key._replace(batch=True)
    parsed_requests: dict[str, ParsedRequest] = {}
    if b'"custom_id"' not in body and b'"contents"' not in body:
        return parsed_requests
    for line in iter_json_lines(body.replace(codecs.BOM_UTF8 + b"{", b"{", 1)):
        match redact_request(line):
            case {"custom_id": key, "url": str(url), "body": request}:
                parsers = (
                    parser
                    for suffix, parser in _PARSERS_BY_URL_SUFFIX.items()
                    if url.endswith(suffix)
                )
                parsed_requests[parse_identifier(key)] = next(parsers, parse_text_request)(
                    request, default_key
                )
            case {"key": key, "request": {"contents": _} as request}:
                parsed_requests[parse_identifier(key)] = gemini.parse_generate_content_request(
                    request, default_key
                )
    return parsed_requests


ENDPOINTS = (
    Endpoint(r"/messages/batches", parse_submitted=_parse_anthropic_batch, runs_model=False),
    Endpoint(
        r":batchGenerateContent", parse_submitted=_parse_gemini_inline_batch, runs_model=False
    ),
    Endpoint(
        r"/(?:v1|openai|upload/v1\w+)/files",
        parse_submitted=_parse_uploaded_batch_file,
        runs_model=False,
    ),
    Endpoint(r"/batches(?:/[^/]+/cancel)?", runs_model=False),
    Endpoint(
        r"/messages/batches/[^/]+/results", read_results_file_usage, method="GET", runs_model=False
    ),
    Endpoint(
        r"/files/[^/]+(?:/content|:download)",
        read_results_file_usage,
        method="GET",
        runs_model=False,
    ),
    Endpoint(
        r"/v1(?:alpha|beta)/batches/[^/]+",
        read_inline_results_usage,
        method="GET",
        runs_model=False,
    ),
)
