"""How billed usage corrects estimated sizes, and what is estimated for an edited request."""

import datetime
import json
from dataclasses import replace

import pytest

from support.fake_provider import generate_prose
from support.generated_suites import CHAT_URL, GeneratedApp, ScriptedApp, SuiteRunner
from support.sessions import MARKER, CapturedCall, build_call, build_session


def build_block(text, marked=False):
    return {"type": "text", "text": text} | (MARKER if marked else {})


def build_request(content, system=()):
    messages = [{"role": "user", "content": content}]
    return {"model": "claude-opus-5", "max_tokens": 999, "system": system, "messages": messages}


def record_with_warm_cache(app):
    """Return a runner with cassettes of `app`, and the cache reads that they hold."""
    runner = SuiteRunner()
    runner.run(app, "live")
    runner.run(app, "record")
    return runner, runner.provider.ledger[-1].counts["cache_read"]


@pytest.mark.parametrize(
    ("system_words", "billed_tokens", "is_cached"), [(700, 1600, True), (300, 4000, False)]
)
def test_billed_tokens_are_attributed_to_the_text_only_up_to_three_times_its_size(
    gate, system_words, billed_tokens, is_cached
):
    """Twice the estimate can be the tokenizer. Twelve times is content that the request lacks."""
    messages = [
        {"role": "system", "content": generate_prose(system_words, 1)},
        {"role": "user", "content": "Summarize the attached file."},
    ]
    usage = {"prompt_tokens": billed_tokens, "completion_tokens": 1}
    request = {"model": "gpt-5", "messages": messages}
    response = {"id": "chatcmpl-1", "object": "chat.completion", "model": "gpt-5", "usage": usage}
    call = CapturedCall(json.dumps(request).encode(), json.dumps(response).encode(), url=CHAT_URL)

    feature = gate.measure(build_session({"test_a": call})).features["reply"]
    steady_share = float(feature["steady_usd"]) / float(feature["total_usd"])
    assert steady_share < 0.3 if is_cached else steady_share == 1


def test_estimate_keeps_the_recorded_reads_of_an_unchanged_prefix(gate):
    """One test cannot show that the document is shared, but its recording read it."""

    def build_app(question):
        document = build_block(generate_prose(3000, 1), marked=True)
        return ScriptedApp(lambda: [build_request([document, build_block(question)])])

    runner, recorded_reads = record_with_warm_cache(build_app("Who signed it?"))
    edited = build_app("Who signed it, and on which day?")
    feature = gate.measure(runner.run(edited, "replay")).features["reply"]
    assert feature["estimated"]
    assert feature["counts"]["cache_read"] == recorded_reads


def test_estimate_drops_the_recorded_reads_after_a_new_timestamp(gate):
    def build_app(policy_prefix):
        def build_requests():
            policy = policy_prefix.format(now=datetime.datetime.now()) + generate_prose(1500, 2)
            system = [build_block(text, marked=True) for text in (generate_prose(1500, 1), policy)]
            return [build_request("Why?", system)]

        return ScriptedApp(build_requests)

    runner, recorded_reads = record_with_warm_cache(build_app(""))
    gate.configure("[features.reply]\nmin-cache-hit-rate = 0.8")
    edited = build_app("It is {now}. ")
    gate.update(runner.run(edited, "replay"))

    result = gate.check(runner.run(edited, "replay"))
    counts = result.features["reply"]["counts"]
    assert counts["cache_read"] == pytest.approx(recorded_reads / 2, rel=0.05)
    assert result.get_rules() == {"budget"}


@pytest.mark.parametrize(("factor", "rules"), [(1, set()), (2, {"category-cost"})])
def test_doubled_cassette_counts_fail_after_an_accepted_estimate(gate, factor, rules):
    app, runner = GeneratedApp(test_count=1, markers=frozenset(), handbook_words=100), SuiteRunner()
    runner.run(app, "record")
    edited = replace(app, handbook_words=120)
    gate.update(runner.run(edited, "replay"))

    (entry,) = runner.cassettes[0]
    response = json.loads(entry.response_body)
    response["usage"]["input_tokens"] *= factor
    runner.cassettes[0] = (entry._replace(response_body=json.dumps(response).encode()),)
    assert gate.check(runner.run(edited, "replay")).get_rules() == rules


def test_input_behind_a_mock_with_plausible_usage_is_shown_as_an_estimate(gate):
    output = gate.update(build_session({"test_a": build_call(origin="mocked")})).output
    assert "is new, ~$" in " ".join(output.split())
