"""A mapping whose values are computed on first access."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache
from typing import TypeVar

Value = TypeVar("Value")


class LazyMapping(Mapping[str, Value]):
    """Maps each of `keys` to `compute_value(key)`, which is called at most once for a key."""

    def __init__(self, keys: Iterable[str], compute_value: Callable[[str], Value]) -> None:
        self._keys, self._compute_value = dict.fromkeys(keys), cache(compute_value)

    def __getitem__(self, key: str) -> Value:
        if key not in self._keys:
            raise KeyError(key)
        return self._compute_value(key)

    def __contains__(self, key: object) -> bool:
        return key in self._keys

    def __iter__(self) -> Iterator[str]:
        return iter(self._keys)

    def __len__(self) -> int:
        return len(self._keys)
