"""Copies of a test double's arguments, taken without running the user's code.

Values are read through built-in types and descriptors only, so no property, `__getattr__`,
`__iter__` or mock is invoked. A snapshot refers to no instance that the user created.
"""

import datetime
import enum
import functools
import gc
import io
from collections import OrderedDict, UserDict, UserList, UserString, deque
from collections.abc import Iterable
from contextlib import suppress
from decimal import Decimal
from pathlib import PurePath
from types import (
    CellType,
    FunctionType,
    GenericAlias,
    GetSetDescriptorType,
    MappingProxyType,
    MemberDescriptorType,
    MethodType,
    UnionType,
)
from typing import Any, TypeAlias
from uuid import UUID

Json: TypeAlias = dict[str, Any]

SCALAR_TYPES = frozenset({str, int, float, bool, type(None)})
# Immutable values that are serialized with `str`.
STRINGIFIED_TYPES = (datetime.date, datetime.timedelta, Decimal, PurePath, UUID)

# Packages whose data classes keep their type in a snapshot, for their own code to serialize later.
_LIBRARIES = frozenset(
    {"agents", "anthropic", "google", "litellm", "llama_index", "openai", "vertexai"}
    | {"langchain_core", "pydantic_ai"}
)
_TYPE_ANNOTATIONS = (type, GenericAlias, UnionType)
_BUILTIN_DESCRIPTORS = (GetSetDescriptorType, MemberDescriptorType)
_DICT_VALUES: type = type({}.values())
_PYDANTIC_STATE = ("__pydantic_fields_set__", "__pydantic_extra__", "__pydantic_private__")


class Unreadable:
    """The snapshot of a value that only the user's code could read, such as an iterator."""

    def __init__(self, value_type: type) -> None:
        self.type_name = value_type.__name__


def find_class_attribute(owner: type, name: str) -> Any:
    """Return the attribute `name` of `owner` or a base class without binding it, or None."""
    for base in owner.__mro__:
        if name in (attributes := vars(base)):
            return attributes[name]
    return None


def get_instance_dict(value: object) -> Any:
    """Return `value.__dict__`, or an empty dict if it has none or computes it in a property."""
    descriptor = find_class_attribute(type(value), "__dict__")
    try:
        return descriptor.__get__(value) if type(descriptor) in _BUILTIN_DESCRIPTORS else {}
    except AttributeError:
        return {}


def is_mock(value: object) -> bool:
    """Return whether `value` is a `unittest.mock` object or an autospecced function."""
    return type(value) not in SCALAR_TYPES and "_mock_children" in get_instance_dict(value)


def is_type_annotation(value: object) -> bool:
    """Return whether `value` is a class or an alias such as `list[Item]`."""
    return issubclass(type(value), _TYPE_ANNOTATIONS) or get_package(type(value)) == "typing"


def get_package(definition: object) -> str:
    """Return the top-level package that defines the class or function `definition`."""
    return str(getattr(definition, "__module__", "")).partition(".")[0]


def get_fields(value: Any) -> Json:
    """Return the items of a dict, or the public attributes stored on an object, one level deep.

    The attributes of a mock are those that the test set, and its child mocks.
    """
    if type(value) in SCALAR_TYPES:
        return {}
    if issubclass(type(value), dict):
        return dict(dict.items(value))
    state = _get_dict_and_slot_attributes(value)
    if "_mock_children" in state:
        children = state["_mock_children"].items()
        state = {name: child for name, child in children if is_mock(child)} | state
        del state["method_calls"]
    state |= state.get("__pydantic_extra__") or {}
    return {name: item for name, item in state.items() if not name.startswith("_")}


def take_snapshot(value: Any) -> Any:
    """Return a deep copy of `value` that is made of built-in values and library data classes.

    Any other object becomes the dict of its public attributes, None if it holds no data, or
    `Unreadable`. A reference cycle becomes None. Classes are not copied.
    """
    return value if type(value) in SCALAR_TYPES else _Copier().copy(value)


def snapshot_arguments(arguments: Json, names: Iterable[str]) -> Json:
    """Return a snapshot of the `arguments` with `names`. A mock or an omitted value is None."""
    copier = _Copier()
    return {
        name: None if is_mock(arguments[name]) else copier.copy(arguments[name])
        for name in names
        if name in arguments
    }


class _Copier:
    """One deep copy. Each object is copied once, however many references lead to it."""

    def __init__(self) -> None:
        self._copies: dict[int, Any] = {}

    def copy(self, value: Any) -> Any:
        value_type = type(value)
        if value_type in SCALAR_TYPES:
            return value
        key = id(value)
        if key not in self._copies:
            self._copies[key] = None
            self._copies[key] = self._copy_builtin(value, value_type)
        return self._copies[key]

    def _copy_items(self, items: Iterable[tuple[Any, Any]]) -> Json:
        copy = self.copy
        return {key if type(key) is str else str(copy(key)): copy(item) for key, item in items}

    def _copy_builtin(self, value: Any, value_type: Any) -> Any:
        """Copy `value` with the methods of its built-in base, which a subclass may override."""
        if issubclass(value_type, dict):
            base: Any = OrderedDict if issubclass(value_type, OrderedDict) else dict
            return self._copy_items(base.items(value))
        for base in (list, tuple, deque, _DICT_VALUES):
            if issubclass(value_type, base):
                items = [self.copy(item) for item in base.__iter__(value)]
                return tuple(items) if base is tuple else items
        if issubclass(value_type, enum.Enum):
            state = get_instance_dict(value)
            is_library = get_package(value_type) in _LIBRARIES
            return value if is_library else self.copy(state["_value_"])
        for base, convert in ((str, str.__str__), (int, int.__int__), (float, float.__float__)):
            if issubclass(value_type, base):
                return convert(value)
        for base in (set, frozenset):
            if issubclass(value_type, base):
                items = [self.copy(item) for item in base.__iter__(value)]
                return set(items) if SCALAR_TYPES.issuperset(map(type, items)) else items
        if issubclass(value_type, (bytes, bytearray)):
            return value if value_type is bytes else bytes(memoryview(value))
        if issubclass(value_type, io.BytesIO):
            return io.BytesIO.getvalue(value)
        if value_type is MappingProxyType:
            return self.copy(gc.get_referents(value)[0])
        if not {UserDict, UserList, UserString}.isdisjoint(value_type.__mro__):
            return self.copy(get_instance_dict(value)["data"])
        if issubclass(value_type, STRINGIFIED_TYPES) or is_type_annotation(value):
            return value
        return self._copy_object(value, value_type)

    def _copy_object(self, value: Any, value_type: Any) -> Any:
        if is_mock(value):
            return self._copy_fields(value)
        if value_type is FunctionType:
            return _copy_function_without_closure(value)
        if value_type is MethodType and type(value.__func__) is FunctionType:
            return MethodType(
                _copy_function_without_closure(value.__func__), Unreadable(type(value.__self__))
            )
        if library_class := _find_library_data_class(value_type):
            return self._copy_as_library_class(value, library_class)
        package = get_package(value_type)
        if package == "PIL":
            return {"inlineData": {"mimeType": "image/png", "data": ""}}
        if package in _LIBRARIES and find_class_attribute(type(value_type), "to_dict"):
            return value_type.to_dict(value)  # A gRPC message.
        if not _is_data_class(value_type):
            if any(find_class_attribute(value_type, name) for name in ("__iter__", "__aiter__")):
                return Unreadable(value_type)
            if callable(value):
                return None
        if get_fields(value):
            return self._copy_fields(value)
        state = _get_dict_and_slot_attributes(value).items()
        if any(item is not None and not name.endswith("__") for name, item in state):
            return Unreadable(value_type)
        # Libraries compare their sentinels, such as `NOT_GIVEN`, by type or identity.
        return value if package in _LIBRARIES else None

    def _copy_fields(self, value: Any) -> Json | None:
        fields = self._copy_items(get_fields(value).items())
        return {name: item for name, item in fields.items() if item is not None} or None

    def _copy_as_library_class(self, value: Any, library_class: Any) -> Any:
        """Return an instance of `library_class` with the attributes that it defines for `value`."""
        state = _get_dict_and_slot_attributes(value)
        if type(value) is not library_class:
            names = {*_get_field_definitions(library_class), *_PYDANTIC_STATE}
            state = {name: item for name, item in state.items() if name in names}
        # A subclass of an abstract class, such as a LangChain tool, defines its own schema.
        is_abstract = vars(library_class).get("__abstractmethods__")
        clone = object.__new__(type(value) if is_abstract else library_class)
        attributes = get_instance_dict(clone)
        for name, item in state.items():
            slot = find_class_attribute(library_class, name)
            if type(slot) is MemberDescriptorType:
                slot.__set__(clone, self.copy(item))
            else:
                attributes[name] = self.copy(item)
        return clone


def _get_dict_and_slot_attributes(value: object) -> Json:
    """Return the attributes that `value` stores in its `__dict__` and its slots."""
    state = dict(get_instance_dict(value))
    for base in type(value).__mro__:
        if vars(base).get("__slots__"):
            for name, slot in vars(base).items():
                if type(slot) is MemberDescriptorType:
                    with suppress(AttributeError):  # The slot is unset.
                        state[name] = slot.__get__(value)
    return state


def _get_field_definitions(owner: type) -> Any:
    """Return the field definitions by name of a dataclass or a Pydantic model, or else None."""
    for name in ("__dataclass_fields__", "__pydantic_fields__", "model_fields"):
        if type(fields := find_class_attribute(owner, name)) is dict:
            return fields
    return None


def _is_data_class(owner: type) -> bool:
    return _get_field_definitions(owner) is not None


def _find_library_data_class(owner: type) -> type | None:
    """Return the first class in the MRO of `owner` that is a library's data class with fields."""
    if find_class_attribute(owner, "__del__"):  # It would run for the clone too.
        return None
    libraries = (base for base in owner.__mro__ if get_package(base) in _LIBRARIES)
    return next(filter(_get_field_definitions, libraries), None)


def _copy_function_without_closure(function: FunctionType) -> FunctionType:
    """Return a copy of `function` with an empty closure, from which a tool can be declared."""
    cells = tuple(CellType() for _ in function.__code__.co_freevars)
    copy = FunctionType(function.__code__, function.__globals__, None, function.__defaults__, cells)
    copy.__kwdefaults__ = function.__kwdefaults__
    for name in functools.WRAPPER_ASSIGNMENTS:
        setattr(copy, name, getattr(function, name))
    if "__signature__" in vars(function):
        vars(copy)["__signature__"] = vars(function)["__signature__"]
    if type(wrapped := vars(function).get("__wrapped__")) is FunctionType:
        vars(copy)["__wrapped__"] = _copy_function_without_closure(wrapped)
    return copy
