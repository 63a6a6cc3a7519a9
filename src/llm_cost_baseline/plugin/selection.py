"""Tracking of which tests pytest collects, and whether its arguments exclude any."""

from collections.abc import Generator
from fnmatch import fnmatch
from pathlib import Path

import pytest

from llm_cost_baseline.plugin.tracker import Tracker, get_marked_feature
from llm_cost_baseline.records.session import NodeResult, get_node_file


class SelectionTracker:
    """The plugin that records which tests were collected, to detect removed tests and missing
    shards.
    """

    def __init__(self, config: pytest.Config, tracker: Tracker) -> None:
        self._tracker = tracker
        self._session_builder = tracker.meter.session_builder
        # --lf drops a file's other tests before any plugin can see them.
        self._is_collection_visible = not config.getoption("lf", False)
        # The root-relative id of each collector, by pytest's node id.
        self._collector_ids: dict[str, str] = {}
        self._file_ids: set[str] = set()
        self._session_builder.is_filtered = (
            not self._is_collection_visible
            or _may_arguments_exclude_tests(config, tracker.node_ids.root)
        )

    @pytest.hookimpl(wrapper=True)
    def pytest_ignore_collect(
        self, collection_path: Path, config: pytest.Config
    ) -> Generator[None, bool | None, bool | None]:
        """Mark the session as filtered if a hook or `collect_ignore` excludes a path with tests."""
        is_ignored = yield
        if is_ignored and not self._session_builder.is_filtered:
            is_under_argument = any(
                map(collection_path.resolve().is_relative_to, _resolve_argument_paths(config))
            )
            self._session_builder.is_filtered = is_under_argument and _contains_test_files(
                collection_path, config
            )
        return is_ignored

    def pytest_collectstart(self, collector: pytest.Collector) -> None:
        node_id = self._collector_ids[collector.nodeid] = self._tracker.node_ids.get_node_id(
            collector
        )
        if isinstance(collector, pytest.File):
            self._file_ids.add(node_id)

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self._session_builder.collected_ids.add(self._tracker.get_node_id(item))

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        node_id = self._collector_ids.get(
            report.nodeid
        ) or self._tracker.node_ids.convert_pytest_id(report.nodeid)
        if not report.passed:
            path = get_node_file(node_id)
            self._file_ids.discard(path)
            self._session_builder.add_result(
                NodeResult(node_id if report.skipped else path, report.outcome)
            )
        # A file reports after all of its tests, and not at all when node ids select from it.
        elif node_id in self._file_ids and self._is_collection_visible:
            self._session_builder.fully_collected_files.add(node_id)

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        for item in session.items:
            try:
                get_marked_feature(item)
            except ValueError as error:
                raise pytest.UsageError(f"{item.nodeid}: llm_feature: {error}.") from None


def _contains_test_files(path: Path, config: pytest.Config) -> bool:
    """Return whether `path` is or contains a test file by pytest's settings."""

    def matches_ini_patterns(setting: str) -> bool:
        patterns = config.getini(setting)
        return any(fnmatch(path.name, child) or path.match(child) for child in patterns)

    try:
        if not path.is_dir():
            return matches_ini_patterns("python_files")
        is_virtual_environment = (path / "pyvenv.cfg").exists() or (path / "conda-meta").exists()
        if (
            is_virtual_environment
            or path.name == "__pycache__"
            or matches_ini_patterns("norecursedirs")
        ):
            return False
        return any(_contains_test_files(child, config) for child in path.iterdir())
    except OSError:
        return False


def _may_arguments_exclude_tests(config: pytest.Config, project_root: Path) -> bool:
    """Return whether the arguments may exclude files that a plain `pytest` would collect."""
    if config.getoption("ignore", None) or config.getoption("ignore_glob", None):
        return True
    if config.args_source is pytest.Config.ArgsSource.TESTPATHS:
        return False
    argument_paths = _resolve_argument_paths(config)
    root = config.rootpath.resolve()
    default_paths = [
        _find_existing_ancestor(root / path) for path in config.getini("testpaths")
    ] or [root]
    if config.rootpath in project_root.parents:
        default_paths = [project_root.resolve()]
    return not all(
        any(path.is_relative_to(directory) for directory in argument_paths)
        for path in default_paths
    )


def _resolve_argument_paths(config: pytest.Config) -> list[Path]:
    return [(config.invocation_params.dir / argument).resolve() for argument in config.args]


def _find_existing_ancestor(pattern: Path) -> Path:
    return next(path for path in (pattern, *pattern.parents) if path.exists()).resolve()
