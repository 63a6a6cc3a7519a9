# Written by `pytest --llm-cost-update`. Review it like code.
# A call without token counts was mocked, and is priced by the size of its request.
format: 3
prompts:
  summary system:
  - part: system[0]
    content: 48 tokens, 39 words, digest 98327c99d962, word order 6f57, asks for 60 words
requests:
  summary:
    model: claude-haiku-4-5
    provider: anthropic
    system: summary system
    provider_added_tokens: 4
features:
  summary:
    test_summary.py::test_a_ticket_is_summarised:
    - request: summary
      messages:
      - user message: 10 tokens, 6 words, digest ee1e50d54f4f
