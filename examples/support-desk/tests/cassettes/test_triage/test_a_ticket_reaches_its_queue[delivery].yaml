# Synthetic: recorded from a fake provider. No model wrote these replies or counts.
interactions:
- request:
    body: '{"max_tokens":10,"messages":[{"role":"user","content":"Tracking has not
      moved since last week and I leave on Friday."}],"model":"claude-haiku-5-5","system":"Answer
      with the name of the one queue that fits the ticket.\n\ndelivery: late, lost
      or misdirected parcels\nreturns: returns, exchanges, faults and repairs\nbilling:
      charges, refunds, prices and discount codes\nsafety: any injury, fire, leak
      or failure of protective equipment\nother: anything else"}'
    headers:
      accept:
      - application/json
      anthropic-version:
      - '2026-10-21'
      content-type:
      - application/json
    method: POST
    uri: http://127.0.0.1/v1/messages
  response:
    body:
      string: '{"id": "msg_synthetic_000012", "type": "message", "role": "assistant",
        "model": "claude-haiku-5-5", "content": [{"type": "text", "text": "delivery"}],
        "stop_reason": "end_turn", "stop_sequence": null, "usage": {"input_tokens":
        115, "cache_read_input_tokens": 0, "cache_creation_input_tokens": 0, "cache_creation":
        {"ephemeral_5m_input_tokens": 0, "ephemeral_1h_input_tokens": 0}, "output_tokens":
        3, "service_tier": "standard", "inference_geo": "global"}}'
    headers:
      content-length:
      - '455'
      content-type:
      - application/json
    http_version: HTTP/1.1
    status:
      code: 200
      message: OK
version: 1
