# Written by `pytest --llm-cost-update`. Counts, not dollars: review them like code.
format: 1
features:
  desk:
    test_desk.py::test_chat:
      calls:
      - model: claude-opus-5
        ttl: 5m
        counts: {input: 400, cache_read: 3200, output: 120}
        fixed: 3115
        cold: {input: 400, cache_write_5m: 3200}
        request: cc2ec1/cfc7b0/463828/f87926
      - model: claude-opus-5
        ttl: 5m
        counts: {input: 400, cache_read: 3200, output: 120}
        fixed: 2722
        request: e38220/cfc7b0/463828/3a8076
    test_desk.py::test_q0:
      calls:
      - model: claude-opus-5
        ttl: 5m
        counts: {input: 400, cache_read: 3200, output: 120}
        fixed: 3181
        cold: {input: 400, cache_write_5m: 3200}
        request: cc2ec1/cfc7b0/463828/26d8fc
    test_desk.py::test_q1:
      calls:
      - model: claude-opus-5
        ttl: 5m
        counts: {input: 400, cache_read: 3200, output: 120}
        fixed: 3151
        cold: {input: 400, cache_write_5m: 3200}
        request: cc2ec1/cfc7b0/463828/3113e1
