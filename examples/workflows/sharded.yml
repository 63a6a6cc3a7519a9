# Four shards measure, and one job gives the verdict and comments for all of them.
# Add "gate" to the required checks. requirements-dev.txt also installs pytest-split.
name: LLM cost
on:
  pull_request:
  merge_group:
permissions: {}
jobs:
  test:
    runs-on: ubuntu-latest
    permissions:
      contents: read
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          fetch-depth: 0 # The history shows source lines and inherited changes.
          persist-credentials: false
      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: "3.13"
      - run: pip install -r requirements-dev.txt
      - run: pytest --splits 4 --group "$SHARD" --llm-cost --llm-cost-save="llm-cost-run-$SHARD.json"
        env:
          SHARD: ${{ matrix.shard }}
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: llm-cost-run-${{ matrix.shard }}
          path: llm-cost-run-${{ matrix.shard }}.json
          if-no-files-found: error
          overwrite: true
  gate:
    needs: test
    # A skipped job counts as a passed check, so this one runs even if a shard is lost.
    if: always()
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
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: llm-cost-run-*
          merge-multiple: true
      - run: llm-cost comment llm-cost-run-*.json
        env:
          GITHUB_TOKEN: ${{ github.token }}
