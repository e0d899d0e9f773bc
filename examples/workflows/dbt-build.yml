name: dbt
on:
  pull_request:
  # Pull requests can restore the default branch's cache, but not each other's.
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-latest
    env:
      HUNCH_STORE: ${{ github.workspace }}/.hunch/store.duckdb
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: pip install -r requirements.txt # pins hunch-duckdb[dbt]
      - name: Restore the answer store
        uses: actions/cache/restore@v5
        with:
          path: |
            .hunch/store.duckdb
            .hunch/store.duckdb.journal/
          key: hunch-build-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: hunch-build-
      - run: dbt deps
      - name: Build and test
        env:
          TYPESAFE_API_KEY: ${{ secrets.TYPESAFE_API_KEY }}
          HUNCH_MAX_COST: "0.50"
        run: dbt build
      # Answers were paid for even if a check failed or the job was cancelled.
      - name: Save the answer store
        if: always()
        uses: actions/cache/save@v5
        with:
          path: |
            .hunch/store.duckdb
            .hunch/store.duckdb.journal/
          key: hunch-build-${{ github.run_id }}-${{ github.run_attempt }}
