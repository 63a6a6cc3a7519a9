# Start this by hand on a branch to accept its costs. A push made with the workflow's token
# starts no other workflow, so push again or reopen the pull request to run its checks.
name: Update the LLM cost baseline
on:
  workflow_dispatch:
permissions: {}
jobs:
  update:
    if: github.ref_type == 'branch'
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
      - run: pytest --llm-cost-update --llm-cost-prune
      # Only this step holds the token, so the tests never see it.
      - name: Commit the baseline
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          git add llm-cost-baseline.yaml
          if git diff --cached --quiet; then exit 0; fi
          git config user.name "github-actions[bot]"
          git config user.email "41898282+github-actions[bot]@users.noreply.github.com"
          git commit -m "Update the LLM cost baseline"
          git -c credential.helper='!gh auth git-credential' push origin "HEAD:$GITHUB_REF"
