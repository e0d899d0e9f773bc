{#
    A whole query: the rows of `relation`, with the result of `call` in the column `answers`.

    An incremental run gives every row too, and the plugin deletes the old ones, so the model equals a full refresh.
    It copies answers that the model already holds, so it pays for none of them again even without the store.

    It knows them by `<answers>_fingerprint`: 64 characters for the spec, the engines and the call's arguments, and
    then a hash of the answers, so that any which the model has edited are not copied.
#}
{% macro judged_rows(relation, call, answers="answers") %}
    {{- return(adapter.dispatch("judged_rows", "hunch")(relation, call, answers)) -}}
{% endmacro %}

{% macro default__judged_rows(relation, call, answers) %}
{%- set fingerprint = answers ~ "_fingerprint" -%}
{%- set keys = hunch._listed(config.get("unique_key")) -%}
{%- if execute and config.get("materialized") == "incremental" -%}
    {%- if not keys -%}
        {%- do hunch._refuse("judged_rows replaces rows that are judged again, so the model needs a `unique_key`.") -%}
    {%- elif config.get("incremental_strategy") == "append" -%}
        {%- do hunch._refuse("with incremental_strategy='append', a row's old answers would stay beside its new ones.") -%}
    {%- elif config.get("on_schema_change") not in ["sync_all_columns", "fail"] -%}
        {%- do hunch._refuse("set on_schema_change='sync_all_columns' on this model, or a new column would be dropped.") -%}
    {%- elif config.get("full_refresh") is false and (config.get("incremental_predicates") or config.get("predicates")) -%}
        {%- do hunch._refuse("with full_refresh=false, rows outside `incremental_predicates` would be added twice.") -%}
    {%- endif -%}
{%- endif -%}
{#- A unit test may replace the call with answers of its own, which have no fingerprint. -#}
{%- set called = modules.re.match('(?s)\\s*"?(\\w+)"?\\s*(\\(.*)', call) -%}
{%- set arity = hunch._from_plugin("hunch_arities").get(called[1] | lower)
    if called and execute and flags.INTROSPECT is not false else none -%}
{%- if arity and not call.rstrip().endswith(")") -%}
    {%- do hunch._refuse("give judged_rows the call alone, and pick fields from its result afterwards.") -%}
{%- endif -%}
{%- set incremental = arity and model.resource_type == "model" and is_incremental() -%}
{%- set copies = incremental and hunch._holds_answers_of(called[1], arity, answers) -%}
{%- set answers_hash = "left(md5(to_json([" ~ answers ~ "])::varchar), 8)" -%}
{%- set clash = "hunch: " ~ relation ~ " already has a column " ~ answers ~ " or " ~ fingerprint
    ~ ". Give judged_rows another name, such as answers='more_answers'." -%}
{%- if incremental and hunch._is_whole(relation) %}
/* hunch: replaces every row */
{%- endif %}
with candidates as (
    select
        * exclude (_hunch),
        {{ '"' ~ called[1] ~ '_fingerprint"' ~ called[2] if arity else "null::varchar" }} as _hunch_asked
    from (select *, null as _hunch from {{ relation }})
    where if(
        json_array_length(json_array(
            *columns(lambda name: list_contains({{ hunch._texts([answers | lower, fingerprint | lower, "_hunch"]) }}, lower(name)))
        )) > 1,
        error({{ hunch._text(clash) }}),
        true
    )
    {%- for key in keys if config.get("materialized") == "incremental" %}
    and if({{ key }} is null, error({{ hunch._text("hunch: the unique_key " ~ key ~ " is NULL in a row") }}), true)
    {%- endfor %}
),

{% if copies -%}
kept as (
    select left({{ fingerprint }}, 64) as _hunch_asked, any_value({{ answers }}) as {{ answers }}
    from {{ this }}
    where substr({{ fingerprint }}, 65) = {{ answers_hash }}
    group by all
),

judged as (
    select *, {{ call }} as {{ answers }} from (from candidates anti join kept using (_hunch_asked))
    union all
    select * from candidates join kept using (_hunch_asked)
)
{%- else -%}
judged as (
    select *, {{ call }} as {{ answers }} from candidates
)
{%- endif %}

{# A row with a failed answer gets no fingerprint, so the next run asks again. -#}
select
    * exclude (_hunch_asked, {{ answers }}),
    if(contains(to_json({{ answers }})::varchar, '"label":null'), null, _hunch_asked || {{ answers_hash }}) as {{ fingerprint }},
    {{ answers }}
from judged
{%- endmacro %}


{# Whether the model has fingerprints, and answers of the type that the function now returns. #}
{% macro _holds_answers_of(function, arity, answers) %}
    {%- set held = run_query(
        "select count(*) from (describe " ~ this ~ ") where lower(column_name) = " ~ hunch._text(answers | lower ~ "_fingerprint")
        ~ " or lower(column_name) = " ~ hunch._text(answers | lower)
        ~ ' and column_type = typeof("' ~ function ~ '"(' ~ (["null"] * arity) | join(", ") ~ "))"
    ) -%}
    {%- do return(held.rows[0][0] == 2) -%}
{% endmacro %}


{# False where this run sees only some of the model's rows, or the model holds history that a refresh would lose. #}
{% macro _is_whole(relation) %}
    {%- do return(not (
        config.get("full_refresh") is false
        or this | string in relation | string
        or invocation_args_dict.get("empty")
        or invocation_args_dict.get("sample")
    )) -%}
{% endmacro %}
