# Opens a pull request when genai-prices has a newer release than the shipped price list.
# The repository must allow GitHub Actions to create pull requests.
name: Refresh the price list
on:
  schedule:
    - cron: "23 5 * * 1"
  workflow_dispatch:
permissions: {}
concurrency:
  group: refresh-price-list
jobs:
  # This job runs another project's newest code, so it has no right to write.
  generate:
    runs-on: ubuntu-latest
    permissions:
      contents: read
    outputs:
      changed: ${{ steps.compare.outputs.changed }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: "3.13"
      - run: python tasks.py rates
      - id: compare
        run: |
          git diff > "$RUNNER_TEMP/rates.patch"
          if [ -s "$RUNNER_TEMP/rates.patch" ]; then echo changed=true >> "$GITHUB_OUTPUT"; fi
      - if: steps.compare.outputs.changed
        uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: rates
          path: ${{ runner.temp }}/rates.patch

  propose:
    needs: generate
    if: needs.generate.outputs.changed
    runs-on: ubuntu-latest
    permissions:
      actions: write # To start CI, which a push with this job's token does not.
      contents: write
      pull-requests: write
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: rates
          path: ${{ runner.temp }}
      - env:
          GH_TOKEN: ${{ github.token }}
          BRANCH: refresh-price-list
        run: |
          git switch --create "$BRANCH"
          git apply --include=pyproject.toml --include=src/llm_cost_baseline/pricing/price_list.txt \
            "$RUNNER_TEMP/rates.patch"
          git config user.name "github-actions[bot]"
          git config user.email "41898282+github-actions[bot]@users.noreply.github.com"
          title="Refresh the price list"
          body="Written by tasks.py rates from a newer genai-prices. Each changed line is one model."
          git commit --all --message "$title" --message "$body"
          gh auth setup-git
          git push --force origin "$BRANCH"
          if [ -z "$(gh pr list --head "$BRANCH" --json number --jq '.[].number')" ]; then
            gh pr create --head "$BRANCH" --title "$title" --body "$body"
          fi
          gh workflow run ci.yml --ref "$BRANCH"
