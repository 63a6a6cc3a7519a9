"""Each model family's prior weights, and their fit to billed calls."""

from collections import Counter

from fitting.weights import fit_weights
from llm_cost_baseline.requests import sizes

# Prior weights. The fit adjusts them according to the billed counts.
# The defaults count the tokens of OpenAI's syntax, such as `type NAME = (_: {` and `}) => any;`.
LAYOUT_PRIORS = {
    **{"request": 3, "message": 4, "system message": 4, "tools": 11, "named tool": 7},
    **{"tool_use": 8, "argument": 0, "tool_result": 8, "image": 4, "document": 10},
    **{"tool": 6, "tool field": 2, "tool object": 2, "tool description": 1, "tool value": 3},
    **{"tool keyword": 1, "tool title": 2, "tool nested object": 1, "server tool": 0},
    **{"schema": 8, "schema field": 1, "schema object": 3, "schema description": 2},
    **{"schema value": 2, "schema keyword": 4, "schema title": 3, "schema nested object": 3},
    **{"tool delimiter": 1, "tool line": 1, "schema delimiter": 1, "schema line": 1},
    **{"thought": 0, "signature": 0.17, "thinking": 0},
}
JSON_LAYOUT_PRIORS = {
    f"{kind} {term}": tokens
    for kind in ("tool", "schema")
    for term, tokens in {
        **{"field": 2, "description": 4, "keyword": 6, "title": 5, "required": 2, "value": 3},
        **{"object": 5, "nested object": 5},
    }.items()
}
OPENAI = {"tools on responses": 0, "request on responses": 0, "thought": -150}
OPENAI |= {"document": 0, "tool_result": 4, "assistant message": 0, "parallel calls": 0}
OPENAI |= {"image": 0, "added system message on chat": 4}
# Not fitted: the framing of messages is documented, and arguments are billed as they are sent.
# https://github.com/openai/openai-cookbook (How_to_count_tokens_with_tiktoken)
OPENAI_FRAMING = ("request", "message", "system message", "assistant message", "argument")
OPENAI_FRAMING += ("added system message on chat", "tool delimiter", "schema delimiter")
GPT_5 = {"tools on chat": 80, "request on gpt-oss": 60}
# What OpenAI's Harmony format adds to GPT-4o's: a channel in each header of the assistant and its
# tools, a content type for arguments, a heading for tools, and a wrapper around parallel calls.
HARMONY_INCREMENTS = {"assistant message": 2, "tool_use": 6, "tool_result": 3, "tools": 5}
HARMONY_INCREMENTS |= {"parallel calls": 13, "request": -1}
# Server tools add definitions of their own. These are rough, and are not fitted.
OPENAI |= {"server tool": 300, "server tool web_search": 300, "server tool file_search": 800}
CLAUDE = {"request": 4, "message": 3, "system message": 0, "tools": 0, "tool": 18}
CLAUDE |= {"underscore": 0.6, "parallel calls": 0, "named tool": 0}
CLAUDE |= {"tool_use": 25, "argument": 12, "tool_result": 25, "thinking": 29, "thought": -40}
# Bills for an output schema match indented JSON, where each key and list item has its own line.
CLAUDE |= {"schema": 100, "schema keyword": 8, "schema title": 7, "schema description": 6}
CLAUDE |= {"schema field": 6, "schema object": 14, "schema nested object": 14}
CLAUDE |= {"schema required": 4, "schema value": 4}
CLAUDE |= {"citations": 550, "one call at a time on 4": -43, "server tool": 500} | {
    f"server tool {tool}": tokens
    for tool, tokens in {
        **{"web_search": 1700, "web_fetch": 420, "tool_search": 180, "code_execution": 1300},
        **{"advisor": 580, "bash": 245, "str_replace": 745, "computer": 1200},
    }.items()
}
GEMINI = {"request": 0, "message": 1, "system message": 1, "tools": 0, "image": 0, "document": 0}
GEMINI |= {"signature": 0.16, "tool": 20}
GEMINI |= {"thought": -10, "tool field": 5, "tool nested object": 40}
GEMINI |= {"tool delimiter": 0, "tool line": 0, "schema delimiter": 0, "schema line": 0}
# The tokens of Gemma 4's chat template, which declares a tool as `declaration:NAME{...}`.
GEMINI_3 = {"tool": 9, "tool keyword": 5, "tool description": 5, "tool field": 2, "tool value": 3}
GEMINI_3 |= {"tool required": 3, "tool object": 4, "tool nested object": 4}
# Gemini 2.0 and earlier bill the words of a tool or a schema, and little else.
OLD_GEMINI = {term: 0 for term in LAYOUT_PRIORS if term.startswith(("tool", "schema"))}
OLD_GEMINI |= {"tool keyword": 1, "schema keyword": 1}
# Not fitted, since bills cover few of these models. The counts are those of the chat templates in
# https://github.com/ggml-org/llama.cpp/tree/master/models/templates, most of which render JSON.
OTHER = {"tool": 20, "tool_use": 14, "tool_result": 12, "argument": 3, "request on llama": 27}
OTHER |= {
    f"tools on {template}": tokens - LAYOUT_PRIORS["tools"]
    for template, tokens in {
        **{"deepseek": 209, "llama": 56, "qwen": 78, "glm": 100, "minimax": 108},
    }.items()
}
NOVA = {"system message": 0, "tools": 270, "tools on nova-2": 500}
# Claude's tool prompts are documented, so they are not fitted: with a free choice of tools, and
# with a forced one. https://platform.claude.com/docs/en/about-claude/pricing
TOOL_PROMPTS = {
    **{"opus 3": (530, 281), "sonnet 3": (159, 235), "haiku 3": (264, 340), "4": (313, 315)},
    **{"4.5": (496, 588), "4.7": (675, 804), "opus 4.8": (288, 408), "5": (354, 474)},
}
DOCUMENTED_WEIGHTS = {f"tools on {models}": free for models, (free, _) in TOOL_PROMPTS.items()}
DOCUMENTED_WEIGHTS |= {
    f"forced on {name}": forced - free for name, (free, forced) in TOOL_PROMPTS.items()
}
# The documented size of a toolset on Opus includes the tool prompt.
DOCUMENTED_WEIGHTS |= {
    "server tool browser_toolset": 6610 - TOOL_PROMPTS["opus 4.8"][0],
    "server tool computer_toolset": 4520 - TOOL_PROMPTS["opus 4.8"][0],
    "server tool member": 220,
    "server tool zoom": 410,
}
# JSON escapes a newline as a backslash and a letter, and a closing quote is one token.
DOCUMENTED_WEIGHTS |= {"tool line": 2, "schema line": 2, "tool delimiter": 1, "schema delimiter": 1}
NEW_CLAUDE_GROWTH = 1.3


def fit_family(family, prior, calls, pairs, text_spread, layout_spread):
    """Fit one model family, weighting errors by relative size and by calls per repository."""
    distinct = {
        (call.repo, call.input_tokens, tuple(call.term_counts.items())): call for call in calls
    }
    calls = [call for call in distinct.values() if call.family == family and call.is_text_only]
    calls_per_repo = Counter(call.repo for call in calls)
    rows = [
        (
            call.term_counts,
            call.input_tokens,
            100 / max(call.input_tokens, 50) / calls_per_repo[call.repo] ** 0.5,
        )
        for call in calls
    ]
    for before_call, after_call, _ in pairs:
        is_text_only = before_call.is_text_only and after_call.is_text_only
        if is_text_only and before_call.family == after_call.family == family:
            change = {
                term: after_call.term_counts[term] - before_call.term_counts[term]
                for term in {*after_call.term_counts, *before_call.term_counts}
            }
            token_change = after_call.input_tokens - before_call.input_tokens
            rows.append(
                (
                    change,
                    token_change,
                    15 / max(abs(token_change), 30) / calls_per_repo[after_call.repo] ** 0.5,
                )
            )
    spread = {}
    for term, weight in prior.items():
        if term in sizes.TEXT_TERMS:
            spread[term] = text_spread * (weight + 0.1)
        elif family.startswith("gpt") and term in OPENAI_FRAMING:
            continue
        elif "signature" in term:
            spread[term] = 0.05
        elif term == "parallel calls" and family == "claude":
            # No source describes Claude's syntax for these, so the prior is weak.
            spread[term] = 10
        elif term not in DOCUMENTED_WEIGHTS and not term.startswith("server tool"):
            spread[term] = layout_spread * (1.5 + abs(weight) / 4)
    return fit_weights(rows, prior, {term: value for term, value in spread.items() if value})


def fit_sizes(calls, pairs, o200k, cl100k):
    def fit_with_prior(family, prior, text_spread, layout_spread=1):
        return fit_family(family, prior, calls, pairs, text_spread, layout_spread)

    def select_text_weights(weights):
        return {term: weights[term] for term in sizes.TEXT_TERMS}

    def scale_weights(weights, factor, scaled_terms):
        return weights | {term: weights[term] * factor for term in scaled_terms}

    # The o200k weights are fitted to the tokenizer itself, so bills adjust only the layout.
    openai = fit_with_prior("gpt-4o", LAYOUT_PRIORS | OPENAI | o200k, 0)
    text = scale_weights(cl100k, 1.1, cl100k)
    claude = fit_with_prior(
        "claude", LAYOUT_PRIORS | JSON_LAYOUT_PRIORS | CLAUDE | DOCUMENTED_WEIGHTS | text, 0.2
    )
    # The new tokenizer reportedly gives more tokens for English and code, but not other scripts.
    scaled_terms = claude.keys() - DOCUMENTED_WEIGHTS.keys() - set(sizes.SCRIPT_TERMS)
    # Gemini gives each digit a token, and never merges a symbol with a word.
    digits = {"digit": 1, "number": 1, "spaced number": 2, "prefixed word": o200k["joined word"]}
    other = LAYOUT_PRIORS | JSON_LAYOUT_PRIORS | OTHER | o200k
    gemini = fit_with_prior(
        "gemini-2.5", LAYOUT_PRIORS | GEMINI | select_text_weights(openai) | digits, 0.1
    )
    harmony = {term: openai[term] + tokens for term, tokens in HARMONY_INCREMENTS.items()}
    return {
        "gpt-4o": openai,
        "gpt-5": fit_with_prior("gpt-5", openai | harmony | GPT_5, 0, 0.1),
        "gpt-4": fit_with_prior("gpt-4", openai | cl100k, 0.05),
        "claude": claude,
        "claude-4.7": fit_with_prior(
            "claude-4.7", scale_weights(claude, NEW_CLAUDE_GROWTH, scaled_terms), 0.1
        ),
        "gemini": fit_with_prior("gemini", gemini | OLD_GEMINI, 0.05),
        "gemini-2.5": gemini,
        "gemini-3": fit_with_prior("gemini-3", gemini | GEMINI_3, 0.01),
        "nova": fit_with_prior("nova", other | NOVA, 0.05),
        "other": other,
    }
