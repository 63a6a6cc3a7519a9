# Cassettes cannot show a change on the provider's side, such as a repointed model alias. This
# calls the real API each night, against a baseline of its own, and stops at $5.
name: LLM cost, live
on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:
permissions: {}
concurrency: llm-cost-live
jobs:
  live:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    environment: llm-live
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: "3.13"
      - run: pip install -r requirements-dev.txt
      - run: >-
          pytest --disable-recording --llm-cost-baseline --llm-cost-file=llm-cost-live.yaml
          --llm-cost-max-spend=5 --llm-cost-save=llm-cost-run.json
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
      # Each night's run is one more sample for "llm-cost update".
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: llm-cost-run
          path: llm-cost-run.json
