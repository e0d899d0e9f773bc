{# Each row with its gold read and its answer marked: what every statistic is computed from. #}
{% macro graded() %}{{ return(adapter.dispatch("graded", "hunch")(*varargs, **kwargs)) }}{% endmacro %}
{% macro default__graded(
    relation, answer=none, gold=none, p_yes=none, weight=none, group_by_columns=none, labels=none, key=none,
    act=none
) -%}
{%- set columns = ["row_key", "status", "label", "p", "route", "p_yes", "score", "gold", "correct", "weight", "problem"] -%}
select
    {{ hunch._unpack_groups("_group", group_by_columns, columns) }}
    {{ columns | join(", ") }}
from ({{ hunch._graded(relation, answer, gold, p_yes, weight, group_by_columns, labels, key, act, needs_gold=false) }})
{%- endmacro %}
