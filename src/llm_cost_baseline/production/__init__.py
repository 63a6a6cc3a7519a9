"""`llm-cost compare`: the baseline against production usage."""
