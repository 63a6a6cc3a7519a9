# For forks and Dependabot, whose token cannot comment. This half runs their code with no
# write access and saves the run; fork-comment.yml posts it.
name: LLM cost
on:
  pull_request:
  merge_group:
permissions: {}
jobs:
  gate:
    runs-on: ubuntu-latest
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          fetch-depth: 0 # The history shows source lines and inherited changes.
          persist-credentials: false
      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: "3.13"
      - run: pip install -r requirements-dev.txt
      - run: pytest --llm-cost-baseline --llm-cost-save=llm-cost-run.json
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: llm-cost-run
          path: llm-cost-run.json
          if-no-files-found: error
