# Written by `pytest --llm-cost-update`. Counts, not dollars: review them like code.
format: 1
features:
  desk:
    test_desk.py::test_chat:
      calls:
      - model: claude-opus-5
        ttl: 5m
        counts: {input: 4, cache_write_5m: 3561, output: 148}
        fixed: 3086
        estimated: true
        flaw: volatile
        stale: cc2ec1/cfc7b0/43024c/f87926
        request: cc2ec1/cfc7b0/43024c/f87926
      - model: claude-opus-5
        ttl: 5m
        counts: {input: 4, cache_write_5m: 4153, output: 135}
        fixed: 3019
        estimated: true
        flaw: volatile
        stale: e38220/cfc7b0/43024c/d6750b
        request: e38220/cfc7b0/43024c/d6750b
    test_desk.py::test_q0:
      calls:
      - model: claude-opus-5
        ttl: 5m
        counts: {input: 4, cache_write_5m: 3497, output: 148}
        fixed: 3094
        estimated: true
        flaw: volatile
        stale: cc2ec1/cfc7b0/43024c/26d8fc
        request: cc2ec1/cfc7b0/43024c/26d8fc
    test_desk.py::test_q1:
      calls:
      - model: claude-opus-5
        ttl: 5m
        counts: {input: 4, cache_write_5m: 3521, output: 148}
        fixed: 3087
        estimated: true
        flaw: volatile
        stale: cc2ec1/cfc7b0/43024c/3113e1
        request: cc2ec1/cfc7b0/43024c/3113e1
