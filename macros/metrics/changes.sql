{# One row for each key in either of two sets of answers, saying what changed. #}
{% macro changes() %}{{ return(adapter.dispatch("changes", "hunch")(*varargs, **kwargs)) }}{% endmacro %}
{% macro default__changes(
    old, new, key=none, answer=none, gold=none, p_yes=none, weight=none, group_by_columns=none, labels=none,
    old_answer=none, margin=none, old_margin=none, old_label_p=none
) -%}
{%- set columns = [
    "row_key", "status", "old_label", "new_label", "old_p", "new_p", "old_route", "new_route", "gold",
    "old_correct", "new_correct", "flipped", "change", "noise", "shift", "weight", "problem",
] -%}
select
    {{ hunch._unpack_groups("_group", group_by_columns, columns) }}
    {{ columns | join(", ") }}
from ({{ hunch._paired(old, new, key, answer, gold, p_yes, weight, group_by_columns, labels, old_answer, margin, old_margin, old_label_p) }})
{%- endmacro %}
