"""`python -m llm_cost_baseline`, for where the `llm-cost` script is not on the path."""

from llm_cost_baseline.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
