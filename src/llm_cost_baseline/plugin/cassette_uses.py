"""The cassettes that a test used, from which a report builds the command to record them again."""

import os
import re
from pathlib import Path
from typing import Any

from llm_cost_baseline.capture.feature_blocks import escape_surrogates
from llm_cost_baseline.capture.native_io import make_absolute
from llm_cost_baseline.meter.call_log import CallLog
from llm_cost_baseline.records.session import CassetteUse
from llm_cost_baseline.util.project_root import get_relative_path

# The fixtures that open a test's cassette, by package and name, and their option for its mode.
_RECORD_MODE_OPTIONS = {
    ("pytest_recording", "vcr"): "--record-mode",
    ("cassetter", "cassette"): "--record-mode",
    ("pytest_vcr", "vcr_cassette"): "--vcr-record",
}


def find_managed_cassettes(definition: Any, request: Any, cassette: Any) -> dict[str, CassetteUse]:
    """Return the cassettes that a recorder's fixture opened and their record mode, by path."""
    package = str(getattr(definition.func, "__module__", "")).partition(".")[0]
    option = _RECORD_MODE_OPTIONS.get((package, definition.argname))
    if option is None or not hasattr(cassette, "_path"):
        return {}
    fixed_mode, extra_paths = "", []
    if package == "pytest_recording":
        marks = list(request.node.iter_markers("vcr"))
        configs = [request.getfixturevalue("vcr_config"), *(mark.kwargs for mark in marks)]
        requested_mode = request.config.getoption(option) or "none"
        is_fixed = request.getfixturevalue("record_mode") != requested_mode
        if is_fixed or any("record_mode" in config for config in configs):
            fixed_mode = _get_record_mode(cassette)
        # A mark's arguments name more cassettes, which are read and never rewritten.
        if names := [name for mark in marks for name in mark.args]:
            extra_paths = [
                Path(request.getfixturevalue("vcr_cassette_dir"), name) for name in names
            ]
    paths = [make_absolute(os.fspath(path)) for path in (cassette._path, *extra_paths)]
    return {
        path: CassetteUse(path=path, record_mode_option=option, fixed_record_mode=fixed_mode)
        for path in paths
    }


def list_cassette_uses(
    log: CallLog, root: Path, test_name: str, managed: dict[str, CassetteUse]
) -> tuple[CassetteUse, ...]:
    """Return the cassettes of `log` and those in `managed`, with paths relative to `root`."""
    if not log.cassettes:
        return ()
    uses = []
    for path in {**log.cassettes, **managed}:
        cassette = log.cassettes.get(path)
        use = managed.get(path) or CassetteUse(
            path=path, fixed_record_mode=_get_record_mode(cassette)
        )
        is_exclusive = cassette is not None and _is_exclusive_cassette(cassette, path, test_name)
        uses.append(
            use._replace(
                path=escape_surrogates(get_relative_path(root, path)),
                is_exclusive=is_exclusive,
            )
        )
    return tuple(uses)


def _get_record_mode(cassette: object) -> str:
    mode = getattr(cassette, "record_mode", "")
    return str(getattr(mode, "value", mode))


def _is_exclusive_cassette(cassette: object, path: str, test_name: str) -> bool:
    """Return whether the test played all of `cassette`, or `path` is named after the test."""
    if getattr(cassette, "all_played", False):
        return True
    # Recorders replace the characters that a file name cannot have.
    stem = re.sub(r"\W", "", path.rpartition(".")[0])
    return bool(test_name) and stem.endswith(re.sub(r"\W", "", test_name))
