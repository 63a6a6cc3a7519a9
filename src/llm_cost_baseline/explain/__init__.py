"""What-if analysis for `llm-cost explain` and `llm-cost price`. No rule depends on it."""
