name: hunch
version: 0.2.0
config-version: 2
require-dbt-version: ">=1.10.0"

macro-paths: [macros]
# dbt would otherwise run any .sql file among the Python tests in every project that installs this one.
test-paths: [macros/none]
