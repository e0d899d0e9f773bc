{# Holds the SQL of any one-value statistic to a threshold: a floor if `name` starts with min_, else a ceiling. #}
{% macro check_measured() %}{{ return(adapter.dispatch("check_measured", "hunch")(*varargs, **kwargs)) }}{% endmacro %}
{% macro default__check_measured(measured, name, threshold, group_by_columns=none, spec="PATH", scope="") -%}
{%- if name[:4] not in ["min_", "max_"] -%}{%- do hunch._refuse("a check's name starts with min_ or max_.") -%}{%- endif -%}
{%- do hunch._require("threshold", threshold) -%}
{%- do hunch._refuse_clashes(group_by_columns, ["check", "passed", "limit", "low", "high", "message"]) -%}
{%- set groups = hunch._groups(group_by_columns) -%}
{%- set is_floor = name.startswith("min_") -%}
{%- set judged = "low" if name in ["min_recall", "max_drift"] else "value" -%}
with decided as (
    select
        *,
        {{ hunch._text(name) }} as "check",
        {{ hunch._share("threshold", threshold) }} as "limit",
        {#- The allowance keeps a value that equals its limit from failing on how a sum happened to round. #}
        coalesce(
            reason is null and isfinite({{ judged }})
            and {{ judged }} {{ '>= "limit" - 1e-12' if is_floor else '<= "limit" + 1e-12' }},
            false
        ) as passed
    from (
        select * from ({{ measured }})
        union all by name
        select null::double as low, null::double as high where false
    )
)

select
    {%- for group in groups %}
    {{ group.quoted }},
    {%- endfor %}
    "check",
    passed,
    {{ judged }} as value,
    "limit",
    "rows",
    reason,
    low,
    high,
    not_asked,
    no_gold,
    failed,
    invalid,
    concat(
        "check",
        {%- for group in groups %}
        {{ hunch._text((" [" if loop.first else ", ") ~ group.name ~ "=") }},
        coalesce({{ hunch._shown(group.quoted) }}, 'NULL'){{ ", ']'" if loop.last }},
        {%- endfor %}
        case
            when reason is not null then ' cannot be measured: ' || reason || '; limit '
            else concat(
                ': ',
                {#- More digits when four would look equal to the limit that was missed. #}
                round(decided.{{ judged }}, if(not passed and abs(decided.{{ judged }} - "limit") < 1e-4, 12, 4)),
                {{ hunch._text({"min_recall": " (lower end of the 95% interval)", "max_drift": " (beyond chance)"}.get(name, "")) }},
                if(passed, ' meets', ' is {{ "below" if is_floor else "above" }}'),
                ' the limit '
            )
        end,
        "limit",
        ', on ',
        {{ hunch._counted('"rows"', "recent row" if name == "max_drift" else "row") }},
        if(not_asked > 0, format('; {:,} not asked', not_asked), ''),
        if(no_gold > 0, format('; {:,} without gold', no_gold), ''),
        {%- if name == "max_drift" %}
        '; moved: ' || nullif(moved, ''),
        {%- endif %}
        if(passed, null, {{ hunch._remedy(name, threshold, spec, scope) }})
    ) as message
from decided
order by all
{%- endmacro %}
