"""The user's frames on the stack of a model call. This runs inside the call, and reads no file."""

import os
import sys
from functools import lru_cache
from types import FrameType
from typing import Literal

from llm_cost_baseline.records.exchange import StackFrame

_PLUGIN_DIRECTORY = __file__.rpartition("capture")[0]
_STANDARD_LIBRARY_DIRECTORY = os.__file__.rpartition("os.py")[0]
_PACKAGE_DIRECTORIES = {"site-packages", "dist-packages"}
# These start a test, a task or a process. The frames outside them did not make the call.
_RUNNER_FILES = (
    *("/_pytest/python.py", "/_pytest/runner.py", "/multiprocessing/process.py"),
    *("/asyncio/events.py", "/asyncio/runners.py", "/trio/_core/_run.py"),
)


def capture_call_stack() -> tuple[StackFrame, ...]:
    """Return the current task's frames outside installed packages, innermost first."""
    frames = []
    frame: FrameType | None = sys._getframe(1)
    while frame:
        path = frame.f_code.co_filename
        if (kind := _classify_path(path)) == "runner":
            break
        if kind == "user":
            frames.append((path, frame.f_lineno))
        frame = frame.f_back
    return tuple(frames)


@lru_cache(maxsize=4096)
def _classify_path(path: str) -> Literal["runner", "library", "user"]:
    posix_path = path.replace("\\", "/")
    if posix_path.endswith(_RUNNER_FILES):
        return "runner"
    is_installed = not _PACKAGE_DIRECTORIES.isdisjoint(posix_path.split("/"))
    is_built_in = path.startswith(("<", _PLUGIN_DIRECTORY, _STANDARD_LIBRARY_DIRECTORY))
    return "library" if is_installed or is_built_in else "user"
