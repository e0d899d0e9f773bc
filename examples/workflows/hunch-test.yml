name: judgments
on:
  pull_request:
  # Pull requests can restore the default branch's cache, but not each other's.
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    env:
      HUNCH_STORE: ${{ github.workspace }}/.hunch/store.duckdb
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0 # hunch diff reads the base branch
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: pip install -r requirements.txt # pins hunch-duckdb
      - name: Restore the answer store
        uses: actions/cache/restore@v5
        with:
          path: |
            .hunch/store.duckdb
            .hunch/store.duckdb.journal/
          key: hunch-test-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: hunch-test-
      - name: Test
        env:
          TYPESAFE_API_KEY: ${{ secrets.TYPESAFE_API_KEY }}
        run: hunch test hunch/ --max-cost 0.50
      - name: Compare with the base branch
        if: ${{ !cancelled() && github.event_name == 'pull_request' }}
        env:
          TYPESAFE_API_KEY: ${{ secrets.TYPESAFE_API_KEY }}
        run: >-
          hunch diff hunch/ --against "git:origin/$GITHUB_BASE_REF"
          --fail-on-regression --max-drop 0.02 --gold-only --max-cost 0.50
      # Answers were paid for even if a check failed or the job was cancelled.
      - name: Save the answer store
        if: always()
        uses: actions/cache/save@v5
        with:
          path: |
            .hunch/store.duckdb
            .hunch/store.duckdb.journal/
          key: hunch-test-${{ github.run_id }}-${{ github.run_attempt }}
