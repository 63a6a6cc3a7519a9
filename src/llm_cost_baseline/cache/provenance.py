"""Detection of test input and generated values that newly enter the tools or system prompt.

Every test may send the same user's name or the same id, but production does not. So such text ends
the shared prefix, and one test is enough evidence.
"""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from llm_cost_baseline.cache.occurrence import (
    MIN_TESTS_FOR_PER_TEST_TEXT,
    Occurrence,
    differ_within_process,
)
from llm_cost_baseline.providers.cache_rules import SMALLEST_CACHED_PREFIX_TOKENS
from llm_cost_baseline.records.request import (
    Part,
    PartMetadata,
    TextOrigin,
    TextOrigins,
    sum_part_tokens,
)
from llm_cost_baseline.util.grouping import group_by

# Searches the project for a part's text. It returns None if the text is not available.
OriginFinder: TypeAlias = Callable[[Part, PartMetadata], TextOrigins | None]


def mark_new_inputs(
    occurrences: Sequence[Occurrence], find_origins: OriginFinder
) -> list[Occurrence]:
    """Return `occurrences` with the origins of each instruction, and any "input" volatility."""
    varying_dates = _find_varying_dates(occurrences)
    return [
        _mark_request(each, find_origins, varying_dates) if each.call else each
        for each in occurrences
    ]


def _mark_request(
    occurrence: Occurrence, find_origins: OriginFinder, varying_dates: set[str]
) -> Occurrence:
    request, before = occurrence.request, occurrence.before
    known = {part.digest: part for part in before.instructions} if before else {}
    is_cacheable = sum_part_tokens(request.parts) >= SMALLEST_CACHED_PREFIX_TOKENS
    parts, searched = list(request.instructions), dict[int, TextOrigins]()
    for index, (part, metadata) in enumerate(zip(parts, occurrence.part_metadata, strict=False)):
        if (old := known.get(part.digest)) and old.volatility == "input":
            parts[index] = old  # An unchanged part needs no search.
        elif old and old.origins is not None:
            parts[index] = part._replace(origins=old.origins)
        elif is_cacheable and (origins := find_origins(part, metadata)):
            parts[index] = part._replace(origins=tuple(sorted(origins.offsets)))
            searched |= {} if old else {index: origins}
    replaced = [known[digest] for digest in known.keys() - {part.digest for part in parts}]
    new_origins: set[TextOrigin] = {"generated"}
    if any("application" in (part.origins or ()) for part in parts):
        new_origins.add("tests")
    if not any(part.volatility == "input" for part in replaced):
        # What the baseline had is not new, and nothing is if its text was never searched for.
        is_comparable = before and all(part.origins is not None for part in replaced)
        new_origins -= (
            {o for p in replaced for o in p.origins or ()} if is_comparable else new_origins
        )
    for index, origins in searched.items():
        part, metadata = parts[index], occurrence.part_metadata[index]
        offsets = [origins.offsets[origin] for origin in new_origins & origins.offsets.keys()]
        offsets += [metadata.dates[0]] if metadata.dates and part.digest in varying_dates else []
        if offsets and not part.volatility:
            shared = part.token_count * min(offsets) // (origins.text_length or 1)
            parts[index] = part._replace(
                volatility="input", value_lifetime="", shared_token_count=shared
            )
    return occurrence.replace_parts((*parts, *request.messages))


def _find_varying_dates(occurrences: Sequence[Occurrence]) -> set[str]:
    """Return the digests of instructions whose dates or times of day differ between tests."""
    uses = [
        (part.digest, occurrence, metadata.dates[1])
        for occurrence in occurrences
        for part, metadata in zip(
            occurrence.request.instructions, occurrence.part_metadata, strict=False
        )
        if metadata.dates
    ]
    # Two values may only show that the session ran past midnight, so they count only in an edit.
    return {
        digest
        for digest, group in group_by(uses, lambda use: use[0]).items()
        if len({checksum for *_, checksum in group}) >= MIN_TESTS_FOR_PER_TEST_TEXT
        or differ_within_process((o.process_id, checksum) for _, o, checksum in group if o.before)
    }
