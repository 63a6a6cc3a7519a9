"""Validation of the `--llm-cost` options."""

import os
from decimal import Decimal, InvalidOperation
from pathlib import Path
from typing import Any, Literal, NamedTuple

from llm_cost_baseline.errors import InputError

_MAX_SPEND_CAP_USD = 10**9


class PluginOptions(NamedTuple):
    """The validated command line options."""

    mode: Literal["measure", "check", "update"]
    prune: bool
    baseline: Path | None
    save: Path | None
    markdown: Path | None
    comment: bool
    base: str | None
    max_spend: Decimal | None
    coverage: bool
    count_tokens: bool


def read_options(namespace: object, invocation_directory: Path) -> PluginOptions:
    """Validate the `--llm-cost` options in `namespace`. Raise InputError for an invalid one."""

    def get_option(name: str) -> Any:
        return getattr(namespace, f"llm_cost_gate_{name}", None)

    def get_path_option(name: str) -> Path | None:
        if get_option(name) is None:
            return None
        if not get_option(name):
            raise InputError(f"--llm-cost-{name} needs a path.")
        # No shell expands the ~ in --option=~/path.
        return invocation_directory / os.path.expanduser(str(get_option(name)))  # noqa: PTH111 (never raises)

    if get_option("prune") and not get_option("update"):
        raise InputError("--llm-cost-prune only works together with --llm-cost-update.")
    if get_option("base") == "":
        raise InputError("--llm-cost-base needs a git revision, such as origin/main.")
    is_check = get_option("baseline") or get_option("comment") or get_option("base")
    return PluginOptions(
        mode="update" if get_option("update") else "check" if is_check else "measure",
        prune=bool(get_option("prune")),
        baseline=get_path_option("file"),
        save=get_path_option("save"),
        markdown=get_path_option("markdown"),
        comment=bool(get_option("comment")),
        base=get_option("base"),
        max_spend=None
        if get_option("max_spend") is None
        else _parse_max_spend(get_option("max_spend")),
        coverage=bool(get_option("coverage")),
        count_tokens=bool(get_option("count_tokens")),
    )


def _parse_max_spend(text: str) -> Decimal:
    try:
        amount = Decimal(text.strip().removeprefix("$"))
        if 0 <= amount <= _MAX_SPEND_CAP_USD:
            return amount
    except InvalidOperation:
        pass
    raise InputError(f"--llm-cost-max-spend needs an amount of dollars such as 2.50, not {text!r}.")
