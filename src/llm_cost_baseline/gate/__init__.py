"""Matching of a session's calls with the baseline's, and the rules that check the differences.

`GateContext` in `pipeline.py` runs the stages in order:

1. Merge shards and repeated samples: `merged_session.py`.
2. Pair tests, then calls, then moved calls: `test_matching.py`, `matching.py`, `moved_calls.py`.
3. Mark the prefix that every production run sends: cache/sharing.py, cache/provenance.py.
4. Simulate both sides with a steady and a cold cache: cache/cache_model.py, `run_comparison.py`.
5. Compare billed with predicted cache reads: `billed_usage.py`.
6. Apply the rules to the priced totals: `cost_rules.py`, `feature_result.py`, `rules.py`.
7. Price each difference in turn, so the causes sum to the change: `causes.py`, `transition.py`.

To add a rule, yield a `Finding` from `rules.py`, or from `cost_rules.py` if it concerns costs. Give
it a default severity in settings.py and a sentence in report/findings.py. Test both sides of its
threshold, and add it to docs/rules.md.
"""
