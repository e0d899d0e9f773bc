{#
    For each question, how often reviewers agree on the texts that several of them saw. Each reviewer's last verdict
    counts. One that settled a disagreement does not, because it was given knowing the others.
#}
{% macro reviewer_agreement() %}{{ return(adapter.dispatch("reviewer_agreement", "hunch")(*varargs, **kwargs)) }}{% endmacro %}
{% macro default__reviewer_agreement(reviews) -%}
with votes as (
    select
        qid,
        state_hash,
        arg_max(
            if(verdict in ('ambiguous', 'needs_context'), [], list_sort(string_split(lower(trim(label)), '|'))), line
        ) as label
    from {{ reviews }}
    where verdict <> 'skipped' and kind <> 'contested'
    group by qid, state_hash, lower(reviewer)
),

shared as (
    select qid, count(distinct label) = 1 as is_unanimous from votes group by qid, state_hash having count(*) > 1
)

select qid as question, count(*) as texts, count(*) filter (is_unanimous) as agreed, agreed / texts as value
from shared
group by qid
order by qid
{%- endmacro %}
