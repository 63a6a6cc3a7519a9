"""The pytest front end. Every pytest start imports this module, so other imports are deferred.

PYTEST_DONT_REWRITE

Private interfaces in use:

- pytest: the reporter's `stats` and `_main_color`, `LogXML`, `capturemanager`,
  `CallSpec2._idlist`, `FixtureDef.baseid` and `func`, the names of xunit fixtures,
  `_must_rewrite`, `_pytest.main`, `known_args_namespace`, `MonkeyPatch._setattr`.
- xdist: `dsession`, the `???` phase, `@group` in ids.
- The recorders' plugins: their fixture names and their errors for a cassette miss.
"""

import sys
from typing import TYPE_CHECKING

import pytest

# pytest recompiles every module of an installed plugin to rewrite its asserts. In a new environment
# that adds about one CPU-second to the first session, so exclude this package.
for _finder in sys.meta_path:
    getattr(_finder, "_must_rewrite", set()).discard("llm_cost_baseline")

from llm_cost_baseline.capture.observers import SessionSlot, push_session_slot  # noqa: E402

if TYPE_CHECKING:
    from llm_cost_baseline.meter.usage import LlmUsage
    from llm_cost_baseline.plugin.simulator_plugin import SimulatorPlugin
    from llm_cost_baseline.plugin.tracker import Tracker
    from llm_cost_baseline.simulator.simulator import LlmSimulator

# Suffix, metavar, help.
_OPTIONS = (
    ("", "", "measure what model calls cost and print it; never fails"),
    ("-baseline", "", "compare with the baseline, and fail on a cost regression"),
    ("-update", "", "write the tests that passed into the baseline"),
    ("-prune", "", "with --llm-cost-update, drop the entries of removed tests"),
    ("-file", "PATH", "the baseline (default: llm-cost-baseline.yaml in the root directory)"),
    ("-save", "PATH", "write the run file (JSON), pass or fail"),
    ("-markdown", "PATH", "write the report that the pull request comment would show"),
    ("-comment", "", "compare with the baseline, and post the report on the pull request"),
    ("-base", "REV", "compare with the baseline, and show what it accepts since a git revision"),
    ("-coverage", "", "list the prompts in the source that the tests do and do not send"),
    ("-max-spend", "USD", "stop the session once live calls have cost this much"),
    ("-count-tokens", "", "size changed requests with Anthropic's free count_tokens"),
)
# These two only qualify other options, so they can stay in addopts.
_QUALIFIER_OPTIONS = ("-file", "-count-tokens")

_SLOT_KEY = pytest.StashKey[SessionSlot]()
_TRACKER_KEY = pytest.StashKey["Tracker"]()
_SIMULATOR_KEY = pytest.StashKey["SimulatorPlugin"]()


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup(
        "llm-cost-baseline", "A pytest plugin that stops LLM cost regressions in CI"
    )
    for suffix, metavar, help_text in _OPTIONS:
        option_arguments = (
            {"metavar": metavar} if metavar else {"action": "store_true", "default": None}
        )
        group.addoption(
            f"--llm-cost{suffix}", dest=_get_option_dest(suffix), help=help_text, **option_arguments
        )


def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    # A conftest.py can call a model as it is imported.
    _ensure_session_slot(early_config)
    if _is_plugin_enabled(early_config.known_args_namespace):
        _ensure_tracker(early_config, early_config.known_args_namespace)


@pytest.hookimpl(trylast=True)  # After any conftest.py that sets options here.
def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "llm_feature(name): the feature that this test's model calls count under"
    )
    _ensure_session_slot(config)
    if _is_plugin_enabled(config.option):
        from llm_cost_baseline.plugin.session import start_reporting

        start_reporting(config, _ensure_tracker(config, config.option))


def pytest_collection_finish(session: pytest.Session) -> None:
    # Start tracking now, to include calls in fixtures that are set up before `llm_usage`.
    if any("llm_usage" in getattr(item, "fixturenames", ()) for item in session.items):
        _ensure_tracker(session.config, session.config.option)
    if any("llm_simulator" in getattr(item, "fixturenames", ()) for item in session.items):
        _ensure_simulator_plugin(session.config)


@pytest.fixture
def llm_usage(request: pytest.FixtureRequest) -> "LlmUsage":
    """This test's model calls, counts and costs so far. It needs no flag."""
    return _ensure_tracker(request.config, request.config.option).create_llm_usage_fixture(
        request.node
    )


@pytest.fixture
def llm_simulator(request: pytest.FixtureRequest) -> "LlmSimulator":
    """Answer this test's model calls in process, with no key or network. It needs no flag."""
    return _ensure_simulator_plugin(request.config).provide_simulator(request.node)


def _get_option_dest(suffix: str) -> str:
    # Another plugin uses plain `llm_cost` names.
    return "llm_cost_gate" + suffix.replace("-", "_")


def _is_plugin_enabled(options: object) -> bool:
    suffixes = [suffix for suffix, _, _ in _OPTIONS if suffix not in _QUALIFIER_OPTIONS]
    return any(getattr(options, _get_option_dest(suffix), None) is not None for suffix in suffixes)


def _ensure_session_slot(config: pytest.Config) -> SessionSlot:
    if _SLOT_KEY not in config.stash:
        config.stash[_SLOT_KEY], remove_slot = push_session_slot()
        config.add_cleanup(remove_slot)
    return config.stash[_SLOT_KEY]


def _ensure_simulator_plugin(config: pytest.Config) -> "SimulatorPlugin":
    if _SIMULATOR_KEY not in config.stash:
        from llm_cost_baseline.plugin.simulator_plugin import SimulatorPlugin

        config.stash[_SIMULATOR_KEY] = SimulatorPlugin(lambda: config.stash.get(_TRACKER_KEY, None))
        config.pluginmanager.register(config.stash[_SIMULATOR_KEY], "llm-cost-simulator")
    return config.stash[_SIMULATOR_KEY]


def _ensure_tracker(config: pytest.Config, options: object) -> "Tracker":
    if _TRACKER_KEY not in config.stash:
        from llm_cost_baseline.plugin.session import start_tracking

        config.stash[_TRACKER_KEY] = start_tracking(config, options, _ensure_session_slot(config))
    return config.stash[_TRACKER_KEY]
