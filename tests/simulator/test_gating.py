"""Simulated calls in the gate and its reports, and beside other plugins."""

import pytest

# pytester forgets the modules that an in-process run imports, and each copy adds an audit hook.
import llm_cost_baseline.plugin.simulator_plugin  # noqa: F401
from llm_cost_baseline.cli import main
from support.suite import XDIST

DEFAULT_NOTE = "ended on llm_simulator's default response"


def get_output(result):
    return " ".join(result.stdout.str().split())


def test_every_client_is_captured_as_a_mocked_call_without_a_bill(suite):
    suite.write("""
        import asyncio, aiohttp, anthropic, boto3, httpx

        MESSAGES = [{"role": "user", "content": "Where are my boots? " * 50}]

        async def post_to_gemini():
            url = "https://generativelanguage.googleapis.com/v1beta/models/gemini-2.5-flash"
            body = {"contents": [{"parts": [{"text": "Hello"}]}]}
            async with aiohttp.ClientSession() as session:
                await (await session.post(url + ":generateContent", json=body)).read()

        def test_it(llm_simulator, llm_usage):
            ask(stream=True)
            client = anthropic.Anthropic()
            client.messages.create(model="claude-sonnet-5", max_tokens=9, messages=MESSAGES)
            client.messages.count_tokens(model="claude-sonnet-5", messages=MESSAGES)
            url = "https://api.openai.com/v1/chat/completions"
            httpx.post(url, json={"model": "gpt-5", "messages": MESSAGES})
            boto3.Session().client("bedrock-runtime").converse(
                modelId="amazon.nova-pro-v1:0",
                messages=[{"role": "user", "content": [{"text": "Hello"}]}],
            )
            asyncio.run(post_to_gemini())
            assert llm_usage.total_usd == 0
    """)
    session = suite.measure("--llm-cost-max-spend=0.000001", in_subprocess=True)
    suite.result.assert_outcomes(passed=1)
    assert suite.result.ret == 0
    assert (session.spent_usd, session.live_calls) == (0, 0)
    calls = [call for result in session.results for call in result.calls]
    assert sorted(call.model for call in calls) == [
        *("amazon.nova-pro-v1:0", "claude-opus-5", "claude-sonnet-5", "gemini-2.5-flash", "gpt-5")
    ]
    assert {call.origin for call in calls} == {"mocked"}
    assert not any("output" in call.counts for call in calls)
    assert "Output not measured" in get_output(suite.result)


def test_gate_judges_the_request_and_ignores_the_response(suite):
    def write_test(word_count, response):
        suite.write(f"""
            def test_it(llm_simulator):
                llm_simulator.add_text({response})
                ask("word " * {word_count})
        """)

    write_test(500, "'Short.'")
    assert suite.run_pytest("--llm-cost-update").ret == 0
    baseline = suite.baseline.read_text()
    write_test(500, "'A much longer response. ' * 500")
    assert suite.run_pytest("--llm-cost-update").ret == 0
    assert suite.baseline.read_text() == baseline
    assert suite.run_pytest("--llm-cost-baseline").ret == 0
    write_test(1500, "'Short.'")
    result = suite.run_pytest("--llm-cost-baseline")
    assert result.ret == 1
    assert "input only" in get_output(result)


def test_stored_context_counts_as_input_of_the_next_request(suite):
    suite.write("""
        import httpx2

        def test_responses(llm_simulator):
            url, body = "https://api.openai.com/v1/responses", {"model": "gpt-5", "input": "Go on"}
            first = httpx2.post(url, json=body | {"input": "word " * 2000}).json()
            httpx2.post(url, json=body | {"previous_response_id": first["id"]})

        def test_gemini_cache(llm_simulator):
            url = "https://generativelanguage.googleapis.com/v1beta/"
            model = "models/gemini-2.5-flash"
            body = {"model": model, "contents": [{"parts": [{"text": "word " * 2000}]}]}
            name = httpx2.post(url + "cachedContents", json=body).json()["name"]
            body = {"cachedContent": name, "contents": [{"parts": [{"text": "Go on"}]}]}
            httpx2.post(f"{url}{model}:generateContent", json=body)
    """)
    calls = [call for result in suite.measure().results for call in result.calls]
    assert [sum(call.counts.values()) > 1500 for call in calls] == [True] * 3


@pytest.mark.parametrize("workers", [(), XDIST], ids=["serial", "xdist"])
def test_report_names_the_tests_that_ended_on_a_default_response(suite, workers, capsys):
    suite.write("""
        def test_default(llm_simulator):
            ask()

        def test_exhausted(llm_simulator):
            llm_simulator.add_text("First")
            ask(), ask()

        def test_scripted(llm_simulator):
            ask()
            llm_simulator.set_handler(lambda request: "Last")
            ask()

        def test_no_call(llm_simulator):
            pass
    """)
    suite.measure("--llm-cost-update", *workers)
    suite.result.assert_outcomes(passed=4)
    expected = (
        f"2 tests {DEFAULT_NOTE}, so later calls may be missing: "
        "test_it.py::test_default, test_it.py::test_exhausted"
    )
    assert expected in get_output(suite.result)
    capsys.readouterr()
    assert main(["check", "run.json"]) == 0
    assert DEFAULT_NOTE not in " ".join(capsys.readouterr().out.split())
    assert main(["update", "run.json"]) == 0
    output = " ".join(capsys.readouterr().out.split())
    assert expected in output
    assert "test_scripted" not in output


def test_recorders_and_http_mocks_get_only_the_other_traffic(suite):
    suite.write("""
        import asyncio, aiohttp, httpx, requests, respx, vcr

        CHAT = {"model": "gpt-5", "messages": []}

        async def post_with_aiohttp(url):
            async with aiohttp.ClientSession() as session:
                await session.post(url, json=CHAT)

        @pytest.mark.parametrize("record_mode", ["none", "all"])
        def test_vcrpy(llm_simulator, record_mode):
            with vcr.use_cassette("tape.yaml", record_mode=record_mode) as cassette:
                ask()
                requests.post(URL + "/v1/chat/completions", json=CHAT)
                asyncio.run(post_with_aiohttp(URL + "/v1/chat/completions"))
                assert (len(llm_simulator.requests), len(cassette)) == (3, 0)
                if record_mode == "all":
                    httpx.get(URL + "/health")
                    assert len(cassette) == 1

        @pytest.mark.vcr
        def test_pytest_recording(llm_simulator):
            ask()

        @respx.mock
        def test_respx(llm_simulator):
            respx.get("https://shop.invalid/orders").respond(json=["boots"])
            assert httpx.get("https://shop.invalid/orders").json() == ["boots"]
            assert httpx.post("https://llm.invalid/chat/completions", json=CHAT).json()["choices"]

        def test_without_the_simulator(llm_usage):
            ask()
            assert llm_usage.total_usd > 0
    """)
    session = suite.measure("-p", "pytest_recording.plugin", in_subprocess=True)
    suite.result.assert_outcomes(passed=5)
    assert session.live_calls == 1


def test_strict_test_environments(suite):
    suite.write("""
        import asyncio, aiohttp, httpx2
        from blockbuster import blockbuster_ctx
        from freezegun import freeze_time

        CHAT = {"model": "gpt-5", "messages": [{"role": "user", "content": "Hi"}]}
        CHAT_URL = "https://gateway.example.com/v1/chat/completions"
        client = httpx2.AsyncClient()

        async def call_model():
            await client.post(CHAT_URL, json=CHAT)
            async with aiohttp.ClientSession() as session:
                await (await session.post(CHAT_URL, json=CHAT)).json()

        def test_no_blocking_call(llm_simulator):
            with blockbuster_ctx():
                asyncio.run(call_model())

        @freeze_time("2020-01-01")
        def test_fake_clock_and_files(fs, llm_simulator):
            asyncio.run(call_model())

        def test_fake_files_set_up_later(llm_simulator, fs):
            asyncio.run(call_model())
    """)
    plugins = ("-p", "pytest_socket", "-p", "pyfakefs.pytest_plugin")
    options = ("--disable-socket", "--allow-unix-socket", "-W", "error")
    session = suite.measure(*plugins, *options, in_subprocess=True)
    suite.result.assert_outcomes(passed=3)
    assert [len(result.calls) for result in session.results] == [2, 2, 2]
