# Written by `pytest --llm-cost-update`. Counts, not dollars: review them like code.
format: 2
features:
  reply:
    prompts:
      tools:
      - tool find = 64 tokens, 15 words, id 3063a428b852
      system:
      - system[0] = 63 tokens, 9 words, id efa419ca0567, constant
      tools 2:
      - tool find = 14 tokens, 14 words, id b2832eb7751f
      system 2:
      - output schema = 22 tokens, 11 words, id 48d22cb8e8fe
      - system[0] = 46 tokens, 9 words, id efa419ca0567, constant
      system 3:
      - system[0] = 46 tokens, 9 words, id efa419ca0567, constant
      system 4:
      - system[0] = 60 tokens, 9 words, id efa419ca0567, constant
      system 5:
      - system[0] = 42 tokens, 9 words, id efa419ca0567, constant
    test_it.py::test_0:
      messages:
        1: user image = 8 tokens, 4 words, id acb79bd6f80c
        2: user message = 7 tokens, 3 words, id 6caf896ee8a0
        3: call of find = 50 tokens, 3 words, id 2f943a3a0201
        4: result of find = 36 tokens, 2 words, id 3a4cb72fe3cb
      calls:
      - model: claude-opus-5
        counts: {input: 520}
        sends: tools, system, 1-4
        markers: {2: 5m}
        settings: {thinking: adaptive, ttl: 5m}
        hidden: 292
        mocked: true
        sized: true
    test_it.py::test_1:
      messages:
        1: user message = 8 tokens, 1 words, id 40e8e52683a0
      calls:
      - model: gpt-5
        counts: {input: 183}
        sends: tools 2, system 2, 1
        caching: automatic
        hidden: 93
        mocked: true
        sized: true
    test_it.py::test_2:
      messages:
        1: user message = 32 tokens, 8 words, id 9b5ab3ad0f14
      calls:
      - model: gpt-6.1-sol
        counts: {input: 78}
        sends: system 3, 1
        caching: automatic
        mocked: true
        sized: true
    test_it.py::test_3:
      messages:
        1: user message = 18 tokens, 2 words, id baebc2d2ea35
      calls:
      - model: gemini-2.5-flash
        provider: google
        counts: {input: 78}
        sends: system 4, 1
        caching: automatic
        mocked: true
        sized: true
    test_it.py::test_4:
      messages:
        1: user message = 3 tokens, 1 words, id 62957f4bf688
      calls:
      - model: amazon.nova-pro-v1:0
        provider: aws
        counts: {input: 45}
        sends: system 5, 1
        markers: {1: 5m}
        settings: {ttl: 5m}
        mocked: true
        sized: true
