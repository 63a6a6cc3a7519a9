"""A model call as stored in run files and baselines: counts and digests, without prompt text."""

from collections.abc import Iterable, Mapping
from decimal import Decimal
from typing import NamedTuple

from llm_cost_baseline.records.categories import INPUT_CATEGORIES, Count, Counts, sum_categories
from llm_cost_baseline.records.exchange import Origin
from llm_cost_baseline.records.request import PartMetadata, Request
from llm_cost_baseline.records.usage import PricingKey, Usage

UNKNOWN_MODEL = "unknown"


class FailedResponse(NamedTuple):
    """An error response, or a response that stopped at its request's output limit."""

    # The HTTP status of an error, and 0 for a truncated response.
    status: int
    # The request's model, tier and other pricing attributes.
    pricing_key: PricingKey
    output_limit: int | None = None


class CallMetadata(NamedTuple):
    """Session-specific data about a call. Stored in run files, but not in baselines."""

    # One for each part of the request.
    part_metadata: tuple[PartMetadata, ...] = ()
    # The usage that reports show, where the billed usage does not describe the request.
    estimated_usage: Usage | None = None
    # The request in the cassette. Set only when it differs from the request that was sent.
    recorded_request: Request | None = None
    # The text of each recorded part that this session did not send, by digest.
    recorded_texts: Mapping[str, str] = {}
    # The response came from a loopback address, in this session or when it was recorded.
    is_loopback: bool = False
    # Digests of the parts whose volatile values differ from those in the recording.
    regenerated_digests: frozenset[str] = frozenset()
    # The recorder removed some of the request, so only the baseline can show a change there.
    is_scrubbed: bool = False
    # The digests of the test's earlier responses that each part repeats, by the part's digest.
    repeated_responses: Mapping[str, tuple[str, ...]] = {}
    # The request's token count from the provider's token-counting endpoint.
    exact_token_count: int | None = None
    # Identifies the process. Values generated once per process are comparable only within it.
    process_id: str = ""
    # Seconds since the epoch, and the thread or task that made the call.
    start_time: float = 0
    response_time: float = 0
    task_id: int = 0
    # The Date header of a replayed response.
    response_date: str = ""
    # A recorder is saving this live call, so later sessions will replay its response.
    is_being_recorded: bool = False
    # Missing usage is no error: a test double handled the call, or it is pending in a batch.
    is_usage_optional: bool = False
    # The application's frames, innermost first, such as "app/llm.py:31".
    call_stack: tuple[str, ...] = ()
    # The response before this call, if it failed. The call may be its retry or fallback.
    preceding_failure: FailedResponse | None = None


class RequestSummary(NamedTuple):
    """What is known of a request that was stored without its parts."""

    settings: tuple[tuple[str, str], ...] = ()
    # The leading input tokens that stay cached between runs.
    shared_token_count: int = 0
    # The input counts with a cold cache, if they differ from the billed counts.
    cold_counts: Counts | None = None
    # A value in the tools or the system prompt may differ between calls.
    has_volatile_prefix: bool = True


class Call(NamedTuple):
    """One model request and the usage in its response, which no stage overwrites."""

    usage: Usage
    feature: str = ""
    origin: Origin = "replayed"
    # None if only usage was recorded.
    request: Request | None = None
    # Identifies the response: a digest of its id, or else of its content and its date.
    response_digest: str = ""
    # The stored input counts are an estimate for a request that differed from its recording.
    estimated: bool = False
    # For such an estimate: the input tokens that were billed in the recording.
    recorded_token_count: Count = 0
    # The response had no usable counts: input is the request's size, and output is not measured.
    is_size_only: bool = False
    # The cassette had no response for the request.
    refused: bool = False
    # The fraction of the test's samples that made this call.
    sample_share: int | Decimal = 1
    metadata: CallMetadata = CallMetadata()
    request_summary: RequestSummary | None = None

    @property
    def lacks_usage(self) -> bool:
        """Whether the provider may have billed more than `usage` holds."""
        return not self.usage.metered and not self.is_size_only

    @property
    def has_billed_input(self) -> bool:
        """Whether the input counts come from a provider, if only through an estimate."""
        if self.origin == "mocked" or self.is_size_only:
            return False
        return bool(sum_categories(self.usage.line_items[0].counts, INPUT_CATEGORIES))

    @property
    def has_measured_output(self) -> bool:
        return self.origin != "mocked" and not self.is_size_only and self.usage.metered

    @property
    def differs_from_billed_request(self) -> bool:
        """Whether the provider billed another request than this one."""
        return self.estimated or bool(self.metadata.recorded_request and self.has_billed_input)

    @property
    def reported_usage(self) -> Usage:
        return self.metadata.estimated_usage or self.usage

    @property
    def is_reported_as_estimate(self) -> bool:
        return self.estimated or self.is_size_only or self.metadata.estimated_usage is not None

    def get_part_metadata(self, index: int) -> PartMetadata:
        """Return the metadata of the part at `index`, which is empty for a baseline's call."""
        return self.metadata.part_metadata[index] if self.metadata.part_metadata else PartMetadata()


class CallPair(NamedTuple):
    """One call before and after. A side that lacks the call is None."""

    before: Call | None
    after: Call | None


class Spread(NamedTuple):
    """The variation of one category's count between the samples of a run."""

    # Standard deviation.
    sd: float
    # Degrees of freedom of `sd`.
    df: float
    # The standard deviation of one call's output. Set only if the number of calls varies.
    per_call: float = 0


class FeatureRun(NamedTuple):
    """One test's calls to one feature: a single sample, or the mean of several."""

    calls: tuple[Call, ...]
    sample_count: int = 1
    spread: Mapping[str, Spread] = {}
    # The calls come from a fixture with a wider scope than a function, or from import-time code.
    is_fixture_scoped: bool = False


def flatten_calls(runs: Iterable[FeatureRun]) -> list[Call]:
    """Return the calls of all `runs` in one list."""
    return [call for run in runs for call in run.calls]


def get_completeness_key(usage: Usage) -> tuple[bool, float]:
    """Return a sort key that is greatest for the most complete usage of one response.

    Counts are cumulative, so the largest total is the latest.
    """
    return usage.metered, float(sum(sum(item.counts.values()) for item in usage.line_items))


def merge_refetched_calls(calls: Iterable[Call]) -> tuple[Call, ...]:
    """Merge refetchable calls that have the same response id, keeping the most complete usage."""
    unique_calls: dict[object, Call] = {}
    for index, call in enumerate(calls):
        usage = call.usage
        key = usage.response_id if usage.refetchable and usage.response_id else index
        first_call = unique_calls.setdefault(key, call)
        if first_call is not call and get_completeness_key(usage) > get_completeness_key(
            first_call.usage
        ):
            # The first call has the request, and a later poll has the billed usage.
            unique_calls[key] = first_call._replace(usage=usage)
    return tuple(unique_calls.values())
