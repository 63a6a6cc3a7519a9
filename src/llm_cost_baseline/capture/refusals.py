"""Recognition of the errors of a cassette or a mock: it has no response, or an error response."""

from collections.abc import Iterator

# Exceptions are matched by class name, since their libraries need not be installed.
_CASSETTE_ERRORS = frozenset(
    {"CannotOverwriteExistingCassetteException", "UnhandledHTTPRequestError", "NoMatchError"}
)
_MOCK_ERRORS = frozenset(
    {"StopIteration", "StopAsyncIteration"}  # An iterator of responses.
    | {"AllMockedAssertionError", "NoMockAddress"}  # respx and requests-mock.
    | {"UnStubbedResponseError", "UnexpectedModelCall"}  # botocore and the OpenAI Agents SDK.
)
# The start of the message, where the class is also raised for other reasons.
_MOCK_ERROR_MESSAGES = (
    "pop from empty list",
    "pop from an empty deque",
    "No response can be found",  # pytest-httpx
    "Connection refused by Responses",
)

MOCK_REFUSAL_MESSAGE = (
    "A mock has no response for a model call. "
    "The code makes a call that the test does not expect: add a response for it."
)


def iter_error_chain(error: BaseException) -> Iterator[BaseException]:
    """Yield `error`, then the exception that a client or a coroutine wrapped in it."""
    yield error
    # botocore keeps it among its keyword arguments.
    keywords = vars(error).get("kwargs")
    wrapped = error.__cause__ or (type(keywords) is dict and keywords.get("error"))
    if isinstance(wrapped, BaseException):
        yield wrapped


def is_mock_refusal(error: BaseException) -> bool:
    """Return whether a mock raised `error` because it has no response or no route left."""
    return any(
        type(cause).__name__ in _MOCK_ERRORS
        or any(type(text) is str and text.startswith(_MOCK_ERROR_MESSAGES) for text in cause.args)
        for cause in iter_error_chain(error)
    )


def get_error_status(error: BaseException) -> int | None:
    """Return the HTTP status of an SDK's `error`, without running any of the user's code."""
    fields = vars(error)
    response = fields.get("response")
    metadata = response.get("ResponseMetadata") if type(response) is dict else None
    # Anthropic, OpenAI and LiteLLM; Google; botocore.
    statuses = [fields.get("status_code"), fields.get("code")]
    statuses += [metadata.get("HTTPStatusCode")] if type(metadata) is dict else []
    return next((each for each in statuses if type(each) is int and 400 <= each < 600), None)


def is_cassette_miss(error: BaseException) -> bool:
    return any(type(cause).__name__ in _CASSETTE_ERRORS for cause in iter_error_chain(error))


def format_cassette_miss(error: BaseException, method: str, url: str) -> str:
    """Return the explanation of `error`, whose own message can quote the request's secrets."""
    cassettes = (getattr(cause, "cassette", None) for cause in iter_error_chain(error))
    path = next(filter(None, (getattr(cassette, "_path", "") for cassette in cassettes)), None)
    return (
        f"The cassette{f' {path}' if path else ''} has no recording left for {method} {url}, "
        'which an SDK may report as "Connection error." '
        "The code makes a call that was not recorded: record the test again."
    )
