# Written by `pytest --llm-cost-update`. Counts, not dollars: review them like code.
format: 1
features:
  desk:
    test_desk.py::test_chat:
      samples: 5
      spread:
        cache_write_5m: {sd: 29.07, df: 4.0}
        output: {sd: 42.16, df: 7.981}
      calls:
      - model: claude-opus-5
        ttl: 5m
        counts: {input: 4, cache_read: 3138, cache_write_5m: 416, output: 154}
        fixed: 3079
        cold: {input: 4, cache_write_5m: 3554}
        request: cc2ec1/cfc7b0/463828/f87926
      - model: claude-opus-5
        ttl: 5m
        counts: {input: 4, cache_read: 3554, cache_write_5m: 598, output: 111.2}
        fixed: 3017
        request: e38220/cfc7b0/463828/cfed94
    test_desk.py::test_q0:
      samples: 5
      spread:
        output: {sd: 57.2, df: 4.0}
      calls:
      - model: claude-opus-5
        ttl: 5m
        counts: {input: 4, cache_write_5m: 3490, output: 151.8}
        fixed: 3087
        request: cc2ec1/cfc7b0/463828/26d8fc
    test_desk.py::test_q1:
      samples: 5
      spread:
        output: {sd: 48.36, df: 4.0}
      calls:
      - model: claude-opus-5
        ttl: 5m
        counts: {input: 4, cache_read: 3138, cache_write_5m: 376, output: 138.4}
        fixed: 3079
        cold: {input: 4, cache_write_5m: 3514}
        request: cc2ec1/cfc7b0/463828/3113e1
