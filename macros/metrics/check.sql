{# Measures a statistic and holds it to a threshold. `name` is its generic test's: min_ or max_, then its macro. #}
{% macro check() %}{{ return(adapter.dispatch("check", "hunch")(*varargs, **kwargs)) }}{% endmacro %}
{% macro default__check(
    relation, name, threshold, answer=none, gold=none, p_yes=none, weight=none, group_by_columns=none, labels=none,
    key=none, act=none, rule=none, review=none, recent=none, spec="PATH", scope=""
) %}
    {#- In dbt 2, `in` finds nothing in a package. -#}
    {%- if not ((hunch["test_" ~ name] is defined) if hunch._is_dbt_2() else "test_" ~ name in hunch) -%}
        {#- While dbt parses a user's generic test, it offers only the macros that are called by name. -#}
        {%- do hunch._refuse("there is no check called `" ~ name ~ "`.") if execute else return("") -%}
    {%- endif -%}
    {%- set given = {} -%}
    {%- for argument, value in {
        "answer": answer, "gold": gold, "p_yes": p_yes, "weight": weight, "group_by_columns": group_by_columns,
        "labels": labels, "key": key, "act": act, "rule": rule, "recent": recent,
    }.items() if value is not none -%}
        {%- do given.update({argument: value}) -%}
    {%- endfor -%}
    {%- if name == "min_accuracy" and review is not none -%}
        {%- if given.pop("group_by_columns", none) -%}{%- do hunch._refuse("`review` cannot be grouped.") -%}{%- endif -%}
        {#- An audit that no longer counts cannot vouch for the rows, but a failure that it found stands. -#}
        {%- set measured -%}
            select * replace (coalesce(reason, if(
                provisional + 1e-12 < {{ hunch._share("threshold", threshold) }}
                    and value + 1e-12 >= {{ hunch._share("threshold", threshold) }},
                'the last audit puts it at ' || round(provisional, 4) || ', and newer rows await `hunch review`', null
            )) as reason)
            from ({{ hunch.estimated_accuracy(relation, review=review, **given) }})
        {%- endset -%}
    {%- else -%}
        {%- if review is not none -%}{%- do given.update({"gold": hunch.reviewed_gold(gold, review)}) -%}{%- endif -%}
        {%- set measured = hunch[name[4:]](relation, **given) -%}
    {%- endif -%}
    {{- hunch.check_measured(measured, name, threshold, group_by_columns, spec, scope) -}}
{% endmacro %}
