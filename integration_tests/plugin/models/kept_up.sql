{{ config(materialized='incremental', unique_key='id', on_schema_change='sync_all_columns') }}

{{ hunch.judged_rows(ref('staged'), triage(subject='subject', body='body')) }}
