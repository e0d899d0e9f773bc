support:
  target: dev
  outputs:
    dev:
      type: duckdb
      path: support.duckdb
      plugins:
        # Each spec in hunch/ becomes a SQL function.
        - module: dbt_hunch
          config:
            max_cost: 0.05 # Dollars for one dbt command. The local model spends none.
