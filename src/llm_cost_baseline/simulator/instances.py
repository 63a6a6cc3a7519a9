"""Deterministic instances of a JSON Schema.

Each schema yields a lazy sequence of candidates, the most natural first. Later ones are needed
only for `uniqueItems`, or where `oneOf`, `not` or `if` rejects the first.
"""

import math
import re
from collections.abc import Callable, Iterable, Iterator
from copy import deepcopy
from itertools import chain, count, islice
from typing import Any, NamedTuple

from llm_cost_baseline.providers.parsing import dump_compact_json
from llm_cost_baseline.simulator.described_constraints import read_described_constraints
from llm_cost_baseline.simulator.errors import UnsatisfiableSchemaError
from llm_cost_baseline.simulator.scalars import Schema, iter_numbers, iter_strings
from llm_cost_baseline.simulator.validation import (
    build_equality_key,
    get_allowed_types,
    get_item_schema,
    get_property_schemas,
    is_valid,
    resolve_reference,
    satisfies_non_recursive_keywords,
)

# Below this many references, optional content is left out. Otherwise the size of an instance of
# mutually recursive models would grow with the factorial of their number.
_MAX_OPTIONAL_DEPTH = 4
# Bounds on the search, for schemas that have no instance.
_MAX_REJECTIONS = 300
_MAX_STEPS = 200_000
# The values to take from one branch of a union before trying the next.
_BATCH_SIZE = 30
_KEYWORDS_BY_TYPE = {
    "object": {"properties", "required", "additionalProperties", "patternProperties"},
    "array": {"items", "prefixItems", "minItems", "contains"},
    "number": {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"},
}
_SUBSCHEMA_KEYWORDS = ("items", "additionalProperties", "propertyNames")

# A suite sends the same few schemas in many calls, and the search takes most of such a call.
_instances_by_schema: dict[str, Any] = {}


class _Location(NamedTuple):
    """The position of a value within the instance."""

    # Such as "orders[0].id".
    path: str = ""
    # The references that were followed to get here.
    references: tuple[str, ...] = ()

    @property
    def allows_optional_content(self) -> bool:
        return len(self.references) < _MAX_OPTIONAL_DEPTH

    def get_child_location(self, key: str | int) -> "_Location":
        suffix = f"[{key}]" if isinstance(key, int) else f".{key}" if self.path else key
        return self._replace(path=self.path + suffix)


def generate_instance(schema: Any) -> Any:
    """Return an instance of `schema`. Raise UnsatisfiableSchemaError if none is found."""
    if (key := repr(schema)) not in _instances_by_schema:
        instance = next(_InstanceGenerator(schema).iter_instances(schema, _Location()))
        _instances_by_schema[key] = deepcopy(instance)  # It may share a value with `schema`.
        return instance
    return deepcopy(_instances_by_schema[key])


class _InstanceGenerator:
    """The search for instances of one root schema."""

    def __init__(self, root: Any) -> None:
        self._root = root
        self._step_count = 0

    def iter_instances(self, schema: Any, location: _Location) -> Iterator[Any]:
        """Yield distinct instances of `schema`: at least one, or raise UnsatisfiableSchemaError."""
        self._step_count += 1
        if self._step_count > _MAX_STEPS:
            raise UnsatisfiableSchemaError(location.path, "the schema is too complex")
        seen_keys, rejection_count = set(), 0
        try:
            for candidate in self._iter_candidates(schema, location):
                key = build_equality_key(candidate)
                if key not in seen_keys and is_valid(candidate, schema, self._root):
                    seen_keys.add(key)
                    rejection_count = 0
                    yield candidate
                elif (rejection_count := rejection_count + 1) > _MAX_REJECTIONS:
                    break
        except re.error as error:
            reason = f"the pattern {error.pattern!r} is not supported"
            raise UnsatisfiableSchemaError(location.path, reason) from None
        if not seen_keys:
            reason = f"no value was found for {dump_compact_json(schema):.200}"
            raise UnsatisfiableSchemaError(location.path, reason)

    def _iter_candidates(self, schema: Any, location: _Location) -> Iterator[Any]:
        if schema is False:
            return
        schema, location = self._inline_reference_and_all_of(schema, location)
        if "const" in schema or "enum" in schema:
            members = [schema["const"]] if "const" in schema else schema["enum"]
            yield from sorted(members, key=lambda member: member != schema.get("default", ...))
            return
        if isinstance(schema.get("examples"), list):
            yield from schema["examples"]
        if branches := self._list_alternative_schemas(schema, location):
            yield from _chain_satisfiable(self.iter_instances(each, location) for each in branches)
            return
        types = get_allowed_types(schema) or _infer_types(schema)
        yield from _chain_satisfiable(
            self._iter_typed_candidates(type_name, schema, location)
            for type_name in sorted(types, key="null".__eq__)
        )

    def _inline_reference_and_all_of(
        self, schema: Any, location: _Location
    ) -> tuple[Schema, _Location]:
        """Return `schema` with its reference and its `allOf` members merged in."""
        if not isinstance(schema, dict):
            return ({"enum": []} if schema is False else {}), location
        schema = read_described_constraints(schema) | schema
        members = list(schema.pop("allOf", ()))
        outer_references = location.references
        if reference := schema.pop("$ref", None):
            # If a finite instance exists, one exists that does not repeat a reference.
            if reference in outer_references:
                raise UnsatisfiableSchemaError(location.path, f"{reference} requires itself")
            members.append(self._resolve_reference(reference, location))
            location = location._replace(references=(*outer_references, reference))
        references = list(location.references)
        for member in members:
            flat_member, member_location = self._inline_reference_and_all_of(member, location)
            schema = _merge_schemas(schema, flat_member)
            references += member_location.references[len(location.references) :]
        return schema, location._replace(references=tuple(references))

    def _resolve_reference(self, reference: str, location: _Location) -> Any:
        try:
            return resolve_reference(reference, self._root)
        except LookupError:
            raise UnsatisfiableSchemaError(location.path, f"{reference} is not defined") from None

    def _list_alternative_schemas(self, schema: Schema, location: _Location) -> list[Any]:
        """Return the alternatives of a union or a conditional, in order of preference."""
        keyword = next((key for key in ("anyOf", "oneOf", "if") if key in schema), None)
        if keyword is None:
            return []
        common = {key: value for key, value in schema.items() if key != keyword}
        if keyword == "if":
            branches = [{"allOf": [schema["if"], schema.get("then", True)]}, schema.get("else", {})]
        else:
            branches = schema[keyword]

        def get_rank(branch: Any) -> int:
            if location.allows_optional_content:
                return int(branch == {"type": "null"})
            is_reference = isinstance(branch, dict) and "$ref" in branch
            target = self._resolve_reference(branch["$ref"], location) if is_reference else None
            return dump_compact_json([branch, target]).count('"$ref"')

        return [common | {"allOf": [branch]} for branch in sorted(branches, key=get_rank)]

    def _iter_typed_candidates(
        self, type_name: str, schema: Schema, location: _Location
    ) -> Iterator[Any]:
        candidates: Iterable[Any]
        match type_name:
            case "object":
                candidates = self._iter_objects(schema, location)
            case "array":
                candidates = self._iter_arrays(schema, location)
            case "string" if "contentSchema" in schema:
                instances = self.iter_instances(schema["contentSchema"], location)
                candidates = map(dump_compact_json, instances)
            case "string":
                candidates = iter_strings(schema)
            case "integer" | "number":
                candidates = iter_numbers(schema, is_integer=type_name == "integer")
            case "boolean":
                candidates = (False, True)
            case _:
                candidates = (None,)
        # `schema` may have keywords from a description, which `is_valid` does not see.
        rejection_count = 0
        for candidate in candidates:
            if satisfies_non_recursive_keywords(candidate, schema):
                rejection_count = 0
                yield candidate
            elif (rejection_count := rejection_count + 1) > _MAX_REJECTIONS:
                return

    def _iter_objects(self, schema: Schema, location: _Location) -> Iterator[dict[str, Any]]:
        properties = schema.get("properties", {})
        required_names = list(schema.get("required", ()))
        for name in required_names:  # The list grows by each name's dependencies.
            dependencies = schema.get("dependentRequired", {}).get(name, ())
            required_names += [other for other in dependencies if other not in required_names]

        def iter_values(name: str) -> Iterator[Any]:
            schemas = get_property_schemas(schema, name)
            member = schemas[0] if len(schemas) == 1 else {"allOf": schemas}
            return self.iter_instances(member, location.get_child_location(name))

        sources = {name: iter_values(name) for name in required_names}
        instance = {name: next(values) for name, values in sources.items()}
        min_count, max_count = schema.get("minProperties", 0), schema.get("maxProperties", math.inf)
        is_mapping = not properties and (
            isinstance(schema.get("additionalProperties"), dict) or "patternProperties" in schema
        )
        preferred_count = max(min_count, is_mapping and location.allows_optional_content)
        # A property with a default is left to the application, unless the object is too small.
        for name in sorted(properties, key=lambda name: _has_default(properties[name])):
            is_preferred = _may_be_union_tag(properties[name]) or (
                location.allows_optional_content and not _has_default(properties[name])
            )
            is_needed = len(instance) < min_count
            if name not in instance and (is_preferred or is_needed) and len(instance) < max_count:
                _add_if_satisfiable(instance, sources, name, iter_values)
        if len(instance) < min(preferred_count, max_count):
            for name in islice(
                self._iter_property_names(schema, location), 2 * preferred_count + 2
            ):
                if name not in instance and len(instance) < preferred_count:
                    _add_if_satisfiable(instance, sources, name, iter_values)
        instance = {
            name: instance[name] for name in chain(properties, instance) if name in instance
        }
        yield instance
        yield {
            name: value
            for name, value in instance.items()
            if name in required_names or _may_be_union_tag(properties.get(name))
        }
        for name in properties:
            if name not in sources:
                sources[name] = _ignore_unsatisfiable(iter_values(name))
        yield from _iter_value_combinations(instance, sources)

    def _iter_property_names(self, schema: Schema, location: _Location) -> Iterator[str]:
        # Digits are valid for both dict[str, T] and dict[int, T], whose schemas are the same.
        name_schemas = [{"pattern": pattern} for pattern in schema.get("patternProperties", ())]
        if "propertyNames" not in schema and not name_schemas:
            return map(str, count(1))
        return chain.from_iterable(
            _ignore_unsatisfiable(
                self.iter_instances(
                    {"type": "string", "allOf": [name_schema, schema.get("propertyNames", True)]},
                    location,
                )
            )
            for name_schema in name_schemas or [{}]
        )

    def _iter_arrays(self, schema: Schema, location: _Location) -> Iterator[list[Any]]:
        prefix = schema.get("prefixItems", schema.get("items"))
        prefix_length = len(prefix) if isinstance(prefix, list) else 0
        contained_count = schema.get("minContains", 1) if "contains" in schema else 0
        min_length = max(schema.get("minItems", 0), contained_count)
        length = max(min_length, prefix_length + contained_count, location.allows_optional_content)
        length = min(length, schema.get("maxItems", math.inf))
        items: dict[int, Any] = {}
        sources: dict[int, Iterator[Any]] = {}
        used_keys = set()
        for index in range(length):
            item_schema = get_item_schema(schema, index)
            if index >= length - contained_count:
                item_schema = {"allOf": [item_schema, schema["contains"]]}
            # Items with one schema share one iterator, so they differ where they can.
            if index <= prefix_length or contained_count:
                values = self.iter_instances(item_schema, location.get_child_location(index))
            sources[index] = values
            try:
                unused = (value for value in values if build_equality_key(value) not in used_keys)
                items[index] = next(unused)
            except UnsatisfiableSchemaError:
                if index < min_length:
                    raise
                break
            except StopIteration:
                if schema.get("uniqueItems"):
                    break
                items[index] = items[index - 1]
            if schema.get("uniqueItems"):
                used_keys.add(build_equality_key(items[index]))
        yield list(items.values())
        yield list(items.values())[:min_length]
        for variation in _iter_value_combinations(
            items, {index: sources[index] for index in items}
        ):
            yield list(variation.values())


def _has_default(schema: Any) -> bool:
    return isinstance(schema, dict) and "default" in schema


def _may_be_union_tag(schema: Any) -> bool:
    """Return whether a discriminated union may need this property, although it has a default."""
    return isinstance(schema, dict) and not {"const", "enum"}.isdisjoint(
        schema | read_described_constraints(schema)
    )


def _add_if_satisfiable(
    instance: dict[str, Any],
    sources: dict[str, Iterator[Any]],
    name: str,
    iter_values: Callable[[str], Iterator[Any]],
) -> None:
    """Set `instance[name]` to the first of its values if it has any, and store the remainder."""
    sources[name] = _ignore_unsatisfiable(iter_values(name))
    for value in islice(sources[name], 1):
        instance[name] = value


def _ignore_unsatisfiable(instances: Iterator[Any]) -> Iterator[Any]:
    try:
        yield from instances
    except UnsatisfiableSchemaError:
        return


def _chain_satisfiable(alternatives: Iterable[Iterator[Any]]) -> Iterator[Any]:
    """Yield the values of each alternative in turn, in batches since they may be infinite.

    If no alternative has a value, raise the first UnsatisfiableSchemaError.
    """
    errors, started = [], []
    for values in alternatives:
        try:
            first_values = list(islice(values, 1))
        except UnsatisfiableSchemaError as error:
            errors.append(error)
            continue
        if first_values:
            started.append(values)
            yield from chain(first_values, islice(values, _BATCH_SIZE))
    if errors and not started:
        raise errors[0]
    while started:
        values = started.pop(0)
        if batch := list(islice(values, _BATCH_SIZE)):
            started.append(values)
            yield from batch


def _iter_value_combinations(
    first: dict[Any, Any], sources: dict[Any, Iterator[Any]]
) -> Iterator[dict[Any, Any]]:
    """Yield copies of `first` with other combinations of the values from `sources`."""
    combinations = [first]
    active_keys = list(sources)
    while active_keys:
        key = active_keys.pop(0)
        for value in islice(sources[key], 1):
            active_keys.append(key)
            for base in list(combinations):
                if base.get(key) is first.get(key):
                    combinations.append(base | {key: value})
                    yield combinations[-1]


def _infer_types(schema: Schema) -> list[str]:
    """Return all types for a `schema` without `type`, first the one that its keywords imply."""
    implied = [name for name, keywords in _KEYWORDS_BY_TYPE.items() if keywords & schema.keys()]
    return implied or ["string", "integer", "boolean", "array", "object", "null"]


def _merge_schemas(first: Schema, second: Schema) -> Schema:
    """Return a schema that approximates the intersection of `first` and `second`."""
    merged = second | first
    for key in first.keys() & second.keys():
        left, right = first[key], second[key]
        if key.startswith(("min", "exclusiveMin")):
            merged[key] = max(left, right)
        elif key.startswith(("max", "exclusiveMax")):
            merged[key] = min(left, right)
        elif key == "required":
            merged[key] = [*left, *right]
        elif key == "type":
            common = [
                name for name in get_allowed_types(first) if name in get_allowed_types(second)
            ]
            merged[key] = common or "integer"  # The only subtype. Validation rejects other pairs.
        elif key == "properties":
            shared = {name: {"allOf": [left[name], right[name]]} for name in left if name in right}
            merged[key] = left | right | shared
        elif key in _SUBSCHEMA_KEYWORDS and not isinstance(left, list):
            merged[key] = {"allOf": [left, right]}
    return merged
