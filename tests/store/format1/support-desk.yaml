# Written by `pytest --llm-cost-update`. Counts, not dollars: review them like code.
format: 1
features:
  draft-reply:
    tests/test_replies.py::test_a_broken_pole_is_under_guarantee:
      calls:
      - model: claude-opus-5
        ttl: 5m
        counts: {input: 51, cache_read: 2176, output: 78}
        cold: {input: 51, cache_write_5m: 2176}
        request: e51710/-/884e57/f8f6e0
    tests/test_replies.py::test_a_leaking_stove_is_escalated:
      calls:
      - model: claude-opus-5
        ttl: 5m
        counts: {input: 42, cache_read: 2176, output: 70}
        cold: {input: 42, cache_write_5m: 2176}
        request: e51710/-/884e57/193a61
    tests/test_replies.py::test_a_pending_charge_is_explained:
      calls:
      - model: claude-opus-5
        ttl: 5m
        counts: {input: 48, cache_read: 2176, output: 68}
        cold: {input: 48, cache_write_5m: 2176}
        request: e51710/-/884e57/556365
    tests/test_replies.py::test_boots_can_be_exchanged:
      calls:
      - model: claude-opus-5
        ttl: 5m
        counts: {input: 51, cache_write_5m: 2176, output: 75}
        request: e51710/-/884e57/18df7e
  order-agent:
    tests/test_agent.py::test_a_lost_parcel_is_replaced:
      calls:
      - model: claude-sonnet-5-5
        ttl: 5m
        counts: {input: 4, cache_write_5m: 2802, output: 42}
        fixed: 2787
        request: 9397bd/d6a75b/bc2557/98d16d
      - model: claude-sonnet-5-5
        ttl: 5m
        counts: {input: 4, cache_read: 2802, cache_write_5m: 94, output: 30}
        fixed: 2777
        request: 8c80a2/d6a75b/bc2557/0d3cce
      - model: claude-sonnet-5-5
        ttl: 5m
        counts: {input: 4, cache_read: 2896, cache_write_5m: 80, output: 33}
        fixed: 2762
        request: d9232b/d6a75b/bc2557/372f93
      - model: claude-sonnet-5-5
        ttl: 5m
        counts: {input: 4, cache_read: 2976, cache_write_5m: 75, output: 51}
        fixed: 2747
        request: 6fe04f/d6a75b/bc2557/3d7840
    tests/test_agent.py::test_a_parcel_on_its_way_is_not:
      calls:
      - model: claude-sonnet-5-5
        ttl: 5m
        counts: {input: 4, cache_read: 2778, cache_write_5m: 16, output: 37}
        fixed: 2787
        cold: {input: 4, cache_write_5m: 2794}
        request: 9397bd/d6a75b/bc2557/c23fe0
      - model: claude-sonnet-5-5
        ttl: 5m
        counts: {input: 4, cache_read: 2794, cache_write_5m: 88, output: 30}
        fixed: 2776
        request: 8c80a2/d6a75b/bc2557/1915c5
      - model: claude-sonnet-5-5
        ttl: 5m
        counts: {input: 4, cache_read: 2882, cache_write_5m: 81, output: 21}
        fixed: 2762
        request: d9232b/d6a75b/bc2557/ef1e9b
  triage:
    tests/test_triage.py::test_a_ticket_reaches_its_queue[billing]:
      calls:
      - model: claude-haiku-5-5
        counts: {input: 118, output: 1}
        request: a4fe86/-/e880b3/90ea37
    tests/test_triage.py::test_a_ticket_reaches_its_queue[delivery]:
      calls:
      - model: claude-haiku-5-5
        counts: {input: 115, output: 3}
        request: a4fe86/-/e880b3/6779e4
    tests/test_triage.py::test_a_ticket_reaches_its_queue[safety]:
      calls:
      - model: claude-haiku-5-5
        counts: {input: 115, output: 1}
        request: a4fe86/-/e880b3/48a83e
