# Written by `pytest --llm-cost-update`. Review it like code.
# A call without token counts was mocked, and is priced by the size of its request.
format: 3
prompts:
  draft-reply system:
  - part: system[0]
    content: 2181 tokens, 1225 words, digest 746e100d9728, word order 2c5c, from application, asks for length -1, asks for 150 words
    cache_marker: 5m
  order-agent system:
  - part: system[0]
    content: 2186 tokens, 1227 words, digest 56aff4020fa6, word order 4757, from application, asks for length -1, asks for 150 words
    cache_marker: 5m
  order-agent tools:
  - part: tool find_order
    content: 81 tokens, 25 words, digest 52314cb404f3, word order 9d9e, from application
  - part: tool track_parcel
    content: 83 tokens, 26 words, digest 83e6a1ed728c, word order 2f47, from application
  - part: tool send_replacement
    content: 81 tokens, 25 words, digest 81f43a41bf66, word order cbdf, from application
  triage system:
  - part: system[0]
    content: 84 tokens, 44 words, digest fc941d0cf35e, word order 8f27
requests:
  draft-reply:
    model: claude-opus-5
    settings: {ttl: 5m}
    system: draft-reply system
    provider_added_tokens: 4
  order-agent:
    model: claude-sonnet-5-5
    settings: {ttl: 5m}
    tools: order-agent tools
    system: order-agent system
    last_message_cache_marker: 5m
    provider_added_tokens: 358
  triage:
    model: claude-haiku-5-5
    system: triage system
    provider_added_tokens: 4
features:
  draft-reply:
    tests/test_replies.py::test_a_broken_pole_is_under_guarantee:
    - request: draft-reply
      messages:
      - user message: 44 tokens, 19 words, digest db128e855b31
      counts: {input: 51, cache_read: 2176, output: 78}
      response: c27b92b0
    tests/test_replies.py::test_a_leaking_stove_is_escalated:
    - request: draft-reply
      messages:
      - user message: 37 tokens, 18 words, digest fdebda9d719f
      counts: {input: 42, cache_read: 2176, output: 70}
      response: 2e2372e6
    tests/test_replies.py::test_a_pending_charge_is_explained:
    - request: draft-reply
      messages:
      - user message: 43 tokens, 18 words, digest a99931e0bfe5
      counts: {input: 48, cache_read: 2176, output: 68}
      response: 9dc9f829
    tests/test_replies.py::test_boots_can_be_exchanged:
    - request: draft-reply
      messages:
      - user message: 48 tokens, 23 words, digest 4e5d88081a71
      counts: {input: 51, cache_write_5m: 2176, output: 75}
      response: d43a1462
  order-agent:
    tests/test_agent.py::test_a_lost_parcel_is_replaced:
    - request: order-agent
      messages:
      - user message: 22 tokens, 9 words, digest fef51fec177b
      counts: {input: 4, cache_write_5m: 2802, output: 42}
      response: 89eef218
    - request: order-agent
      messages:
      - from call 1: message 1
      - assistant message: 12 tokens, 6 words, digest ec0c5a4f644c
      - call of find_order: 53 tokens, 3 words, digest 20809ba7b443
      - result of find_order: 66 tokens, 8 words, digest 3bb3b069c8a0
      counts: {input: 4, cache_read: 2802, cache_write_5m: 94, output: 30}
      response: 6dada6d0
    - request: order-agent
      messages:
      - from call 2: messages 1-4
      - call of track_parcel: 52 tokens, 3 words, digest a9c51ca3d699
      - result of track_parcel: 61 tokens, 8 words, digest c4ebd48f74e3
      counts: {input: 4, cache_read: 2896, cache_write_5m: 80, output: 33}
      response: 0c9d0431
    - request: order-agent
      messages:
      - from call 3: messages 1-6
      - call of send_replacement: 54 tokens, 3 words, digest 75017f8c9923
      - result of send_replacement: 56 tokens, 9 words, digest b3f38034bcae
      counts: {input: 4, cache_read: 2976, cache_write_5m: 75, output: 51}
      response: 30c37c5a
    tests/test_agent.py::test_a_parcel_on_its_way_is_not:
    - request: order-agent
      messages:
      - user message: 14 tokens, 5 words, digest 0ad17267e80f
      counts: {input: 4, cache_read: 2778, cache_write_5m: 16, output: 37}
      response: 754204fd
    - request: order-agent
      messages:
      - from call 1: message 1
      - assistant message: 7 tokens, 2 words, digest 36dc5b53c190
      - call of find_order: 53 tokens, 3 words, digest e2322142b749
      - result of find_order: 64 tokens, 8 words, digest a5360070a394
      counts: {input: 4, cache_read: 2794, cache_write_5m: 88, output: 30}
      response: cf0ad636
    - request: order-agent
      messages:
      - from call 2: messages 1-4
      - call of track_parcel: 52 tokens, 3 words, digest 20675ae17be4
      - result of track_parcel: 62 tokens, 8 words, digest cec81dd4aa82
      counts: {input: 4, cache_read: 2882, cache_write_5m: 81, output: 21}
      response: fb80a5bd
  triage:
    tests/test_triage.py::test_a_ticket_reaches_its_queue[billing]:
    - request: triage
      messages:
      - user message: 21 tokens, 12 words, digest 0f98813edd87
      counts: {input: 118, output: 1}
      response: '10553538'
    tests/test_triage.py::test_a_ticket_reaches_its_queue[delivery]:
    - request: triage
      messages:
      - user message: 20 tokens, 12 words, digest ec44c4f6e894
      counts: {input: 115, output: 3}
      response: 9e11de49
    tests/test_triage.py::test_a_ticket_reaches_its_queue[safety]:
    - request: triage
      messages:
      - user message: 20 tokens, 12 words, digest 938df408e097
      counts: {input: 115, output: 1}
      response: 97de5c2e
tests_without_calls:
  tests/conftest.py:
    digests: 93a1a4
