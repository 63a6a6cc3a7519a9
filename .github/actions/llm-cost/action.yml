name: LLM cost
description: >-
  Gate saved pytest runs against the LLM cost baseline and comment on the pull request.
  Install pytest-llm-cost-baseline in an earlier step.

inputs:
  runs:
    description: Run files from --llm-cost-save, one path or glob pattern per line.
    default: llm-cost-run.json
  key:
    description: Tells this comment from those of other jobs, such as the legs of a matrix.
    default: ""
  baseline:
    description: A baseline to use instead of the one that the runs were gated with.
    default: ""
  partial:
    description: Set to true to allow missing shards.
    default: "false"
  working-directory:
    description: The folder that holds the project. Other paths are relative to it.
    default: "."
  token:
    description: Needs the permissions contents:read and pull-requests:write.
    default: ${{ github.token }}

outputs:
  verdict:
    description: passed, failed, or incomplete when a baseline test failed.
    value: ${{ steps.comment.outputs.verdict }}
  cost-change-usd:
    description: The change in dollars for one pass of the tests, or unknown.
    value: ${{ steps.comment.outputs.cost-change-usd }}
  headline:
    description: The verdict in a sentence. It holds names from the pull request.
    value: ${{ steps.comment.outputs.headline }}

runs:
  using: composite
  steps:
    - id: comment
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        GITHUB_TOKEN: ${{ inputs.token }}
        RUNS: ${{ inputs.runs }}
        KEY: ${{ inputs.key }}
        BASELINE: ${{ inputs.baseline }}
        PARTIAL: ${{ inputs.partial }}
      run: |
        options=(--key="$KEY")
        if [[ -n $BASELINE ]]; then options+=(--baseline="$BASELINE"); fi
        if [[ $PARTIAL == true ]]; then options+=(--partial); fi
        # RUNS is left unquoted so that it splits, at line ends only, and its patterns expand.
        IFS=$'\r\n'
        llm-cost comment "${options[@]}" -- $RUNS
