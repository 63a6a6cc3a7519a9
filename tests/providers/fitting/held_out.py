"""The errors of the size estimates on each repository, when it is held out of the fit."""

import math
from collections import defaultdict

from fitting.families import fit_sizes
from fitting.weights import predict_tokens


def compute_quantile(values, fraction):
    return sorted(values)[min(int(fraction * len(values)), len(values) - 1)] if values else math.nan


def report_held_out_errors(calls, pairs, cassette_calls, priors):
    errors = defaultdict(lambda: defaultdict(list))
    for repo in sorted({call.repo for call in calls}):
        training_calls = [call for call in calls if call.repo != repo]
        weights = fit_sizes(
            training_calls, [pair for pair in pairs if pair[0].repo != repo], *priors
        )
        for before_call, after_call, kind in (pair for pair in pairs if pair[0].repo == repo):
            before, after = (
                predict_tokens(call.term_counts, weights[call.family])
                for call in (before_call, after_call)
            )
            absolute_error, token_change = (
                abs(before_call.input_tokens + after - before - after_call.input_tokens),
                after_call.input_tokens - before_call.input_tokens,
            )
            group_names = (
                ["media"]
                if before_call.has_media or after_call.has_media
                else [
                    "all text",
                    f"family {after_call.family}",
                    f"format {after_call.api}",
                    f"{kind} changed",
                ]
            )
            for group in map(errors.__getitem__, group_names):
                group["total"].append(absolute_error / after_call.input_tokens)
                if abs(token_change) >= max(10, before_call.input_tokens / 20):
                    group["change"].append(absolute_error / abs(token_change))
                    group["backwards"].append(round(after - before) * token_change < 0)
                if after_call.input_tokens >= 50:
                    group["size"].append(abs(after / after_call.input_tokens - 1))
        for call in cassette_calls:
            if call.repo == repo and call.input_tokens >= 50 and not call.has_unknown_size:
                error = abs(
                    predict_tokens(call.term_counts, weights[call.family]) / call.input_tokens - 1
                )
                errors["cassettes" if call.family != "other" else "... of others"]["size"].append(
                    error
                )
    print(
        f"{'held out':24}pairs  total: median, p90  change: median, backwards  sized: median, p90"
    )
    for name, group_errors in sorted(errors.items()):
        total, change, sized = group_errors["total"], group_errors["change"], group_errors["size"]
        print(
            f"{name:24}{len(total):5}{compute_quantile(total, 0.5):14.1%}"
            f"{compute_quantile(total, 0.9):6.1%}"
            f"{compute_quantile(change, 0.5):16.1%}"
            f"{sum(group_errors['backwards']):7}/{len(change):<4}"
            f"{len(sized):7}{compute_quantile(sized, 0.5):7.1%}{compute_quantile(sized, 0.9):7.1%}"
        )
