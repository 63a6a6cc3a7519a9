"""The start of a session: root directory discovery, and registration of the plugins."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, TextIO

import pytest

from llm_cost_baseline.capture.observers import SessionSlot, configure_debug_log
from llm_cost_baseline.errors import InputError
from llm_cost_baseline.meter.meter import Meter
from llm_cost_baseline.meter.node_ids import NodeIdBuilder
from llm_cost_baseline.plugin.gate_plugin import GatePlugin
from llm_cost_baseline.plugin.options import read_options
from llm_cost_baseline.plugin.selection import SelectionTracker
from llm_cost_baseline.plugin.tracker import Tracker
from llm_cost_baseline.plugin.workers import ControllerPlugin, WorkerPlugin
from llm_cost_baseline.project import Project
from llm_cost_baseline.records.session import get_node_file
from llm_cost_baseline.util.file_io import ensure_writable
from llm_cost_baseline.util.git import find_merge_base
from llm_cost_baseline.util.project_root import find_project_root, has_baseline, has_settings

_NO_TEST_OPTIONS = (
    "collectonly",
    "setuponly",
    "setupplan",
    "showfixtures",
    "show_fixtures_per_test",
)


@contextmanager
def _convert_to_usage_error() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise pytest.UsageError(str(error)) from None


def start_tracking(config: pytest.Config, namespace: object, slot: SessionSlot) -> Tracker:
    """Load the project, start capturing model calls, and return the registered tracker."""
    with _convert_to_usage_error():
        options = read_options(namespace, config.invocation_params.dir)
        project = Project.load(_find_session_root(config), options.baseline)
    config.add_cleanup(configure_debug_log(lambda: _open_uncaptured_stderr(config)))
    names = NodeIdBuilder(project, config.rootpath)
    meter = Meter(project, names, options.max_spend, options.count_tokens)
    config.add_cleanup(meter.stop_capture)
    meter.start_capture(slot)
    tracker = Tracker(meter, names)
    config.pluginmanager.register(tracker, "llm-cost-tracker")
    return tracker


def _list_arguments_to_repeat(config: pytest.Config) -> list[str]:
    """Return the arguments without which an update would skip these tests or replay their calls."""
    given, directory = config.invocation_params.args, config.invocation_params.dir
    arguments = ["--disable-recording"] if "--disable-recording" in given else []
    if any(argument.startswith("-m") for argument in given):
        arguments += ["-m", config.option.markexpr]
    default_paths = [(config.rootpath / path).resolve() for path in config.getini("testpaths")]
    if default_paths and config.args_source is pytest.Config.ArgsSource.ARGS:
        paths = [(directory / get_node_file(argument)).resolve() for argument in config.args]
        if not all(any(map(path.is_relative_to, default_paths)) for path in paths):
            arguments += config.args
    return arguments


def start_reporting(config: pytest.Config, tracker: Tracker) -> None:
    """Validate the output paths and the baseline, and register the plugins that report
    the session.
    """
    no_test_options = (*_NO_TEST_OPTIONS, "help", "markers", "cacheshow")
    if any(config.getoption(name, None) for name in no_test_options):
        return
    plugin_manager = config.pluginmanager
    plugin_manager.register(SelectionTracker(config, tracker), "llm-cost-selection")
    if hasattr(config, "workerinput"):
        plugin_manager.register(WorkerPlugin(config, tracker), "llm-cost-worker")
        return
    with _convert_to_usage_error():
        options = read_options(config.option, config.invocation_params.dir)
        project = tracker.meter.project
        if options.baseline not in (None, project.baseline_path):  # A conftest.py has set it.
            project = Project.load(project.root, options.baseline)
        project.pytest_arguments = _list_arguments_to_repeat(config)
        for output in filter(None, (options.save, options.markdown)):
            if output.resolve() == project.baseline_path.resolve():
                raise InputError(f"{output} is the baseline. Write the report to another file.")
            ensure_writable(output)
        if options.base:
            find_merge_base(project.root, options.base)  # An unknown revision is an error.
        if options.mode == "check":
            project.get_nonempty_baseline()
            tracker.meter.session_builder.is_filtered |= _has_baseline_tests_outside_root(
                project, config.rootpath
            )
        elif options.mode == "update":
            project.ensure_baseline_updatable()
    plugin_manager.register(ControllerPlugin(config, tracker), "llm-cost-controller")
    plugin_manager.register(GatePlugin(project, options, tracker.meter), "llm-cost-gate")


def _has_baseline_tests_outside_root(project: Project, pytest_root: Path) -> bool:
    """Return whether the baseline has tests outside `pytest_root`, from another pytest suite."""
    return project.root in pytest_root.parents and not all(
        (project.root / file).is_relative_to(pytest_root)
        for file in project.existing_baseline_test_files
    )


def _find_session_root(config: pytest.Config) -> Path:
    """Return the project root, searching from the common ancestor of the arguments as
    pytest does.
    """
    known_arguments = config.known_args_namespace
    if (known_arguments.rootdir or known_arguments.inifilename) and has_baseline(config.rootpath):
        return find_project_root(config.rootpath)
    if known_arguments.rootdir:
        root = find_project_root(config.rootpath)
        return root if has_settings(root) else config.rootpath
    invocation_directory = config.invocation_params.dir
    paths = [
        os.path.normpath(invocation_directory / get_node_file(argument))
        for argument in known_arguments.file_or_dir or ()
    ]
    try:
        start = Path(os.path.commonpath(list(filter(os.path.exists, paths))))
    except ValueError:  # There are none, or they are on different drives.
        start = invocation_directory
    # An option's value can be mistaken for a path. In that case use pytest's root directory.
    if not known_arguments.inifilename and not start.is_relative_to(config.rootpath):
        start = config.rootpath
    return find_project_root(start if start.is_dir() else start.parent, default=config.rootpath)


def _open_uncaptured_stderr(config: pytest.Config) -> TextIO:
    capture: Any = config.pluginmanager.get_plugin("capturemanager")
    with capture.global_and_fixture_disabled() if capture else nullcontext():
        try:
            descriptor = sys.stderr.fileno()  # It is not 2 in an xdist worker on Windows.
        except OSError:
            descriptor = 2
        stream = os.fdopen(os.dup(descriptor), "w", errors="backslashreplace")
    config.add_cleanup(stream.close)
    return stream
