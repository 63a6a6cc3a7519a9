"""The output of `llm-cost explain` as one HTML file, without scripts or external resources."""

import html
import pkgutil
import re
from collections.abc import Iterable, Sequence
from decimal import Decimal
from string import Template

from llm_cost_baseline.pricing.rate_card import RateCard
from llm_cost_baseline.records.categories import (
    CACHE_READ_CATEGORIES,
    CACHE_WRITE_CATEGORIES,
    OUTPUT_CATEGORIES,
    UNCACHED_CATEGORIES,
    Count,
)
from llm_cost_baseline.report.breakdown import (
    EXPIRED_CACHE,
    FeatureBreakdown,
    PromptLayout,
    rank_savings,
)
from llm_cost_baseline.report.escaping import (
    escape_log_line,
    mark_as_literal,
    render_plain_text,
    truncate_middle,
)
from llm_cost_baseline.report.explain import (
    ModelComparison,
    build_part_table,
    compute_cost_per_test,
    describe_cache_reads,
    describe_methodology,
    format_breakdown_label,
    format_cost_or_size,
    format_feature_total,
    format_saving_title,
    format_title,
    summarize_features,
)
from llm_cost_baseline.report.history import History
from llm_cost_baseline.report.savings import SavingAdvice
from llm_cost_baseline.report.tables import Row
from llm_cost_baseline.util.formatting import format_count, format_quantity, format_relative_change

# The style sheet's classes, in the order that bars show them.
_CSS_CLASSES = {
    **dict.fromkeys(CACHE_READ_CATEGORIES, "read"),
    **dict.fromkeys((*CACHE_WRITE_CATEGORIES, EXPIRED_CACHE), "write"),
    **dict.fromkeys(UNCACHED_CATEGORIES, "input"),
    **dict.fromkeys(OUTPUT_CATEGORIES, "output"),
}
_CATEGORY_ORDER = [*_CSS_CLASSES]
# The number of visible items. The rest are collapsed.
_MAX_FEATURES, _MAX_SAVINGS, _MAX_PARTS, _MAX_PROMPTS, _MAX_COMMITS = 20, 5, 12, 3, 8
# The share of a prompt below which a segment is merged, and above which it is labelled.
_MIN_SEGMENT_SHARE, _MIN_LABELLED_SHARE = 0.005, 0.12
_WORD_BREAK = re.compile(r"(?:(?<=[/_])|(?<=::))(?=[^\W_])")
_MARKUP = re.compile(r"\x1f([^\x1f]*)\x1f|`([^`\x1f]+)`")


def render_page(
    features: Sequence[FeatureBreakdown],
    comparison: ModelComparison | None,
    history: History,
    card: RateCard,
) -> str:
    # Monthly and per-test costs use separate scales.
    max_usd = {
        is_monthly: max(
            (feature.total.usd for feature in features if feature.total.is_monthly == is_monthly),
            default=0,
        )
        for is_monthly in (True, False)
    }
    rows = [
        _render_feature(
            feature, comparison, max_usd[feature.total.is_monthly], feature is features[0]
        )
        for feature in features
    ]
    savings = list(map(_render_saving, rank_savings(features)))
    template = (pkgutil.get_data(__name__, "page.html") or b"").decode()
    return Template(template).substitute(
        title=_render_text(format_title(comparison)),
        summary=_render_text(summarize_features(features, comparison)),
        assumptions=_render_notes(
            map(escape_log_line, comparison.assumptions if comparison else ())
        ),
        features=_render_collapsible_list(rows, _MAX_FEATURES, "feature"),
        savings=_render_collapsible_list(savings, _MAX_SAVINGS, "saving")
        or "<p>No saving was found.</p>",
        history=_render_history(history),
        method=_render_text(describe_methodology(card)),
    )


def _render_text(message: str) -> str:
    """Escape `message` for HTML, rendering marked names and code spans as `<code>` elements."""
    fragments = _MARKUP.split(message)
    return "".join(
        ("<code>{}</code>" if index % 3 else "{}").format(
            _escape_with_word_breaks(render_plain_text(fragment))
        )
        for index, fragment in enumerate(fragments)
        if fragment
    )


def _escape_with_word_breaks(text: str) -> str:
    """Escape `text` for HTML, and let a long path or identifier wrap after a separator."""
    return "<wbr>".join(map(html.escape, _WORD_BREAK.split(text)))


def _render_notes(notes: Iterable[str]) -> str:
    return "".join(f'<p class="note">{_render_text(note)}</p>' for note in notes)


def _render_collapsible_list(items: Sequence[str], limit: int, noun: str) -> str:
    """Join the HTML `items`, collapsing those past `limit` into a `<details>` element."""
    shown, collapsed = "\n".join(items[:limit]), "\n".join(items[limit:])
    if not collapsed:
        return shown
    label = format_quantity(len(items) - limit, f"more {noun}")
    return f'{shown}<details class="more"><summary>{label}</summary>{collapsed}</details>'


def _render_bar_segment(
    category: str, share: Count | float, title: str, text: str = "", style: str = ""
) -> str:
    return (
        f'<span class="{_CSS_CLASSES.get(category, "fee")}{style}" style="width:{share:.2%}" '
        f'title="{html.escape(render_plain_text(title))}">{_render_text(text)}</span>'
    )


def _render_stacked_cost_bar(
    amounts: Iterable[tuple[str, Decimal | None]], full_width_usd: Count
) -> str:
    known_amounts = {
        category: usd for category, usd in amounts if usd and usd > 0 and full_width_usd
    }
    order = sorted(
        known_amounts,
        key=lambda category: (
            _CATEGORY_ORDER.index(category) if category in _CSS_CLASSES else len(_CATEGORY_ORDER)
        ),
    )
    spans = (
        _render_bar_segment(category, known_amounts[category] / full_width_usd, category)
        for category in order
    )
    return f'<span class="bar" aria-hidden="true">{"".join(spans)}</span>'


def _render_table(header: Row, rows: Iterable[Sequence[str]]) -> str:
    """Render a table from `rows`, whose cells are already HTML."""
    head = "".join(f"<th>{cell.replace('_', ' ')}" for cell in header)
    body = "".join("<tr>" + "".join(f"<td>{cell}" for cell in row) for row in rows)
    return f'<div class="scroll"><table><tr>{head}{body}</table></div>'


def _render_feature(
    feature: FeatureBreakdown, comparison: ModelComparison | None, max_usd: Count, is_open: bool
) -> str:
    table = build_part_table(feature, _MAX_PARTS)
    max_part_usd = max(
        (feature.sum_amounts([*usd.values()]).usd for usd in feature.parts.values()), default=0
    )
    bars = [
        _render_stacked_cost_bar(usd.items(), max_part_usd)
        for usd in list(feature.parts.values())[:_MAX_PARTS]
    ]
    rows = [
        (_render_text(row[0]) + bar, *map(_render_text, (row[-1], *row[1:-1])))
        for row, bar in zip([*table.rows, *table.footer], [*bars, "", ""], strict=False)
    ]
    volume = feature.cost.monthly_runs
    cost_per_test = compute_cost_per_test(feature).sentence_text
    caption = f"{cost_per_test} per test, from {format_quantity(feature.cost.run_count, 'test')}."
    caption += "" if volume is None else f" {format_quantity(volume, 'run')} a month."
    caption += f" {format_feature_total(feature, comparison)}." if comparison else ""
    caption += f" Feature: {mark_as_literal(feature.name)}" * (feature.label != feature.name)
    amounts = [(category, cost.usd) for category, cost in feature.cost_by_category.items()]
    notes = [
        *feature.iter_missing_data_notes(),
        *(f"Cache waste: {message}" for message in feature.iter_waste_messages()),
    ]
    return (
        f'<details class="feature"{" open" * is_open}><summary>'
        f"<b>{_render_text(format_breakdown_label(feature))}</b>"
        f"{_render_stacked_cost_bar(amounts, max_usd)}"
        f'<span class="usd">{_render_text(format_cost_or_size(feature))}</span></summary>'
        f'<div><p class="dim">{_render_text(caption)}</p>'
        + _render_table((table.header[0], table.header[-1], *table.header[1:-1]), rows)
        + _render_collapsible_list(
            list(map(_render_prompt_layout, feature.prompts)), _MAX_PROMPTS, "prompt"
        )
        + _render_notes(notes)
        + "</div></details>"
    )


def _render_prompt_layout(layout: PromptLayout) -> str:
    total = float(sum(segment.tokens for segment in layout.segments))
    merged_segments = list(layout.segments[:1])
    for segment in layout.segments[1:]:
        previous = merged_segments[-1]
        if (
            previous.category != segment.category
            or previous.breakpoint_ttl
            or previous.tokens > total * _MIN_SEGMENT_SHARE
        ):
            merged_segments.append(segment)
        else:
            larger = max(previous, segment, key=lambda segment: segment.tokens)
            merged_segments[-1] = segment._replace(
                part=larger.part, tokens=previous.tokens + segment.tokens
            )
    spans = []
    for part, category, tokens, ttl in merged_segments:
        title = f"{part}: {format_quantity(tokens, 'token')}, {category}" + (
            ttl and f", marker {ttl}"
        )
        share = float(tokens) / total
        text = mark_as_literal(part.source or part.name) if share > _MIN_LABELLED_SHARE else ""
        spans.append(_render_bar_segment(category, share, title, text, " marked" if ttl else ""))
    subject = (
        f"The longest of {format_quantity(layout.call_count, 'call')}"
        if layout.call_count > 1
        else "A call"
    )
    caption = f"{subject} to {mark_as_literal(layout.model)}. {describe_cache_reads(layout)}"
    return (
        f'<figure><span class="bar prompt">{"".join(spans)}</span>'
        f"<figcaption>{_render_text(caption)}</figcaption></figure>"
    )


def _render_saving(advice: SavingAdvice) -> str:
    return (
        f'<div class="saving"><h3>{_render_text(format_saving_title(advice))}</h3>'
        f"<p>{_render_text(advice.instructions)}</p>"
        f'<p class="dim">{_render_text(advice.assumptions)}</p></div>'
    )


def _render_history(history: History) -> str:
    entries = history.entries
    notes = ["This is a shallow clone, so older commits are missing."] * history.is_shallow
    if history.has_calls_without_requests:
        notes.append("Calls stored without requests are priced as they were billed.")
    if history.read_errors:
        notes.append(f"{format_quantity(len(history.read_errors), 'version')} could not be read.")
    notes_html = _render_notes(notes)
    if len(entries) < 2:
        return f"<p>The history starts once two commits have changed the baseline.</p>{notes_html}"

    def format_ratio(ratio: Decimal | None) -> str:
        return (
            "unknown" if ratio is None else "0%" if ratio == 1 else format_relative_change(1, ratio)
        )

    # Each column extends up or down from the level of the first commit.
    start = Decimal(1)
    ratios = [start, *(entry.per_test.cumulative_ratio for entry in entries)]
    low, high = min(ratios), max(ratios)
    ratio_range = high - low or 1
    columns = "".join(
        f'<span class="{"input" if ratio > 1 else "read"}" '
        f'title="{entry.date}: {format_ratio(ratio)}" '
        f'style="height:{abs(ratio - start) / ratio_range:.1%};'
        f'bottom:{(min(ratio, start) - low) / ratio_range:.1%}"></span>'
        for entry, ratio in zip(entries, ratios[1:], strict=True)
    )
    rows = [
        f'<div class="commit"><span><span class="dim">{entry.date} {entry.commit[:7]}</span> '
        f"{html.escape(escape_log_line(truncate_middle(entry.subject, 100)))}</span>"
        f"<span>{format_ratio(entry.per_test.ratio)}</span><b>{format_ratio(entry.per_test.cumulative_ratio)}</b></div>"
        for entry in reversed(entries)
    ]
    return (
        f"<p><b>{format_ratio(entries[-1].per_test.cumulative_ratio)}</b> over "
        f"{format_count(len(entries))} commits since {entries[0].date}, at current prices. "
        "A new test or feature is not an increase. "
        "The chart shows the cumulative change, oldest first."
        f'</p>{notes_html}<div class="history">{columns}</div>'
        '<div class="commit dim"><span>Commit</span><span>Change</span><span>Total</span></div>'
        + _render_collapsible_list(rows, _MAX_COMMITS, "commit")
    )
