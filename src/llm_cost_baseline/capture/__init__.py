"""Hooks that capture model calls from HTTP clients, recorders and mocks. No pytest imports.

To add a hook, add it to an `INSTALLERS` table. It then runs inside the error boundary of
`boundary.py`, and tests/isolation/test_hooks.py injects faults into it. A hook only stores values:
where a file cannot wait until after the test, use `native_io.py`.

Private interfaces in use. The tests run the real libraries, so they detect a breaking upgrade.

- unittest.mock: `_execute_mock_call`, `_extract_mock_name`, `_mock_name`, `_mock_new_name`,
  `_mock_new_parent`, `_mock_children`, `_mock_call_args`, `_mock_mock_calls`, `_patch`.
- vcrpy: `_path`, `data`, `filter_request`, `play_response`, `append`, `can_play_response_for`.
- cassetter: `_core`, `_security_config`, `_path`, `match`, `record`.
- httpx, httpcore: `_transport`, `Request.stream`, `_sync`, `_async`.
- aiohttp: `_build_url`, `_body`, `ClientResponse.start`.
- botocore: `URLLib3Session.send`, `HierarchicalEmitter.emit`, `Stubber._get_response_handler`.
- The Anthropic and OpenAI SDKs: the retry header, `__api_exclude__`.
- LangChain: `_generate`, `_stream`, `_get_request_payload`.
- LiteLLM: `AnthropicCacheControlHook`, `get_optional_params`, `transform_request`.
- DSPy: `DummyEngine`, `request_kwargs`, and the transports in `_vendor.lm15`.
- CPython: the `posix` or `nt` module.
"""
