# Written by `pytest --llm-cost-update`. Counts, not dollars: review them like code.
format: 1
features:
  desk:
    test_desk.py::test_chat:
      calls:
      - model: claude-opus-5
        ttl: 5m
        counts: {input: 4, cache_read: 3141, cache_write_5m: 857, output: 148}
        fixed: 3029
        estimated: true
        cold: {input: 4, cache_write_5m: 3998}
        stale: cc2ec1/cfc7b0/4c4dd3/9aca7c
        request: cc2ec1/cfc7b0/4c4dd3/6e295d
      - model: claude-opus-5
        ttl: 5m
        counts: {input: 4, cache_read: 4006, cache_write_5m: 1026, output: 135}
        fixed: 2949
        estimated: true
        cold: {input: 4, cache_read: 3998, cache_write_5m: 1034}
        stale: e38220/cfc7b0/4c4dd3/d70046
        request: e38220/cfc7b0/4c4dd3/6b8ea6
    test_desk.py::test_q0:
      calls:
      - model: claude-opus-5
        ttl: 5m
        counts: {input: 4, cache_write_5m: 3934, output: 148}
        fixed: 3043
        estimated: true
        stale: cc2ec1/cfc7b0/4c4dd3/6723d4
        request: cc2ec1/cfc7b0/4c4dd3/dd6bc7
    test_desk.py::test_q1:
      calls:
      - model: claude-opus-5
        ttl: 5m
        counts: {input: 4, cache_read: 3141, cache_write_5m: 792, output: 148}
        fixed: 3027
        estimated: true
        cold: {input: 4, cache_write_5m: 3933}
        stale: cc2ec1/cfc7b0/4c4dd3/59204a
        request: cc2ec1/cfc7b0/4c4dd3/dbb629
