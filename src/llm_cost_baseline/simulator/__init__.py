"""The simulated provider behind the `llm_simulator` fixture.

Private interfaces in use: httpx's `_transport_for_url`, aiohttp's `_request` and `ClientResponse`
fields, botocore's `_get_connection_manager` and `_credentials`, Anthropic's `_validate_headers`,
gRPC's `_method`, the Agents SDK's `_exporter`, LiteLLM's `rust_bridge.catalog`, `http.client`'s
`_send_output`, and `re._parser`.
"""
