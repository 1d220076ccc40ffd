name: nightly

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:
    inputs:
      seed:
        description: The seed of a night to repeat
        required: false

permissions:
  contents: read

jobs:
  seed:
    runs-on: ubuntu-24.04
    outputs:
      seed: ${{ steps.choose.outputs.seed }}
    steps:
      - id: choose
        env:
          GIVEN: ${{ inputs.seed }}
        run: echo "seed=${GIVEN:-$SRANDOM}" | tee -a "$GITHUB_OUTPUT" "$GITHUB_STEP_SUMMARY"

  shard:
    needs: seed
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    env:
      SEED: ${{ needs.seed.outputs.seed }}
      SHARD: ${{ matrix.shard }}
      SHARDS: ${{ strategy.job-total }}
    steps:
      - uses: actions/checkout@v7
      - run: ci/setup --cross --dev
      - run: >-
          .venv/bin/python ci/nightly.py run --seed "$SEED" --shard "$SHARD/$SHARDS" --scale 4
          --json "shard-$SHARD.json" --out "failures-$SHARD"
      - if: always()
        uses: actions/upload-artifact@v7
        with:
          name: shard-${{ matrix.shard }}
          path: |
            shard-*.json
            failures-*/

  grid:
    needs: shard
    if: always()
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v7
      - run: python3 -m venv .venv && .venv/bin/pip install --constraint ci/constraints.txt --editable .
      - uses: actions/download-artifact@v8
        with:
          pattern: shard-*
          merge-multiple: true
      - run: .venv/bin/python ci/nightly.py merge shard-*.json --json grid.json --html grid.html
      - if: always()
        uses: actions/upload-artifact@v7
        with:
          name: grid
          path: grid.*
