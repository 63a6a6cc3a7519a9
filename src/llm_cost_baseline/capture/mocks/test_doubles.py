"""The hooks on mock objects, and on functions that a test patches over an SDK's."""

import copy
import operator
from types import FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

from llm_cost_baseline.capture.mocks import mock_chains
from llm_cost_baseline.capture.mocks.call_names import (
    GEMINI_CHAT_METHODS,
    SDK_METHODS,
    is_sdk_method,
    parse_call_name,
)
from llm_cost_baseline.capture.mocks.frameworks import langchain
from llm_cost_baseline.capture.mocks.identity_map import WeakIdentityMap
from llm_cost_baseline.capture.mocks.mocked_attempt import (
    SDK_PACKAGES,
    call_and_record_test_double,
    is_async_function,
    use_result_as_response,
)
from llm_cost_baseline.capture.mocks.request_records import DeferredRequest
from llm_cost_baseline.capture.mocks.sdk_calls import PROMPT_KEYWORDS, read_sdk_call
from llm_cost_baseline.capture.mocks.snapshot import (
    Json,
    find_class_attribute,
    get_instance_dict,
    get_package,
    is_mock,
)
from llm_cost_baseline.capture.observers import get_active_observer
from llm_cost_baseline.capture.patches import HookedFunction, build_installer

# A mock with any other name is inspected only if it is given one of `PROMPT_KEYWORDS`.
_METHOD_NAMES = SDK_METHODS | GEMINI_CHAT_METHODS | langchain.METHOD_NAMES


class _Original(NamedTuple):
    """What a patch replaced: an SDK's function, a LangChain chat model's method, or LiteLLM."""

    # Such as "messages.create", under whichever name the application imported it.
    name: str
    is_litellm: bool = False
    # The constructor arguments of the chat model, if its method was replaced.
    chat_model: Json | None = None


_originals: WeakIdentityMap[_Original] = WeakIdentityMap()


def _read_request(
    original: _Original, args: tuple[Any, ...], kwargs: Json, mock: Any = None
) -> DeferredRequest | None:
    """Return the request for a call of a test double, or None if it is no model call."""
    name = parse_call_name(original.name)
    # The SDKs have a `stream` method too, which takes the model as an argument.
    if name.method in langchain.METHOD_NAMES and name.kind != "sdk" and "model" not in kwargs:
        bindings = mock_chains.iter_ancestor_mock_calls(mock)
        if request := langchain.read_mocked_call(args, kwargs, original.chat_model, bindings):
            return request
    if args and find_class_attribute(type(args[0]), name.method):
        args = args[1:]  # A function or an autospecced mock on a class is given `self`.
    if mock is not None:
        name, kwargs = mock_chains.add_client_arguments(mock, name, kwargs)
    return read_sdk_call(name, args, kwargs, is_litellm=original.is_litellm)


def _read_mock_request(mock: Any, args: tuple[Any, ...], kwargs: Json) -> DeferredRequest | None:
    state = get_instance_dict(mock)
    original = _originals.get(mock)
    if original is None:
        names = (state.get("_mock_name"), state.get("_mock_new_name"))
        if _METHOD_NAMES.isdisjoint(names) and PROMPT_KEYWORDS.isdisjoint(kwargs):
            return None
        parent = _originals.get(state.get("_mock_new_parent"))
        original = _Original(mock._extract_mock_name(), bool(parent and parent.is_litellm))
    return _read_request(original, args, kwargs, mock)


def _hook_mock_call(wrapped: Any, mock: Any, args: Any, kwargs: Any, is_async: bool = False) -> Any:
    """Run the side effect of `mock`, which has recorded the call already."""
    __tracebackhide__ = True
    return call_and_record_test_double(
        lambda: _read_mock_request(mock, args, kwargs),
        lambda: wrapped(*args, **kwargs),
        use_result_as_response,
        is_async=is_async,
    )


def _hook_async_mock_call(wrapped: Any, mock: Any, args: Any, kwargs: Any) -> Any:
    __tracebackhide__ = True
    return _hook_mock_call(wrapped, mock, args, kwargs, is_async=True)


class _HookedReplacement(HookedFunction):
    """A proxy for the test's replacement of an SDK's function. It is copied as that would be."""

    def __init__(self, function: Any, original: _Original) -> None:
        is_async = is_async_function(function)

        def hook(wrapped: Any, _: Any, args: Any, kwargs: Any) -> Any:
            __tracebackhide__ = True
            return call_and_record_test_double(
                lambda: _read_request(original, args, kwargs),
                lambda: wrapped(*args, **kwargs),
                use_result_as_response,
                is_async=is_async,
            )

        super().__init__(function, hook, is_method=False)
        self._self_original = original

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        if type(self.__wrapped__) is FunctionType:
            return super().__get__(instance, owner)
        # A `staticmethod` or a `classmethod` binds in its own way, and a callable object does not.
        bind = find_class_attribute(type(self.__wrapped__), "__get__")
        return self._wrap(bind(self.__wrapped__, instance, owner)) if bind else self

    def __reduce_ex__(self, protocol: object) -> Any:
        return operator.itemgetter(0), ((self.__wrapped__,),)

    def __copy__(self) -> Any:  # type: ignore[override]
        return self._wrap(copy.copy(self.__wrapped__))

    def __deepcopy__(self, memo: Any = None) -> Any:
        return self._wrap(copy.deepcopy(self.__wrapped__, memo))

    def _wrap(self, function: Any) -> Any:
        is_same = function is self.__wrapped__
        return self if is_same else _HookedReplacement(function, self._self_original)


def _identify_patched_model_function(
    target: Any, attribute: str, original: Any
) -> _Original | None:
    """Return what the patch of `target.attribute` replaced, or None if it calls no model."""
    if (
        attribute in langchain.METHOD_NAMES
        and (model := langchain.read_chat_model_arguments(target)) is not None
    ):
        return _Original(attribute, chat_model=model)
    # The usual case, since vcrpy patches dozens of HTTP functions for each cassette.
    is_plain_function = type(original) is FunctionType and not is_mock(original)
    if is_plain_function and get_package(original) not in SDK_PACKAGES:
        return None
    if type(original) is _HookedReplacement:
        known: _Original = original._self_original
        return known
    if type(original) is ModuleType:
        return _Original("litellm", True) if vars(original).get("__name__") == "litellm" else None
    if is_mock(original):
        mock = _unwrap_autospec(original)
        name = parse_call_name(mock._extract_mock_name())
        by_name = _Original(f"{name.owner}.{name.method}") if name.kind == "sdk" else None
        return _originals.get(mock) or by_name
    owner = target if issubclass(type(target), type) else type(target)
    if not callable(original):  # The attribute was inherited.
        original = find_class_attribute(owner, attribute)
    function = original.__func__ if type(original) is MethodType else original
    if type(function) in (FunctionType, HookedFunction):
        package, method = get_package(function), function.__name__
        resource = function.__qualname__.rpartition(".")[0]
    elif type(target) is ModuleType:  # Instrumentation has wrapped the SDK's function.
        package, method, resource = target.__name__.partition(".")[0], attribute, ""
    else:
        package, method, resource = get_package(owner), attribute, owner.__name__
    resource = resource.lower().removeprefix("async").removesuffix("resource")
    if package not in SDK_PACKAGES or not is_sdk_method(resource, method):
        return None
    return _Original(f"{resource}.{method}".lstrip("."), package == "litellm")


def _unwrap_autospec(mock: Any) -> Any:
    """Return the mock behind an autospecced function, or `mock` itself."""
    return vars(mock)["mock"] if type(mock) is FunctionType else mock


def _hook_patched_model_function(target: Any, attribute: str, replaced: Any) -> None:
    """Observe the new value of `target.attribute`, if `replaced` sends model requests."""
    original = _identify_patched_model_function(target, attribute, replaced)
    if original is None:
        return
    replacement = get_instance_dict(target).get(attribute)
    if is_mock(replacement):
        _originals.set(_unwrap_autospec(replacement), original)
    elif type(replaced) is not ModuleType and _is_hookable_callable(replacement):
        hooked = _HookedReplacement(replacement, original)
        if issubclass(type(target), type):
            type.__setattr__(target, attribute, hooked)
        else:
            get_instance_dict(target)[attribute] = hooked


def _is_hookable_callable(value: object) -> bool:
    """Return whether `value` can be called, and is neither a class nor already hooked."""
    is_excluded = issubclass(type(value), (type, HookedFunction))
    return not is_excluded and (callable(value) or type(value) is classmethod)


def _hook_patch_enter(wrapped: Any, patcher: Any, args: Any, kwargs: Any) -> Any:
    __tracebackhide__ = True
    result = wrapped(*args, **kwargs)
    # vcrpy makes about forty patches for each cassette, most of them of classes.
    if get_active_observer() and not issubclass(type(patcher.temp_original), type):
        _hook_patched_model_function(patcher.target, patcher.attribute, patcher.temp_original)
    return result


def _hook_monkeypatch_setattr(wrapped: Any, monkeypatch: Any, args: Any, kwargs: Any) -> Any:
    __tracebackhide__ = True
    result = wrapped(*args, **kwargs)
    if get_active_observer():
        _hook_patched_model_function(*monkeypatch._setattr[-1])
    return result


_install_mock_hooks = build_installer(
    {
        "CallableMixin._execute_mock_call": _hook_mock_call,
        "AsyncMockMixin._execute_mock_call": _hook_async_mock_call,
        "_patch.__enter__": _hook_patch_enter,
    }
)
INSTALLERS = {
    "unittest.mock": _install_mock_hooks,
    "mock.mock": _install_mock_hooks,
    "_pytest.monkeypatch": build_installer({"MonkeyPatch.setattr": _hook_monkeypatch_setattr}),
}
