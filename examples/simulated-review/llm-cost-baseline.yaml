# Written by `pytest --llm-cost-update`. Review it like code.
# A call without token counts was mocked, and is priced by the size of its request.
format: 3
prompts:
  review system:
  - part: system[0]
    content: 69 tokens, 42 words, digest 6b5d384f449e, word order d290
requests:
  review:
    model: claude-sonnet-5
    provider: anthropic
    system: review system
    provider_added_tokens: 4
features:
  review:
    test_review.py::test_review:
    - request: review
      messages:
      - user message: 18 tokens, 4 words, digest c8708693ce0f
