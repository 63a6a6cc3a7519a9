"""The schema and loader of `[tool.llm-cost]`, shared by the plugin and the command."""

import datetime
import difflib
import tomllib
from collections.abc import Collection, Mapping
from decimal import Decimal
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    TypeAdapter,
    model_validator,
)

from llm_cost_baseline.errors import InputError
from llm_cost_baseline.records.categories import CATEGORIES, MAX_COUNT, OUTPUT, OUTPUT_CATEGORIES
from llm_cost_baseline.records.verdict import Severity
from llm_cost_baseline.util.file_io import MEGABYTE, read_text, wrap_input_errors
from llm_cost_baseline.util.model_id_redaction import redact_model_id
from llm_cost_baseline.util.project_root import SETTINGS_TABLE_PATTERN

MAX_SETTINGS_BYTES = 4 * MEGABYTE
# Ends the name of the row that holds the calls of a feature's wider-scoped fixtures.
FIXTURE_ROW_SUFFIX = " (fixtures)"

# In the order that reports list findings.
DEFAULT_SEVERITY: Mapping[str, Severity] = {
    "cache-collapse": "fail",
    "cache-share": "fail",
    "output-share": "fail",
    "category-cost": "fail",
    "call-count": "fail",
    "unpriced": "fail",
    "unmetered": "fail",
    "calls-vanished": "fail",
    "budget": "fail",
    "stale-recording": "fail",
    "prompt-edited": "warn",
    "baseline-outdated": "warn",
    "new-feature": "warn",
    "cache-waste": "warn",
    "prompt-not-covered": "warn",
}


def _normalize_table_keys(table: Any, known_keys: Collection[str]) -> Any:
    """Return `table` with lower-case keys. Raise ValueError for a key not in `known_keys`."""
    if not isinstance(table, dict):
        return table
    for key in table:
        if key.lower() not in known_keys:
            closest_key = difflib.get_close_matches(key.lower(), known_keys, n=1, cutoff=0)[0]
            raise ValueError(f"unknown key {key!r}; did you mean {closest_key!r}?")
    normalized_table = {key.lower(): value for key, value in table.items()}
    if len(normalized_table) < len(table):
        raise ValueError("a key is given twice, in different letter case")
    return normalized_table


def _build_key_validator(*known_keys: str) -> AfterValidator:
    return AfterValidator(lambda table: _normalize_table_keys(table, known_keys))


def _validate_tolerance(tolerance: object) -> object:
    """Validate `tolerance` as a number or a table. A union type would report errors for both."""
    kind = _ToleranceTable if isinstance(tolerance, dict) else Amount
    return TypeAdapter(kind).validate_python(tolerance)


Amount = Annotated[Decimal, Field(ge=0, le=10**9, decimal_places=20)]
Share = Annotated[Amount, Field(le=1)]
Points = Annotated[Amount, Field(le=100)]
_Count = Annotated[int, Field(strict=True, ge=0, le=MAX_COUNT)]
_SignedCount = Annotated[int, Field(strict=True, ge=-MAX_COUNT, le=MAX_COUNT)]
_ToleranceTable = Annotated[dict[str, Amount], _build_key_validator("default", *CATEGORIES)]
Tolerances = Annotated[Decimal | dict[str, Decimal], BeforeValidator(_validate_tolerance)]
_AnyCaseSeverity = Annotated[Severity, BeforeValidator(lambda severity: str(severity).lower())]
# Redacted like the ids of captured calls, because a run file stores the settings.
_ModelId = Annotated[str, AfterValidator(redact_model_id)]
Rates = Annotated[dict[str, Amount], _build_key_validator(*CATEGORIES)]


class _SettingsTable(BaseModel):
    model_config = ConfigDict(
        frozen=True, defer_build=True, alias_generator=lambda name: name.replace("_", "-")
    )

    @model_validator(mode="before")
    @classmethod
    def _reject_unknown_keys(cls, table: Any) -> Any:
        return _normalize_table_keys(table, [name.replace("_", "-") for name in cls.model_fields])


class _OverridableSettings(_SettingsTable):
    tolerance: Tolerances = {}
    floor: Share | None = None
    floor_monthly_usd: Amount | None = None
    output_share_points: Points | None = None
    cache_share_points: Points | None = None
    rules: Annotated[dict[str, _AnyCaseSeverity], _build_key_validator(*DEFAULT_SEVERITY)] = {}


class FeatureSettings(_OverridableSettings):
    tests: list[str] = []
    monthly_runs: Annotated[int, Field(ge=0, le=10**15)] | None = None
    cache_partitions: Annotated[int, Field(ge=1, le=10**15)] | None = None
    output_tokens: _Count | None = None
    extra_input_tokens: _SignedCount = 0
    extra_output_tokens: _SignedCount = 0
    max_usd: Amount | None = None
    max_monthly_usd: Amount | None = None
    max_calls: _Count | None = None
    max_input_tokens: _Count | None = None
    min_cache_hit_rate: Share | None = None
    test_only: bool = False
    model: _ModelId = ""

    @model_validator(mode="after")
    def _require_volume_for_budget(self) -> "FeatureSettings":
        if self.max_monthly_usd is not None and self.monthly_runs is None:
            raise ValueError("max-monthly-usd requires monthly-runs in the same table")
        return self


class FeatureLimits(NamedTuple):
    """The effective tolerances, rule severities and budgets of one feature."""

    tolerance: Mapping[str, Decimal] = {"default": Decimal("0.05"), OUTPUT: Decimal("0.15")}
    floor: Decimal = Decimal("0.01")
    floor_monthly_usd: Decimal = Decimal(0)
    output_share_points: Decimal = Decimal(5)
    cache_share_points: Decimal = Decimal(10)
    rules: Mapping[str, Severity] = DEFAULT_SEVERITY
    monthly_runs: int | None = None
    cache_partitions: int | None = None
    output_tokens: int | None = None
    # The tokens that production's mean call has beyond the tests'.
    extra_input_tokens: int = 0
    extra_output_tokens: int = 0
    max_usd: Decimal | None = None
    max_monthly_usd: Decimal | None = None
    max_calls: int | None = None
    max_input_tokens: int | None = None
    min_cache_hit_rate: Decimal | None = None
    test_only: bool = False

    @property
    def has_budget(self) -> bool:
        budgets = self.max_usd, self.max_monthly_usd, self.max_calls, self.max_input_tokens
        return any(limit is not None for limit in (*budgets, self.min_cache_hit_rate))

    def get_tolerance(self, category: str) -> Decimal:
        fallback = OUTPUT if category in OUTPUT_CATEGORIES else "default"
        return self.tolerance.get(category, self.tolerance[fallback])

    def apply_overrides(self, table: _OverridableSettings) -> "FeatureLimits":
        """Return a copy with the values that `table` sets explicitly."""
        overrides = {
            name: getattr(table, name) for name in table.model_fields_set & {*self._fields}
        }
        # One number replaces every category's tolerance; a table changes only those it names.
        if isinstance(table.tolerance, dict):
            overrides["tolerance"] = {**self.tolerance, **table.tolerance}
        else:
            overrides["tolerance"] = dict.fromkeys(("default", OUTPUT), table.tolerance)
        overrides["rules"] = {**self.rules, **table.rules}
        return self._replace(
            **{name: value for name, value in overrides.items() if value is not None}
        )


# The limits that a fixture row shares with its feature. The others describe a test's run.
_FIXTURE_ROW_FIELDS = (
    *("tolerance", "floor", "output_share_points", "cache_share_points", "rules"),
    *("cache_partitions", "output_tokens", "max_input_tokens", "test_only"),
)


class Settings(_OverridableSettings):
    features: dict[str, FeatureSettings] = {}
    exclude_tests: list[str] = []
    # By model, then category: dollars per million tokens, per thousand searches or per hour.
    prices: dict[_ModelId, Rates] = {}
    aliases: dict[_ModelId, _ModelId] = {}
    discount: Annotated[Amount, Field(lt=1)] = Decimal(0)
    price_date: datetime.date | None = None
    # The budget for the sum of all features, which no feature inherits.
    max_monthly_usd: Amount | None = None

    @model_validator(mode="before")
    @classmethod
    def _reject_feature_keys(cls, table: Any) -> Any:
        names = FeatureSettings.model_fields.keys() - cls.model_fields.keys()
        for key in table if isinstance(table, dict) else ():
            if key.lower().replace("-", "_") in names:
                raise ValueError(f"{key!r} belongs in a feature's table, such as [features.NAME]")
        return table

    @model_validator(mode="after")
    def _require_volume_for_budget(self) -> "Settings":
        tables = [table for table in self.features.values() if not table.test_only]
        if self.max_monthly_usd is not None and all(t.monthly_runs is None for t in tables):
            raise ValueError("max-monthly-usd requires monthly-runs in at least one feature")
        return self

    def get_feature_limits(self, feature: str) -> FeatureLimits:
        """Return the defaults overridden by the top-level settings, then by those of `feature`."""
        if self.is_fixture_row(feature):
            limits = self.get_feature_limits(self.get_row_feature(feature))
            return FeatureLimits(**{name: getattr(limits, name) for name in _FIXTURE_ROW_FIELDS})
        limits = FeatureLimits().apply_overrides(self)._replace(max_monthly_usd=None)
        return (
            limits.apply_overrides(self.features[feature]) if feature in self.features else limits
        )

    def is_fixture_row(self, name: str) -> bool:
        return name.endswith(FIXTURE_ROW_SUFFIX) and name not in self.features

    def get_row_feature(self, name: str) -> str:
        """Return the feature that the report row `name` belongs to."""
        return name.removesuffix(FIXTURE_ROW_SUFFIX) if self.is_fixture_row(name) else name

    def get_default_model(self, feature: str) -> str:
        """Return the model to assume in `feature` when a test double names none, or ""."""
        return self.features[feature].model if feature in self.features else ""

    def is_test_excluded(self, node_id: str) -> bool:
        return any(matches_test_pattern(pattern, node_id) for pattern in self.exclude_tests)

    def find_feature_for_test(self, node_id: str) -> str | None:
        """Return the first feature with a `tests` pattern that matches `node_id`, or None."""
        for name, feature in self.features.items():
            if any(matches_test_pattern(pattern, node_id) for pattern in feature.tests):
                return name
        return None


def matches_test_pattern(pattern: str, node_id: str) -> bool:
    """Return whether `pattern` matches `node_id` or its function, class, file or directory."""
    # A node id's own brackets are literal, not a character class.
    glob = _normalize_test_pattern(pattern).replace("[", "[[]").rstrip("/")
    return any(fnmatchcase(node_id, glob + rest) for rest in ("", "[[]*", "::*", "/*"))


def _normalize_test_pattern(pattern: str) -> str:
    """Return `pattern` with forward slashes and no leading "./", as in a node id."""
    path, separator, rest = pattern.partition("::")
    return path.replace("\\", "/").removeprefix("./") + separator + rest


def load_settings(root: Path) -> Settings:
    """Read llm-cost.toml or pyproject.toml in `root`.

    Raise InputError if the settings are invalid.
    """
    settings_file, pyproject = root / "llm-cost.toml", root / "pyproject.toml"
    document = _read_toml(pyproject)
    with wrap_input_errors(pyproject):
        pyproject_table = _find_settings_table(document)
    if not settings_file.exists():
        with wrap_input_errors(f"{pyproject} [tool.llm-cost]"):
            return Settings.model_validate({} if pyproject_table is None else pyproject_table)
    if pyproject_table is not None:
        raise InputError(f"{settings_file} and {pyproject} both hold settings. Keep them in one.")
    document = _read_toml(settings_file)
    with wrap_input_errors(settings_file):
        # The file may keep the `[tool.llm-cost]` header of a pyproject.toml.
        nested_table = _find_settings_table(document) if len(document) == 1 else None
        return Settings.model_validate(document if nested_table is None else nested_table)


def _find_settings_table(document: dict[str, Any]) -> object:
    tools = document.get("tool")
    if not isinstance(tools, dict):
        return None
    # A misspelled table name would leave every setting silently ignored.
    names = list(filter(SETTINGS_TABLE_PATTERN.fullmatch, tools))
    if len(names) > 1:
        raise ValueError(f"[tool.{names[0]}] and [tool.{names[1]}] both hold settings. Keep one.")
    return tools[names[0]] if names else None


def _read_toml(path: Path) -> dict[str, Any]:
    if not path.exists():
        return {}
    with wrap_input_errors(path):
        return tomllib.loads(read_text(path, MAX_SETTINGS_BYTES), parse_float=Decimal)
