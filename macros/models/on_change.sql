{#
    Refuses to build a model whose table was last built from another spec. Commands that only compile it get a comment
    instead, so that `hunch cost` can price the change and `hunch fill` can refuse it.
#}
{% macro _freeze(today, answers) %}
    {%- set is_table = model.resource_type == "model" and config.get("materialized") in ["incremental", "table"] -%}
    {%- if not is_table or var("hunch_allow_change", false) | string | lower == "true" or not load_relation(this) -%}
        {%- do return("") -%}
    {%- endif -%}
    {#- The fingerprints of 0.1.0 have 80 characters, and start with the spec's version. -#}
    {%- set start = "if(length(" ~ answers ~ "_fingerprint) = 80, '" ~ (today or "")[8:16] ~ "', '" ~ today ~ "')" -%}
    {%- set changed = run_query(
        "select count(*) > 0 and not bool_or(starts_with(" ~ answers ~ "_fingerprint, " ~ start ~ "))"
        ~ " from (from " ~ this ~ " union all by name select null::varchar as " ~ answers ~ "_fingerprint,"
        ~ " false as " ~ answers ~ "_stale) where " ~ answers ~ "_fingerprint is not null and " ~ answers ~ "_stale is not true"
    ).rows[0][0] -%}
    {%- if changed and flags.WHICH in ["run", "build", "retry"] -%}
        {%- do hunch._refuse(
            "the spec has on_change: freeze, and has changed since " ~ model.name ~ " was built; nothing asked. "
            ~ "`hunch cost` gives the price. To go ahead, pass --vars '{hunch_allow_change: true}'."
        ) -%}
    {%- endif -%}
    {%- do return("\n/* hunch: frozen */" if changed else "") -%}
{% endmacro %}


{# A hook for the rows that a run does not write, such as earlier batches and rows that have left the relation. #}
{% macro _mark_stale_rows() %}
    {#- dbt 2 gives a batch's SQL only as `compiled_code`. -#}
    {%- set code = (model.compiled_code or compiled_code or "") if execute and config.get("materialized") == "incremental" else "" -%}
    {%- for comment in (code | replace("/* hunch: keeps stale ", "/* hunch: marks stale ")).split("/* hunch: marks stale ")[1:] -%}
        {%- set words = comment.split(" ") -%}
        {%- set mark, fingerprint = words[0] ~ "_stale", words[0] ~ "_fingerprint" -%}
        {%- set held = run_query(
            "select count(*) from (describe " ~ this ~ ") where lower(column_name) in ('" ~ mark | lower ~ "', '" ~ fingerprint | lower ~ "')"
        ) -%}
        {%- if held.rows[0][0] == 2 -%}
            {%- set stale = "(not starts_with(" ~ fingerprint ~ ", '" ~ words[2] ~ "'))" -%}
            update {{ this }} set {{ mark }} = {{ stale }} where {{ fingerprint }} is not null and {{ mark }} is distinct from {{ stale }};
        {%- endif -%}
    {%- endfor -%}
{% endmacro %}
