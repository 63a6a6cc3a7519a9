# The trusted half of fork-gate.yml. It must be on the default branch, and it checks out and
# installs only that branch. From the pull request it takes one file, as data.
name: LLM cost comment
on:
  workflow_run: # zizmor: ignore[dangerous-triggers] runs no code from the pull request
    workflows: [LLM cost]
    types: [completed]
permissions: {}
concurrency:
  group: llm-cost-${{ github.event.workflow_run.head_repository.id }}-${{ github.event.workflow_run.head_branch }}
jobs:
  comment:
    if: >-
      github.event.workflow_run.event == 'pull_request' &&
      contains(fromJSON('["success", "failure"]'), github.event.workflow_run.conclusion)
    runs-on: ubuntu-latest
    permissions:
      actions: read
      contents: read
      pull-requests: write
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: "3.13"
      - run: pip install -r requirements-dev.txt
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: llm-cost-run
          path: ${{ runner.temp }}/llm-cost
          run-id: ${{ github.event.workflow_run.id }}
          github-token: ${{ github.token }}
      # Exit code 1 is a failing verdict, which the gate's own check already shows.
      - run: llm-cost comment "$RUNNER_TEMP/llm-cost/llm-cost-run.json" || test $? -eq 1
        env:
          GITHUB_TOKEN: ${{ github.token }}
