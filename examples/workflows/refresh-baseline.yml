# After each merge, store savings, new tests and removed tests in the baseline. This also accepts
# increases within the tolerance. The branch's rules must let this workflow push.
name: Refresh the LLM cost baseline
on:
  push:
    branches: [main]
concurrency:
  group: llm-cost-refresh
  cancel-in-progress: true
permissions: {}
jobs:
  refresh:
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: "3.13"
      - run: pip install -r requirements-dev.txt
      # A regression on the branch stops the job here, so it is never accepted unseen.
      - run: pytest --llm-cost-baseline --llm-cost-save="$RUNNER_TEMP/llm-cost-run.json"
      - run: llm-cost update --prune "$RUNNER_TEMP/llm-cost-run.json"
      # Only this step holds the token, so the tests never see it.
      - name: Commit the baseline
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          git add llm-cost-baseline.yaml
          if git diff --cached --quiet; then exit 0; fi
          git config user.name "github-actions[bot]"
          git config user.email "41898282+github-actions[bot]@users.noreply.github.com"
          git commit -m "Refresh the LLM cost baseline"
          git -c credential.helper='!gh auth git-credential' push origin "HEAD:$GITHUB_REF"
