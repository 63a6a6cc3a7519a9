"""The regression that fits term weights, and their storage in requests/sizes.json."""

import json
from pathlib import Path

import numpy as np
from scipy.optimize import lsq_linear

from fitting.billed_calls import MEDIA_TOKEN
from llm_cost_baseline.requests import sizes

WEIGHTS_PATH = Path(sizes.__file__).with_suffix(".json")


def fit_weights(rows, prior, spread):
    """Return the weights with least absolute error, regularized towards `prior`.

    Each of `rows` is (term counts, token count, importance).
    """
    names = sorted(spread)
    prior_weights = np.array([prior[name] for name in names], float)
    if not rows:
        return dict(prior)
    counts = np.array(
        [[term_counts.get(name, 0) for name in names] for term_counts, _, _ in rows], float
    )
    fixed = {name: weight for name, weight in prior.items() if name not in spread}
    tokens = np.array(
        [
            billed_tokens - predict_tokens(term_counts, fixed)
            for term_counts, billed_tokens, _ in rows
        ]
    )
    importance = np.array([row[2] for row in rows])
    regularizer = np.diag([1 / spread[name] for name in names])
    never_negative = (*sizes.TEXT_TERMS, "signature", "message")
    lower_bounds = [
        0 if name in never_negative or name.startswith(("tool ", "schema")) else -np.inf
        for name in names
    ]
    weights = prior_weights
    for _ in range(20):
        scale = np.sqrt(importance / np.maximum(abs(counts @ weights - tokens), 1))
        q, r = np.linalg.qr(np.vstack([counts * scale[:, None], regularizer]))
        target = q.T @ np.concatenate([tokens * scale, regularizer @ prior_weights])
        weights = lsq_linear(r, target, bounds=(lower_bounds, np.inf), method="bvls").x
    return fixed | dict(zip(names, weights, strict=True))


def predict_tokens(term_counts, weights):
    return sum(
        count * weights.get(term, term == MEDIA_TOKEN) for term, count in term_counts.items()
    )


def load_weights(name):
    return {
        term: weight / 1000 for term, weight in json.loads(WEIGHTS_PATH.read_text())[name].items()
    }


def save_weights(families):
    data = json.loads(WEIGHTS_PATH.read_text())
    for family, weights in families.items():
        rounded = {term: round(1000 * weight) for term, weight in sorted(weights.items())}
        data[family] = {
            term: weight for term, weight in rounded.items() if weight or term in sizes.TEXT_TERMS
        }
    WEIGHTS_PATH.write_text(json.dumps(data, indent=1) + "\n")
