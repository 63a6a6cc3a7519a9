"""A feature that repeats its baseline is not simulated, which changes no result."""

from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from llm_cost_baseline.gate import pipeline
from support.adapter import Gate
from support.generated_suites import EDITS, GeneratedApp, SuiteRunner, apps
from support.sessions import build_call, build_session

optional_edits = st.sampled_from([None, None, None, *sorted(EDITS)])


def describe_result(result):
    run_file = result.run_file
    return result.output, run_file["findings"], run_file["features"]


@settings(max_examples=max(settings().max_examples // 2, 1))
@given(apps, optional_edits, optional_edits, st.sampled_from(["replay", "mock"]), st.booleans())
def test_result_is_the_same_if_every_feature_is_simulated(
    tmp_path_factory, app, accepted_edit, edit, mode, is_subset
):
    gate, runner = Gate(tmp_path_factory.mktemp("project")), SuiteRunner()
    app = EDITS[accepted_edit](app) if accepted_edit else app
    gate.update(runner.run_for_baseline(app, mode))
    session = runner.run(EDITS[edit](app) if edit else app, mode, only=[0] if is_subset else None)
    result = describe_result(gate.check(session))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pipeline, "find_unchanged_features", lambda *_: ())
        assert describe_result(gate.check(session)) == result


@pytest.mark.parametrize("mode", ["replay", "mock"])
@pytest.mark.parametrize("is_edited", [False, True])
def test_only_a_changed_feature_is_simulated(gate, monkeypatch, mode, is_edited):
    app, runner, measure_run, calls = GeneratedApp(), SuiteRunner(), pipeline.measure_run, []
    gate.update(runner.run_for_baseline(app, mode))
    monkeypatch.setattr(
        pipeline, "measure_run", lambda *args: calls.append(1) or measure_run(*args)
    )
    edited = replace(app, question_suffix="Thanks.") if is_edited else app
    assert "check passed" in gate.check(runner.run(edited, mode)).output
    assert bool(calls) == is_edited


def test_budget_applies_to_an_unchanged_feature(gate):
    session = build_session({"test_a": build_call()})
    gate.update(session)
    gate.configure("[features.reply]\nmax-usd = 0.001")
    result = gate.check(session)
    assert result.get_rules() == {"budget"}
    assert "over max-usd $0.001" in result.output
