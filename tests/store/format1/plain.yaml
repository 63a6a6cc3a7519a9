# Written by `pytest --llm-cost-update`. Counts, not dollars: review them like code.
format: 1
features:
  desk:
    test_desk.py::test_chat:
      calls:
      - model: claude-opus-5
        ttl: 5m
        counts: {input: 4, cache_read: 3138, cache_write_5m: 416, output: 148}
        fixed: 3079
        cold: {input: 4, cache_write_5m: 3554}
        request: cc2ec1/cfc7b0/463828/f87926
      - model: claude-opus-5
        ttl: 5m
        counts: {input: 4, cache_read: 3554, cache_write_5m: 592, output: 135}
        fixed: 3011
        request: e38220/cfc7b0/463828/d6750b
    test_desk.py::test_q0:
      calls:
      - model: claude-opus-5
        ttl: 5m
        counts: {input: 4, cache_write_5m: 3490, output: 148}
        fixed: 3087
        request: cc2ec1/cfc7b0/463828/26d8fc
    test_desk.py::test_q1:
      calls:
      - model: claude-opus-5
        ttl: 5m
        counts: {input: 4, cache_read: 3138, cache_write_5m: 376, output: 148}
        fixed: 3079
        cold: {input: 4, cache_write_5m: 3514}
        request: cc2ec1/cfc7b0/463828/3113e1
