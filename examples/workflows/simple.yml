# Gate every pull request and comment on it. requirements-dev.txt installs the plugin.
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
      pull-requests: write
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          fetch-depth: 0 # The history shows source lines and inherited changes.
          persist-credentials: false
      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: "3.13"
      - run: pip install -r requirements-dev.txt
      - run: pytest --llm-cost-baseline --llm-cost-comment
        env:
          GITHUB_TOKEN: ${{ github.token }}
