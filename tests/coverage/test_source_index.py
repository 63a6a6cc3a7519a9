"""The provenance of text: application, test or unknown."""

import json
import random

import pytest

from llm_cost_baseline.sources import corpus, file_search, words
from llm_cost_baseline.sources.index import SourceIndex
from llm_cost_baseline.sources.literals import extract_literals

POLICY = "Refunds are paid within thirty days of the purchase"
FILES = {
    "app/prompts.py": '''
import textwrap
MAX_WORDS = 150
HOURS = [12, 30, 45]
TONES = ["formal", "very casual"]
POLICY = ("Refunds are paid within "  # The legal team owns this sentence.
          f"thirty days of the purchase")
def build_prompt(user, tone):
    return textwrap.dedent(f"""
        You are the support agent of a shop. Customer: {user}. Tone: {tone}. Language: {0}.
        Answer in {MAX_WORDS} words or fewer, and never guess.""")
LANGUAGE = "Swiss German"
GREETING = "Greet %s warmly" % "nobody"
KEY = "tenant-{tenant}"
def search_orders(order_id: str, max_results: int = 5):
    """Search the café's orders.

    Args:
        order_id: The id.
    """
''',
    "app/system.j2": (
        "Summarise the ticket for {{ team }} in one line.{% if vip %} Be quick.{% endif %}"
    ),
    "app/agents.yaml": (
        "triage:\n  role: >\n    Route each ticket to\n    the right queue\n  tier: gold\n"
    ),
    "app/agents.toml": '[review]\nuser = """Review the diff \\\n  for \\"real\\" defects only"""\n',
    "app/tools.json": '{"hint": "Look up the caf\\u00e9 menu\\nby its date"}',
    "app/chinese.md": "你是一个客服助手,请简短回答。",
    "docs/returns.md": "Parcels go back to the warehouse in Leeds.",
    "README.md": "Ask it: where are the boots that I ordered? Try `Alice Smith`.",
    "tests/test_app.py": """
USER, TENANT, QUESTION = "Alice Smith", "acme", "Where are the boots that I ordered?"
SNAPSHOT = "agent of a shop. Customer: nobody. Tone: very casual. Language: Swiss German. Answer"
def lookup_weather(city): ...
""",
    "tests/users.csv": "id,name\n8841,Zoe Quist\n",
    "tests/cassettes/test_app.yaml": "body: Only a cassette has this long sentence",
    "recorded.yaml": "interactions:\n- body: Only a cassette has this long sentence",
    "env/pyvenv.cfg": "",
    "env/lib/module.py": "TEXT = 'Only an environment has this long sentence'",
}


def is_application_text(index, text):
    return all(span.origin == "application" for span in index.split_text_by_origin(text))


@pytest.fixture(params=["inverted index", "scan", "batch"])
def index(root, request, monkeypatch):
    if request.param == "batch":
        monkeypatch.setattr(corpus, "MAX_SINGLE_PHRASE_MISSES", 1)
        monkeypatch.setattr(corpus, "MIN_BATCH_PHRASE_COUNT", 1)
    else:
        monkeypatch.setattr(file_search, "MAX_SCAN_COUNT", 10**6 * (request.param == "scan"))
    return SourceIndex(root)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("project")
    for name, content in FILES.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(content, encoding="utf-8")
    return root


def render_prompt(user, tone="formal"):
    return (
        f"You are the support agent of a shop. Customer: {user}. Tone: {tone}. "
        "Language: Swiss German.\nAnswer in 150 words or fewer, and never guess."
    )


def list_other_spans(index, text):
    spans = index.split_text_by_origin(text)
    assert "".join(text[span.start : span.end] for span in spans) == text
    return [(text[start:end], origin) for start, end, origin in spans if origin != "application"]


@pytest.mark.parametrize(
    "text",
    [
        POLICY,
        json.dumps({"formal": POLICY.replace(" ", "\n")}),
        render_prompt("nobody", "very casual"),
        "Greet nobody warmly",
        "Summarise the ticket for gold in one line. Be quick.",
        "Route each ticket to the right queue",
        'Review the diff for "real" defects only',
        "Look up the café menu\nby its date",
        "你是一个客服助手",
        "Parcels go back to the warehouse in Leeds.",
        " \n- ",
    ],
)
def test_text_from_any_kind_of_source_is_application_text(index, text):
    assert is_application_text(index, text)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (render_prompt("Alice Smith"), [("Alice Smith", "test")]),
        (render_prompt("Zoe Quist"), [("Zoe Quist", "test")]),
        (render_prompt("Bob Jones"), [("Bob Jones", "unknown")]),
        (render_prompt("12:30:45"), [("12:30:45", "unknown")]),
        (render_prompt("formal dress code"), [("formal dress code", "unknown")]),
        ("Greet Zoe warmly", [("Zoe", "test")]),
        ("Greet Bob warmly", [("Greet Bob warmly", "unknown")]),
        ("tenant-acme", [("acme", "test")]),
        ("tenant-8841", [("8841", "test")]),
        (
            f"{POLICY}. Where are the boots that I ordered",
            [("Where are the boots that I ordered", "test")],
        ),
    ],
)
def test_interpolated_values_have_their_own_origin(index, text, expected):
    assert list_other_spans(index, text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "Only a cassette has this long sentence",
        "Only an environment has this long sentence",
        "The legal team owns this sentence",
    ],
)
def test_cassettes_environments_and_comments_are_not_sources(index, text):
    assert list_other_spans(index, text) == [(text, "unknown")]


def test_tool_definition_is_classified_without_its_schema_syntax(index):
    def format_tool(name, **order_id):
        properties = {
            "order_id": {"title": "Order Id", "type": "string", "description": "The id."}
            | order_id,
            "max_results": {"anyOf": [{"type": "integer"}, {"type": "null"}], "default": 5},
        }
        schema = {"type": "object", "properties": properties, "additionalProperties": False}
        tool = {"name": name, "description": "Search the café's orders.", "input_schema": schema}
        return json.dumps(tool, separators=(",", ":"))

    assert is_application_text(index, format_tool("search_orders"))
    assert list_other_spans(index, format_tool("search_orders", enum=["acme"])) == [
        ("acme", "test")
    ]
    assert not is_application_text(index, format_tool("lookup_weather"))


def test_files_are_read_on_demand_and_only_candidates_are_parsed(index, monkeypatch):
    parsed_names = []
    monkeypatch.setattr(
        corpus,
        "extract_literals",
        lambda name, content: parsed_names.append(name) or extract_literals(name, content),
    )
    with monkeypatch.context() as patch:
        patch.delattr("llm_cost_baseline.sources.index.list_source_files")
        new_index = SourceIndex(index.root)
    assert is_application_text(new_index, POLICY)
    assert parsed_names == ["app/prompts.py"]


def test_text_in_a_changed_file_is_found_without_reading_other_files(tmp_path, monkeypatch):
    for name in ("changed.py", "other.py"):
        (tmp_path / name).write_text(f"TEXT = {POLICY!r}")
    read_names = []
    monkeypatch.setattr(
        file_search,
        "read_source_file",
        lambda root, name: read_names.append(name) or (root / name).read_bytes(),
    )
    assert is_application_text(SourceIndex(tmp_path, changed_files={"changed.py"}), POLICY)
    assert read_names == ["changed.py"]


def test_origins_do_not_depend_on_the_changed_files(index):
    generator = random.Random(0)
    pieces = [POLICY, render_prompt("Alice Smith"), "tenant-acme", "formal", "Bob Jones", "12:30"]
    for _ in range(20):
        text = ". ".join(generator.sample(pieces, 3))
        other = SourceIndex(index.root, changed_files=generator.sample(list(FILES), 4))
        assert other.split_text_by_origin(text) == index.split_text_by_origin(text)


def test_the_scan_limit_ends_only_the_search_for_fragments(tmp_path, monkeypatch):
    (tmp_path / "a.py").write_text(f"TEXT = {POLICY!r}")
    (tmp_path / "b.py").write_text("TONE = 'very casual'")
    for limit, is_found in ((file_search.MAX_FRAGMENT_SCAN_BYTES, True), (0, False)):
        monkeypatch.setattr(file_search, "MAX_FRAGMENT_SCAN_BYTES", limit)
        index = SourceIndex(tmp_path)
        assert not is_application_text(index, "absent")
        assert is_application_text(index, "very casual") == is_found
        assert is_application_text(index, POLICY)


def test_named_test_files_hold_test_input(index):
    spans = SourceIndex(index.root, {"app/prompts.py"}).split_text_by_origin(POLICY)
    assert [span.origin for span in spans] == ["test"]


def test_word_splitters_agree():
    generator = random.Random(0)
    pieces = [*"aZ9_ -é\u0130客\u2019\\\n", "\\n", "\\u00e9", "\\x41", "\\ud83d"]
    for _ in range(500):
        text = "".join(generator.choices(pieces, k=12))
        expected = words.split_words(text)
        located_words = words.locate_words(text)
        assert tuple(words.blank_punctuation(text.encode(), b"-").decode().split()) == expected
        assert tuple(located.word for located in located_words) == expected
        for word, start, end, _ in located_words:
            assert words.split_words(text[start:end]) == (word,)
