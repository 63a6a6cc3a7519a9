"""Generated instances, checked by jsonschema and Pydantic."""

import enum
import ipaddress
import json
import re
from collections import deque
from copy import deepcopy
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Union
from uuid import UUID

import anthropic
import jsonschema
import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel, Field, TypeAdapter, create_model

from llm_cost_baseline.providers.gemini_encoder import convert_to_json_schema
from llm_cost_baseline.simulator.errors import UnsatisfiableSchemaError
from llm_cost_baseline.simulator.instances import generate_instance
from llm_cost_baseline.simulator.validation import is_valid


class Colour(enum.Enum):
    RED = "red"
    BLUE = "blue"


class Point(NamedTuple):
    x: int
    y: float


class Tree(BaseModel):
    children: list["Tree"]
    parent: "Tree | None"
    by_name: dict[str, "Tree"]


class Number(BaseModel):
    kind: Literal["number"] = "number"
    value: int


class Sum(BaseModel):
    kind: Literal["sum"] = "sum"
    left: "Expression"
    right: "Expression"


Expression = Annotated[Sum | Number, Field(discriminator="kind")]
Sum.model_rebuild()


def constrain(annotation, **constraints):
    return Annotated[annotation, Field(**constraints)]


PATTERNS = [
    *(r"^[A-Z]{3}-\d{4}$", r"^\d{4}-(0[1-9]|1[0-2])$", r"^#?([a-f0-9]{6}|[a-f0-9]{3})$", r"^$"),
    *(r"^[\w.+-]+@[\w-]+\.[a-z]{2,}$", r"^[^\s/]+/[^\s/]+$", r"\.pdf$", r"(?i)^(yes|no)$"),
    *(r"^\p{Lu}[\p{L} ]+$", r"^(?<year>\d{4})\z", r"^[а-я]+$", r"^\+?[1-9]\d{1,14}$"),  # noqa: RUF001
]
SCALAR_TYPES = [
    *(int, float, str, bool, bytes, None, Any, date, datetime, time, timedelta, UUID, Decimal),
    *(Fraction, Path, Colour, Point, re.Pattern, Literal["a"], Literal[1, "b", None]),
    *(ipaddress.IPv4Address, ipaddress.IPv6Network, ipaddress.IPv4Interface, pydantic.UUID1),
    *(pydantic.UUID4, pydantic.UUID5, pydantic.HttpUrl, pydantic.AnyUrl, pydantic.IPvAnyAddress),
    *(pydantic.AwareDatetime, pydantic.PastDate, pydantic.NegativeInt, pydantic.NegativeFloat),
    *(pydantic.Base64Str, pydantic.SecretStr, pydantic.ByteSize, pydantic.Json[list[int]]),
    *(constrain(str, pattern=pattern) for pattern in PATTERNS),
    constrain(str, pattern=r"^[a-z]+(-[a-z]+)*$", min_length=40, max_length=41),
    constrain(str, pattern=r"^ID", min_length=9),
    constrain(float, gt=0, lt=1e-9),
    constrain(float, ge=0.25, le=0.25),
    constrain(float, gt=1, multiple_of=0.25),
    constrain(int, gt=10**20),
    constrain(Decimal, gt=5, max_digits=4, decimal_places=2),
]
COMPOSITE_TYPES = [
    *(Tree, Expression, tuple[()], dict[int, str], dict[UUID, int], dict[Colour, int], dict),
    constrain(set[int], min_length=40),
    constrain(set[bool], min_length=2),
    constrain(set[date], min_length=40),
    constrain(set[tuple[bool, Colour]], min_length=4),
    constrain(set[constrain(str, max_length=2)], min_length=30),
    constrain(set[constrain(str, pattern=r"^[A-Z]{2}$")], min_length=10),
    constrain(set[constrain(float, gt=0, lt=1)], min_length=5),
    constrain(dict[str, int], min_length=3),
    constrain(dict[Colour, int], min_length=2),
    constrain(dict[constrain(str, pattern=r"^x-\d$"), int], min_length=2),
    constrain(list[Literal["a"]], min_length=3),
    constrain(list[Tree], max_length=0),
    constrain(list[Expression], min_length=3),
    constrain(list[Decimal], min_length=3),
]


@st.composite
def draw_bounded_type(draw):
    low, width = draw(st.integers(-1000, 1000)), draw(st.integers(0, 30))
    step = draw(st.integers(1, 9))
    return draw(
        st.sampled_from(
            [
                constrain(int, ge=low, le=low + width),
                constrain(int, gt=low, lt=low + step + width + 1, multiple_of=step),
                constrain(float, gt=low / 7, lt=(low + width + 1) / 7),
                constrain(float, lt=low / 7),
                constrain(str, min_length=width, max_length=width + step - 1),
            ]
        )
    )


def build_model(field_types):
    fields = {f"field_{index}": (each, ...) for index, each in enumerate(field_types)}
    return create_model("Model", **fields)


def extend_types(types):
    several = st.lists(types, min_size=1, max_size=3).map(tuple)
    return st.one_of(
        types.map(lambda each: list[each]),
        types.map(lambda each: deque[each]),
        types.map(lambda each: constrain(list[each], min_length=2, max_length=3)),
        types.map(lambda each: dict[str, each]),
        several.map(lambda members: tuple[members]),
        several.map(lambda members: Union[members]),  # noqa: UP007
        several.map(build_model),
    )


def generate_valid_instance(schema):
    instance = generate_instance(schema)
    jsonschema.Draft202012Validator(schema).validate(instance)
    return instance


def check_type(annotation):
    adapter = TypeAdapter(annotation)
    schema = adapter.json_schema()
    # `re`, which jsonschema uses, lacks Rust's syntax.
    has_rust_pattern = re.search(r"\\p\{|\\z", json.dumps(schema))
    instance = generate_instance(schema) if has_rust_pattern else generate_valid_instance(schema)
    adapter.validate_json(json.dumps(instance))
    assert generate_instance(schema) == instance


@pytest.mark.parametrize("annotation", SCALAR_TYPES + COMPOSITE_TYPES, ids=str)
def test_each_pydantic_type(annotation):
    check_type(annotation)


@st.composite
def draw_listed_type(draw):
    return draw(st.sampled_from(SCALAR_TYPES + COMPOSITE_TYPES))


@given(st.recursive(draw_listed_type() | draw_bounded_type(), extend_types, max_leaves=8))
def test_any_composition_of_pydantic_types(annotation):
    check_type(annotation)


@given(st.lists(draw_bounded_type(), min_size=1, max_size=4))
def test_constraints_that_the_anthropic_sdk_moves_into_descriptions(field_types):
    others = [Literal["a"], constrain(set[int], min_length=3, description="Ids, {a: 1}")]
    model = build_model([*field_types, *others, constrain(str, pattern=r"^a{2}, \d$")])
    model.model_validate(generate_instance(anthropic.transform_schema(model)))


@pytest.mark.parametrize(
    "description",
    [
        *(
            "Code (minLength=10, maxLength=10)",
            "minLength=10",
            "Due (format: date)",
            "Format: date",
        ),
        "Code. Note: minimum length: 10, maximum length: 10.",
    ],
)
def test_constraints_that_frameworks_move_into_descriptions(description):
    assert len(generate_instance({"type": "string", "description": description})) == 10


@pytest.mark.parametrize("description", ["Size (minimum=see above)", "minimum='five'"])
def test_prose_in_a_description_is_no_constraint(description):
    assert generate_instance({"type": "integer", "description": description}) == 1


@pytest.mark.parametrize(
    "schema",
    [
        {"oneOf": [{"type": "integer"}, {"type": "number"}], "minimum": 1.2, "maximum": 2},
        {"allOf": [{"type": "number", "minimum": 3}, {"type": "integer", "multipleOf": 7}]},
        {"allOf": [{"properties": {"a": {"minimum": 4}}}, {"required": ["a", "b"]}]},
        {"anyOf": [{"minimum": 7}], "allOf": [{"anyOf": [{"type": "integer"}]}]},
        {"type": "string", "not": {"enum": ["example", "example2"]}},
        {"type": ["null", "integer"], "enum": ["a", 3]},
        {"type": "integer", "examples": ["one", 12], "minimum": 5},
        {"type": "array", "contains": {"const": 5}, "minContains": 2, "minItems": 3},
        {"prefixItems": [{"type": "integer"}], "items": False},
        {"type": "integer", "if": {"maximum": 9}, "then": False, "else": {"minimum": 500}},
        {"required": ["a"], "dependentRequired": {"a": ["b"], "b": ["c"]}},
        {"properties": {"a": False, "b": {}, "c": {}}, "maxProperties": 1},
        {"properties": {"next": {"$ref": "#"}}},
        {"$ref": "#/definitions/a~1b", "definitions": {"a/b": {"type": "boolean"}}},
        {"type": "string", "pattern": r"^(?=.*[A-Z])(?=.*\d)(?!.*\s).{8,}$"},
        {"type": "string", "pattern": r"^(\w{2})-\1$"},
    ],
    ids=json.dumps,
)
def test_handwritten_schemas(schema):
    generate_valid_instance(schema)


JSON_VALUES = st.recursive(
    st.sampled_from([None, True, False, 0, 1, 1.0, 2.5, "", "a", "ab"]),
    lambda values: st.lists(values, max_size=3) | st.dictionaries(st.sampled_from("ab"), values),
    max_leaves=4,
)
SCHEMAS = st.recursive(
    st.sampled_from(
        [
            *(True, False, {"const": 1}, {"enum": [True, "a", [1]]}, {"uniqueItems": True}),
            *({"type": name} for name in ("integer", "string", "array", "object", "null")),
            *({"minimum": 1}, {"multipleOf": 2}, {"minLength": 1}, {"pattern": "b"}),
            *({"required": ["a"]}, {"maxItems": 1}, {"minProperties": 1}),
        ]
    ),
    lambda schemas: st.one_of(
        st.dictionaries(
            st.sampled_from(["anyOf", "oneOf", "allOf"]), st.tuples(schemas, schemas).map(list)
        ),
        st.dictionaries(
            st.sampled_from(["not", "items", "contains", "additionalProperties", "if", "then"]),
            schemas,
            max_size=3,
        ),
        schemas.map(lambda schema: {"properties": {"a": schema}}),
    ),
    max_leaves=6,
)


@given(SCHEMAS, st.lists(JSON_VALUES, min_size=5, max_size=5))
def test_arbitrary_schemas_give_a_valid_instance_or_an_error(schema, values):
    validator = jsonschema.Draft202012Validator(schema)
    for value in values:
        assert is_valid(value, schema, schema) == validator.is_valid(value)
    try:
        instance = generate_instance(schema)
    except UnsatisfiableSchemaError:
        return
    validator.validate(instance)


def test_instances_have_content_and_leave_defaults_to_the_application():
    class Ticket(BaseModel):
        tags: list[str]
        owner: str | None
        error: str | None = None

    expected = {"tags": ["example"], "owner": "example"}
    assert generate_instance(Ticket.model_json_schema()) == expected
    assert generate_instance({"properties": {"total": {"type": "integer"}}}) == {"total": 1}


def test_mutually_recursive_models_give_a_small_instance():
    references = [{"$ref": f"#/$defs/{index}"} for index in range(20)]
    child = {"anyOf": [*references, {"$ref": "#/$defs/leaf"}]}
    node = {"properties": {"left": child, "right": child}, "required": ["left", "right"]}
    definitions = {str(index): node for index in range(20)} | {"leaf": {"type": "integer"}}
    assert len(json.dumps(generate_valid_instance(child | {"$defs": definitions}))) < 1000


def test_gemini_dialect():
    properties = {
        "item_ids": {"type": "ARRAY", "min_items": "2", "items": {"ref": "#/defs/item_id"}},
        "floor": {"type": "INTEGER", "format": "enum", "enum": ["101", "201"]},
        "type": {"any_of": [{"type": "STRING", "format": "date-time"}], "nullable": True},
        "parent": {"ref": "#", "nullable": True},
    }
    schema = {
        "type": "OBJECT",
        "properties": properties,
        "required": list(properties),
        "defs": {"item_id": {"type": "STRING", "maxLength": "1"}},
    }
    instance = generate_instance(convert_to_json_schema(schema))
    leaf = {"item_ids": ["e", "2"], "floor": 101, "type": "2025-01-01T12:00:00Z", "parent": None}
    assert instance == leaf | {"parent": leaf}


@pytest.mark.parametrize(
    ("schema", "reason"),
    [
        ({"type": "integer", "exclusiveMinimum": 1, "exclusiveMaximum": 2}, "no value was found"),
        ({"type": "string", "minLength": 3, "maxLength": 2}, "no value was found"),
        ({"type": "string", "pattern": "^a$", "minLength": 2}, "no value was found"),
        ({"type": "string", "pattern": r"\p{Han}"}, "is not supported"),
        ({"type": "array", "items": {"const": 1}, "uniqueItems": True, "minItems": 2}, "no value"),
        ({"enum": []}, "no value was found"),
        ({"$ref": "#/$defs/Missing"}, "#/$defs/Missing is not defined"),
        ({"$ref": "#/$defs/Order"}, "#/$defs/Order requires itself"),
    ],
)
def test_an_unsatisfiable_field_is_named(schema, reason):
    order = {"type": "object", "properties": {"code": schema}, "required": ["code"]}
    orders = {"type": "array", "items": {"$ref": "#/$defs/Order"}, "minItems": 1}
    root = {"properties": {"orders": orders}, "required": ["orders"], "$defs": {"Order": order}}
    with pytest.raises(UnsatisfiableSchemaError, match=r"the field orders\[0\]\.code: ") as error:
        generate_instance(root)
    assert reason in str(error.value)


def test_changing_an_instance_does_not_change_the_next_one():
    schema = {"type": "object", "properties": {"tags": {"const": ["a"]}}, "required": ["tags"]}
    for _ in range(3):
        instance = generate_instance(deepcopy(schema))
        assert instance == {"tags": ["a"]}
        instance["tags"].append("b")
