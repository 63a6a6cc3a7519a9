"""Detection of request parts that repeat an earlier response of the same test."""

import json
import re
from collections import deque
from collections.abc import Iterable
from contextlib import suppress

from llm_cost_baseline.requests.part_fingerprint import FingerprintedPart

# In every wire format, streamed or not, the response text is under one of these keys.
_RESPONSE_TEXT = re.compile(rb'"(?:text|content|delta)": ?"((?:[^"\\]++|\\.)*+)"')
# A response is identified by an excerpt of this length. A shorter response has negligible cost.
_EXCERPT_LENGTH = 40
# Requests rarely repeat older responses, and searching for all would take quadratic time.
_MAX_RESPONSES = 64


class ResponseIndex:
    """Excerpts of one test's most recent responses."""

    def __init__(self) -> None:
        self._unparsed_responses: deque[tuple[str, bytes]] = deque(maxlen=_MAX_RESPONSES)
        self._excerpts: deque[tuple[str, str]] = deque(maxlen=_MAX_RESPONSES)
        self._responses_by_part: dict[str, tuple[str, ...]] = {}

    def add_response(self, response_digest: str, body: bytes) -> None:
        self._unparsed_responses.append((response_digest, body))

    def find_repeated_responses(
        self, parts: Iterable[FingerprintedPart]
    ) -> dict[str, tuple[str, ...]]:
        """Return the digests of the responses that each part repeats, by the part's digest.

        Assistant turns are not searched.
        """
        repeated = {}
        for fingerprinted in parts:
            digest, text = fingerprinted.part.digest, fingerprinted.metadata.text
            if digest not in self._responses_by_part:
                excerpts = (
                    ()
                    if len(text) < _EXCERPT_LENGTH or fingerprinted.part.is_response
                    else self._load_excerpts()
                )
                self._responses_by_part[digest] = tuple(
                    [response_digest for response_digest, excerpt in excerpts if excerpt in text]
                )
            if self._responses_by_part[digest]:
                repeated[digest] = self._responses_by_part[digest]
        return repeated

    def _load_excerpts(self) -> Iterable[tuple[str, str]]:
        """Parse the responses added since the last call, and return all (digest, excerpt) pairs."""
        while self._unparsed_responses:
            response_digest, body = self._unparsed_responses.popleft()
            with suppress(ValueError):
                text = json.loads(b'"%s"' % b"".join(_RESPONSE_TEXT.findall(body)))
                if len(text) >= _EXCERPT_LENGTH:
                    # Some streams repeat the whole text at their end, so the excerpt avoids the
                    # midpoint.
                    start = (len(text) - _EXCERPT_LENGTH) // 4
                    self._excerpts.append((response_digest, text[start : start + _EXCERPT_LENGTH]))
        return self._excerpts
