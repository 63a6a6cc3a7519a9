"""Hooks on HTTP clients. Each runs outside recorders and mocks, and inside SDK retries."""
