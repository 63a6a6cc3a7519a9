"""Formatting of a baseline as YAML that is easy to review and to merge.

Whatever several calls have in common is listed once under a name, so an edit changes one line.
Git cannot merge changes to adjacent lines, so a line that only names a part separates any two.
"""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import takewhile
from typing import NamedTuple

from llm_cost_baseline.records.baseline import Baseline
from llm_cost_baseline.records.call import Call, FeatureRun
from llm_cost_baseline.records.categories import to_json_number
from llm_cost_baseline.records.request import TOOL_SECTION_KINDS, Part, Request
from llm_cost_baseline.store.baseline_reader import EARLIER_CALL_PREFIX, PROMPT_KEYS
from llm_cost_baseline.store.parts import serialize_part_description
from llm_cost_baseline.store.rows import (
    FORMAT_VERSION,
    Row,
    drop_empty_values,
    enumerate_occurrences,
    serialize_counts,
    serialize_key_difference,
    serialize_line_item,
    serialize_request_summary,
)
from llm_cost_baseline.store.yaml_writer import InlineMapping, format_yaml

_HEADER = (
    "# Written by `pytest --llm-cost-update`. Review it like code.\n"
    "# A call without token counts was mocked, and is priced by the size of its request.\n"
)

# Parts, each with the TTL of its cache marker or "".
_Prompt = tuple[tuple[Part, str], ...]


class _Template(NamedTuple):
    """Everything in a request except the messages that only its own test sends."""

    # Without parts or positions.
    request: Request
    prompts: tuple[_Prompt, ...]
    last_message_ttl: str


class _Names:
    """The names of one section's entries. An entry keeps the name that its calls used before."""

    def __init__(self, stored_names: Iterable[tuple[Hashable, str | None]]) -> None:
        """`stored_names` has each call's entry and old name. The most frequent pairs are kept."""
        self.names: dict[Hashable, str] = {}
        self._taken: set[str] = set()
        self._suffixes: Counter[str] = Counter()
        for (entry, name), _ in Counter(stored_names).most_common():
            self.assign_name_if_unused(entry, name)

    def assign_name_if_unused(self, entry: Hashable, name: str | None) -> None:
        if name and name not in self._taken and entry not in self.names:
            self.names[entry] = name
            self._taken.add(name)

    def assign_unique_name(self, entry: Hashable, stem: str) -> None:
        while entry not in self.names:
            self._suffixes[stem] += 1
            self.assign_name_if_unused(entry, f"{stem} {self._suffixes[stem]}".removesuffix(" 1"))


def format_baseline(baseline: Baseline) -> str:
    """Return the text of the baseline file."""
    runs = [
        (feature, node_id, run, list(_iter_templates(run)))
        for feature, tests in sorted(baseline.features.items())
        for node_id, run in sorted(tests.items())
    ]
    uses = [
        (feature, template, baseline.stored_names.get((feature, node_id, index), {}))
        for feature, node_id, _, templates in runs
        for index, template in enumerate(templates)
        if template
    ]
    request_names = _Names((template, stored.get("request")) for _, template, stored in uses)
    prompt_names = _Names(
        (prompt, stored.get(key))
        for _, template, stored in uses
        for key, prompt in _iter_prompts(template)
    )
    requests = {}
    for feature, template, _ in uses:
        # A default feature is a node id, of which the file's name is enough.
        stem = feature.partition(".py::")[0].rpartition("/")[2] or "request"
        request_names.assign_unique_name(template, stem)
        if (name := request_names.names[template]) not in requests:
            for key, prompt in _iter_prompts(template):
                prompt_names.assign_unique_name(prompt, f"{stem} {key.partition('_')[0]}")
            requests[name] = template
    prompts = {prompt_names.names[p]: p for t in requests.values() for _, p in _iter_prompts(t)}
    features: dict[str, Row] = {}
    for feature, node_id, run, templates in runs:
        features.setdefault(feature, {})[node_id] = _serialize_run(
            run, templates, request_names.names
        )
    sections: dict[str, Row] = {
        "prompts": {name: _serialize_prompt(prompt) for name, prompt in prompts.items()},
        "requests": {
            name: _serialize_template(t, prompt_names.names) for name, t in requests.items()
        },
        "features": features,
        "tests_without_calls": {
            file: {"digests": " ".join(sorted(digests))}
            for file, digests in baseline.tests_without_calls.items()
        },
    }
    texts = (
        _format_section(*item) for item in sections.items() if item[1] or item[0] == "features"
    )
    return f"{_HEADER}format: {FORMAT_VERSION}\n{''.join(texts)}"


def _format_section(title: str, entries: Mapping[str, object]) -> str:
    # One entry at a time, because the events need a kilobyte of memory for each call.
    texts = (
        format_yaml({title: {name: entries[name]}}).removeprefix(f"{title}:\n")
        for name in sorted(entries)
    )
    return f"{title}:{'' if entries else ' {}'}\n{''.join(texts)}"


def _iter_templates(run: FeatureRun) -> Iterator[_Template | None]:
    """Yield each call's template.

    A conversation's later turns reuse its first turn's shared messages.
    """
    messages_by_instructions: dict[tuple[Part, ...], tuple[Part, ...]] = {}
    for request in (call.request for call in run.calls):
        if request is None:
            yield None
            continue
        shared = takewhile(lambda part: not part.ends_shared_prefix, request.messages)
        shared_messages = messages_by_instructions.get(request.instructions)
        if shared_messages is None or request.messages[: len(shared_messages)] != shared_messages:
            shared_messages = messages_by_instructions[request.instructions] = tuple(shared)
        ttls, parts = dict(request.breakpoints), (*request.instructions, *shared_messages)
        marked = tuple([(part, ttls.get(position, "")) for position, part in enumerate(parts, 1)])
        tool_count = len(list(takewhile(lambda part: part.kind in TOOL_SECTION_KINDS, parts)))
        system_end, end = len(request.instructions), len(request.parts)
        yield _Template(
            Request(
                request.pricing_key,
                request.caching,
                (),
                (),
                (),
                request.settings,
                request.hidden_token_count,
                is_outdated=request.is_outdated,
            ),
            (marked[:tool_count], marked[tool_count:system_end], marked[system_end:]),
            ttls.get(end, "") if end > len(parts) else "",
        )


def _iter_prompts(template: _Template) -> Iterator[tuple[str, _Prompt]]:
    return (item for item in zip(PROMPT_KEYS, template.prompts, strict=True) if item[1])


def _serialize_prompt(prompt: _Prompt) -> list[Row]:
    return [
        drop_empty_values(
            {"part": part.name, "content": serialize_part_description(part), "cache_marker": ttl}
        )
        for part, ttl in prompt
    ]


def _serialize_template(template: _Template, prompt_names: Mapping[Hashable, str]) -> Row:
    request = template.request
    return {"model": request.pricing_key.model} | drop_empty_values(
        {
            **request.pricing_key._asdict(),
            "caching": request.caching != "marked" and request.caching,
            "settings": InlineMapping(request.settings),
            **{key: prompt_names[prompt] for key, prompt in _iter_prompts(template)},
            "last_message_cache_marker": template.last_message_ttl,
            "provider_added_tokens": request.hidden_token_count,
            "from_format_2": request.is_outdated,
        }
    )


def _serialize_run(
    run: FeatureRun, templates: Sequence[_Template | None], request_names: Mapping[Hashable, str]
) -> Row | list[Row]:
    calls = []
    # The call and message number at which each message was last listed.
    locations: dict[tuple[Part, int], tuple[int, int]] = {}
    for call_number, (call, template) in enumerate(zip(run.calls, templates, strict=True), 1):
        row: Row = {}
        if template and (request := call.request):
            start = sum(map(len, template.prompts))
            markers = [
                (at - start, ttl)
                for at, ttl in request.breakpoints
                if start < at < len(request.parts)
            ]
            row = {
                "request": request_names[template],
                "messages": _serialize_messages(request.parts[start:], call_number, locations),
                "cache_markers": InlineMapping(markers),
                "distinct_values": InlineMapping(request.value_variants),
                "repeated_tokens": request.overlap_token_count,
            }
        calls.append(drop_empty_values(row) | _serialize_usage(call))
    keys = "standard_deviation", "degrees_of_freedom", "deviation_per_call"
    spread = {
        category: InlineMapping(
            dict(zip(keys, values[: 3 if values.per_call else 2], strict=False))
        )
        for category, values in run.spread.items()
    }
    samples = run.sample_count > 1 and run.sample_count
    details = drop_empty_values(
        {"fixture": run.is_fixture_scoped, "samples": samples, "spread": spread}
    )
    return details | {"calls": calls} if details else calls


def _serialize_messages(
    messages: Sequence[Part], call_number: int, locations: dict[tuple[Part, int], tuple[int, int]]
) -> list[Row]:
    """List `messages`, referring to those that an earlier call in `locations` has."""
    entries: list[Row] = []
    previous, first_number = (0, 0), 0
    for number, occurrence in enumerate(enumerate_occurrences(messages), 1):
        source_call, source_number = location = locations.get(occurrence, (0, 0))
        locations[occurrence] = call_number, number
        if not source_call:
            entries.append({occurrence[0].name: serialize_part_description(occurrence[0])})
        elif previous == (source_call, source_number - 1):
            entries[-1] = {
                f"{EARLIER_CALL_PREFIX}{source_call}": f"messages {first_number}-{source_number}"
            }
        else:
            first_number = source_number
            entries.append({f"{EARLIER_CALL_PREFIX}{source_call}": f"message {source_number}"})
        previous = location
    return entries


def _serialize_usage(call: Call) -> Row:
    (pricing_key, counts), *other_items = call.usage.line_items
    requested_key = call.request.pricing_key if call.request else None
    billed_as = serialize_key_difference(pricing_key, requested_key)
    is_mocked, summary = call.origin == "mocked", call.request_summary
    row: Row = {} if call.is_size_only else {"counts": InlineMapping(serialize_counts(counts))}
    return row | drop_empty_values(
        {
            "billed_as": InlineMapping(billed_as),
            "also_billed": [InlineMapping(serialize_line_item(item)) for item in other_items],
            "response": call.response_digest,
            "estimated": call.estimated,
            "recorded_input_tokens": to_json_number(call.recorded_token_count),
            "mocked": is_mocked and not call.is_size_only,
            "pending": call.is_size_only and not is_mocked,
            "refused": call.refused,
            "unmetered": not call.usage.metered,
            "share_of_samples": call.sample_share != 1 and to_json_number(call.sample_share),
            "request_summary": summary and InlineMapping(serialize_request_summary(summary)),
        }
    )
