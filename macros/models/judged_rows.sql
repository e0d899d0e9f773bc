{#
    A whole query: the rows of `relation`, with the result of `call` in the column `answers`.

    An incremental run gives every row too, and the plugin or a hook deletes the old ones, so the model equals a full
    refresh. It copies answers that the model already holds, so it pays for none of them again even without the store.

    It knows them by `<answers>_fingerprint`: 64 characters for the spec, the engines and the call's arguments, and
    then a hash of the answers, so that any which the model has edited are not copied.

    Under `on_change: new_rows_only`, a row takes back its earlier fingerprint if the spec's shape (characters 1 to 8)
    is the same and its wording (17 to 32) is not. Its answers are then copied like any others. `reask` is SQL that is
    true for the rows which must have today's.
#}
{% macro judged_rows(relation, call, answers="answers", reask="false") %}
    {{- return(adapter.dispatch("judged_rows", "hunch")(relation, call, answers, reask)) -}}
{% endmacro %}

{% macro default__judged_rows(relation, call, answers, reask) %}
{%- set fingerprint = answers ~ "_fingerprint" -%}
{%- set keys = hunch._listed(config.get("unique_key")) -%}
{%- set batched = config.get("incremental_strategy") == "microbatch" -%}
{{- hunch._skip_static_analysis() -}}
{{- config(post_hook=["{{ hunch._delete_departed_rows() }}", "{{ hunch._mark_stale_rows() }}"]) if not execute -}}
{%- if execute and config.get("materialized") == "incremental" -%}
    {%- if not keys and not batched -%}
        {%- do hunch._refuse("judged_rows replaces rows that are judged again, so the model needs a `unique_key`.") -%}
    {%- elif config.get("incremental_strategy") == "append" -%}
        {%- do hunch._refuse("with incremental_strategy='append', a row's old answers would stay beside its new ones.") -%}
    {%- elif config.get("on_schema_change") not in ["sync_all_columns", "fail"] -%}
        {%- do hunch._refuse("set on_schema_change='sync_all_columns' on this model, or a new column would be dropped.") -%}
    {%- elif config.get("full_refresh") is false and (config.get("incremental_predicates") or config.get("predicates")) -%}
        {%- do hunch._refuse("with full_refresh=false, rows outside `incremental_predicates` would be added twice.") -%}
    {%- endif -%}
{%- endif -%}
{%- set called = hunch._called(call) if execute and flags.INTROSPECT is not false else none -%}
{%- if called and not call.rstrip().endswith(")") -%}
    {%- do hunch._refuse("give judged_rows the call alone, and pick fields from its result afterwards.") -%}
{%- endif -%}
{%- set incremental = called and model.resource_type == "model" and is_incremental() -%}
{%- set copies = incremental and hunch._holds_answers(called["example"], answers) -%}
{%- set marks = called and "new_rows_only" in called["on_change"] -%}
{%- set added = [answers, fingerprint] + ([answers ~ "_stale"] if marks else []) -%}
{%- set answers_hash = "left(md5(to_json([" ~ answers ~ "])::varchar), 8)" -%}
{%- set clash = "hunch: " ~ relation ~ " already has a column " ~ added | join(" or ")
    ~ ". Give judged_rows another name, such as answers='more_answers'." -%}
{%- if incremental and not batched and hunch._is_whole(relation) %}
/* hunch: replaces every row */
{%- endif %}
{%- if marks %}
/* hunch: {{ "keeps" if copies else "marks" }} stale {{ answers }} beside {{ called["today"] }} */
{%- endif %}
{{- hunch._freeze(called["today"], answers) if called and "freeze" in called["on_change"] else "" }}
with {{ "unmatched" if marks and copies else "candidates" }} as (
    select
        * exclude (_hunch),
        {{ called["fingerprint"] if called else "null::varchar" }} as _hunch_asked
    from (select *, null as _hunch from {{ relation }})
    where if(
        json_array_length(json_array(
            *columns(lambda name: list_contains({{ hunch._texts(added | map("lower") | list + ["_hunch"]) }}, lower(name)))
        )) > 1,
        error({{ hunch._text(clash) }}),
        true
    )
    {%- for key in keys if config.get("materialized") == "incremental" %}
    and if({{ key }} is null, error({{ hunch._text("hunch: the unique_key " ~ key ~ " is NULL in a row") }}), true)
    {%- endfor %}
),

{% if marks and copies -%}
{%- set key = "json_array(" ~ (("(" ~ keys | join(")::varchar, (") ~ ")::varchar") if keys else "") ~ ")::varchar" -%}
earlier as (
    select {{ key }} || substr({{ fingerprint }}, 33, 32) as _hunch_row, min(left({{ fingerprint }}, 64)) as _hunch_was
    from {{ this }}
    where left({{ fingerprint }}, 8) = '{{ called["today"][:8] }}'
        and substr({{ fingerprint }}, 17, 16) != '{{ called["today"][16:] }}'
        and substr({{ fingerprint }}, 65) = {{ answers_hash }}
    group by all
),

candidates as (
    select unmatched.* replace (if(_hunch_was is null or ({{ reask }}), _hunch_asked, _hunch_was) as _hunch_asked)
    from unmatched left join earlier on _hunch_row = {{ key }} || right(_hunch_asked, 32)
),

{% endif -%}
{% if copies -%}
kept as (
    select left({{ fingerprint }}, 64) as _hunch_asked, any_value({{ answers }}) as {{ answers }}
    from (select {{ hunch._upgraded(fingerprint, called["today"], answers_hash) }} as {{ fingerprint }}, {{ answers }} from {{ this }})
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
    {%- if marks %}
    not starts_with(_hunch_asked, '{{ called["today"] }}') as {{ answers }}_stale,
    {%- endif %}
    {{ answers }}
from judged
{%- endmacro %}


{#
    SQL for a call's `fingerprint` and for an `example` of its type, with its spec's `on_change` and its fingerprint
    `today`. None for the answers that a unit test supplies.
#}
{% macro _called(call) %}
    {%- if call.lstrip().startswith("/* hunch: ") -%}
        {%- set about = fromjson(call.split("/* hunch: ")[1].split(" */")[0]) -%}
        {%- do return({
            "fingerprint": about["fingerprint"],
            "example": "null::" ~ about["type"],
            "on_change": about["on_change"],
            "today": about["today"],
        }) -%}
    {%- endif -%}
    {%- set name = call.split("(")[0] | trim | replace('"', "") -%}
    {%- set about = hunch._from_plugin("hunch_functions").get(name | lower) if hunch._has_plugin() else none -%}
    {%- set arguments = "(" ~ call.split("(")[1:] | join("(") -%}
    {%- do return({
        "fingerprint": '"' ~ name ~ '_fingerprint"' ~ arguments,
        "example": '"' ~ name ~ '"(' ~ (["null"] * about["arity"]) | join(", ") ~ ")",
        "on_change": about["on_change"],
        "today": about["today"],
    } if about else none) -%}
{% endmacro %}


{#
    Without the plugin, a hook deletes the rows that the query no longer gives. `hunch fill` lists the models that
    do not choose their own rows with is_incremental(), because a hook cannot read the macros that a model calls.
#}
{% macro _delete_departed_rows() %}
    {%- if execute and "/* hunch: replaces every row */" in (model.compiled_code or "") and not hunch._has_plugin() -%}
        {%- set whole = hunch._read_published("whole-models") or {} -%}
        {%- if whole.get(model.unique_id) == model.checksum.checksum -%}
            {%- set key = hunch._pack_groups(config.get("unique_key")) -%}
            delete from {{ this }} where {{ key }} not in (select {{ key }} from (
                {{ model.compiled_code }}
            ))
        {%- endif -%}
    {%- endif -%}
{% endmacro %}


{#
    SQL for a fingerprint in today's form. Those of 0.1.0 have 80 characters: 16 of the spec's version, 32 for the
    arguments, and no hash of the answers. So they count only in a model with no `select` that could have edited those.
#}
{% macro _upgraded(fingerprint, today, answers_hash) %}
    {%- if "-" in (today or "-") or "select" in (model.raw_code or "select") | lower -%}
        {{ fingerprint }}
    {%- else -%}
        if(length({{ fingerprint }}) = 80 and starts_with({{ fingerprint }}, '{{ today[8:16] }}'),
            '{{ today }}' || substr({{ fingerprint }}, 17, 32) || {{ answers_hash }}, {{ fingerprint }})
    {%- endif -%}
{% endmacro %}


{# Whether the model has fingerprints, and answers of the type that the function now returns. #}
{% macro _holds_answers(example, answers) %}
    {%- set held = run_query(
        "select count(*) from (describe " ~ this ~ ") where lower(column_name) = " ~ hunch._text(answers | lower ~ "_fingerprint")
        ~ " or lower(column_name) = " ~ hunch._text(answers | lower)
        ~ " and column_type = typeof(" ~ example ~ ")"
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
