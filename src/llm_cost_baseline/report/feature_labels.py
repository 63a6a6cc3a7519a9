"""Readable labels for features that are named after a test, because they have no marker."""

import re
from collections import Counter
from collections.abc import Collection

_NODE_ID = re.compile(r"([^:]+)\.py::(.+)", re.DOTALL)
_TEST_AFFIX = re.compile(r"^(?:test_|Test(?=[A-Z])|test(?=[A-Z]))|(?:_tests?|(?<=[a-z])Tests?)$")
_WORD_BOUNDARY = re.compile(r"_+|(?<=[a-z\d])(?=[A-Z][a-z])")


def build_feature_labels(names: Collection[str]) -> dict[str, str]:
    """Return a distinct label for each of `names`. A name that is no node id is its own label.

    "tests/test_agent.py::TestTools::test_retries_twice" becomes "agent: Tools: retries twice".
    """
    labels = {name: _format_label(name, has_directory=False) for name in names}
    counts = Counter(labels.values())
    for name in [name for name, label in labels.items() if counts[label] > 1]:
        labels[name] = _format_label(name, has_directory=True)
    counts = Counter(labels.values())
    return {name: name if counts[label] > 1 else label for name, label in labels.items()}


def _format_label(name: str, *, has_directory: bool) -> str:
    if not (match := _NODE_ID.fullmatch(name)):
        return name
    directory, slash, module = match[1].rpartition("/")
    phrases = [
        _WORD_BOUNDARY.sub(" ", _TEST_AFFIX.sub("", identifier)).strip() or identifier
        for identifier in (module, *match[2].split("::"))
    ]
    return (directory + slash) * has_directory + ": ".join(phrases)
