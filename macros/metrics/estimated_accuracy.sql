{#
    Accuracy corrected by reviews once they allow it. Until then it is plain accuracy, and `missing` says why.
    Without an answer key there is no such fallback, because rows picked for review are not a fair sample.
#}
{% macro estimated_accuracy() %}{{ return(adapter.dispatch("estimated_accuracy", "hunch")(*varargs, **kwargs)) }}{% endmacro %}
{% macro default__estimated_accuracy(
    relation, answer=none, gold=none, p_yes=none, weight=none, labels=none, key=none, review="review"
) -%}
{%- set shared = {"answer": answer, "p_yes": p_yes, "weight": weight, "labels": labels, "key": key} -%}
with corrected as materialized (
    select *, reason is null or starts_with(reason, 'no answer key') as stands
    from ({{ hunch.reviewed_accuracy(
        relation, gold=gold, review="(" ~ review ~ ").label", kind="(" ~ review ~ ").kind",
        verdict="(" ~ review ~ ").verdict", drawn_from=hunch._drawn_from("(" ~ review ~ ")"), **shared
    ) }})
)

select * exclude (stands), 'reviews' as basis from corrected where stands
union all by name
select plain.*, 'gold' as basis, corrected.reason as missing, corrected.provisional
from ({{ hunch.accuracy(relation, gold=hunch.reviewed_gold(gold, review), **shared) }}) as plain, corrected
where not stands
{%- endmacro %}
