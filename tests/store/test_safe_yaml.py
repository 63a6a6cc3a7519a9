import contextlib

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from llm_cost_baseline.store.safe_yaml import MAX_DEPTH, load_yaml
from llm_cost_baseline.store.yaml_writer import InlineMapping, format_yaml

DATA = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False)
    | st.text()
    | st.binary(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text() | st.integers(), inner),
    max_leaves=15,
)
YAML_TOKENS = st.sampled_from(
    [*"[]{}:,-?|>'\"#\n\t ", "a", "1", "0x_", "&a ", "*a", "<<: ", "!!binary ", "!!int ", "---\n"]
)


@given(DATA, st.booleans())
def test_pyyaml_output_round_trips(data, flow):
    text = yaml.safe_dump([data, data], default_flow_style=flow, sort_keys=False)
    assert load_yaml(text, unique_keys=True) == [data, data]


SCALARS = (
    st.booleans()
    | st.integers()
    | st.floats(allow_nan=False).filter(bool)
    | st.text()
    | st.sampled_from(["1", "1e3", "12345678", "no", "~", "<<", "=", "2027-01-09", "x" * 200])
)


@given(st.dictionaries(SCALARS, SCALARS | st.lists(st.dictionaries(SCALARS, SCALARS))))
def test_format_yaml_equals_pyyaml_output(data):
    options = {"sort_keys": False, "allow_unicode": True, "width": 2**30}
    assert format_yaml(data) == yaml.dump(data, Dumper=yaml.CSafeDumper, **options)


def test_inline_mapping_takes_one_line():
    assert format_yaml({"a": InlineMapping({1: "5m", "b": "1"})}) == "a: {1: 5m, b: '1'}\n"


@given(st.lists(YAML_TOKENS, max_size=20).map("".join) | st.binary() | st.text())
def test_any_input_loads_or_raises_with_line_number(text):
    message = "line "
    try:
        load_yaml(text)
    except ValueError as error:
        message = str(error)
    assert message.startswith("line ")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", None),
        ("# only a comment\n", None),
        ("\ufeffa: 1\r\nb: '2'\r\n---\r\n", {"a": 1, "b": "2"}),
        ("at: 2026-03-06T20:14:05Z", {"at": "2026-03-06T20:14:05Z"}),
        ("? !!python/object/apply:multidict.istr [Accept]\n: x", {"Accept": "x"}),
        ("? !!python/object/new:multidict.istr {args: [Accept], state: {}}\n: x", {"Accept": "x"}),
        ("[!!python/unicode 12, !!python/tuple [1], !!int '3']", ["12", [1], 3]),
        ("a: &a {x: 1, y: 1}\nb: {<<: *a, y: 2}", {"a": {"x": 1, "y": 1}, "b": {"x": 1, "y": 2}}),
        ("9" * 5000, "9" * 5000),
    ],
    ids=lambda value: str(value)[:20],
)
def test_documents_load_as_plain_data(text, expected):
    assert load_yaml(text) == expected


def test_python_tag_is_not_executed(tmp_path):
    directory = tmp_path / "made"
    assert load_yaml(f"!!python/object/apply:os.mkdir ['{directory}']") == [str(directory)]
    assert not directory.exists()


@pytest.mark.parametrize(
    "invalid_line",
    [
        "b: [SECRET",
        "b: *SECRET",
        "b: &SECRET [*SECRET]",
        "b: SECRET: x",
        "b: SECRET\0",
        "--- SECRET",
    ],
)
def test_error_has_line_number_and_no_file_content(invalid_line):
    with pytest.raises(ValueError, match=r"^line [23]: ") as raised:
        load_yaml(f"a: 1\n{invalid_line}")
    assert "SECRET" not in str(raised.value)


def test_unique_keys_rejects_duplicate_key():
    text = "outer:\n  a: 1\n  a: 2\n"
    assert load_yaml(text) == {"outer": {"a": 2}}
    with pytest.raises(ValueError, match=r"line 2: .* same key twice"):
        load_yaml(text, unique_keys=True)


@pytest.mark.parametrize("depth", [MAX_DEPTH, MAX_DEPTH + 1, 1_000_000])
def test_nesting_depth_is_limited(depth):
    expect_error = pytest.raises(ValueError, match=r"nested deeper|nesting depth")
    with expect_error if depth > MAX_DEPTH else contextlib.nullcontext():
        assert load_yaml("[" * depth + "]" * depth)
