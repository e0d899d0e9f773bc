{#
    Wraps a statistic's own SQL with what all of them share: the rows left out, and the reason when there is no value.

    `measure` reads `usable` and gives `_group`, `columns` and `reason` (and `rows`, for a summary). Each group yields
    a row even when nothing in it can be measured, and so does an empty input: no row would mean a passing test.
    Beside a reason, only the columns in `despite_reason` have values. `reads` is as for `_aggregate`, or else `rows`.
#}
{% macro _report(
    graded, measure, columns, group_by_columns, summary=true, yes_no=false, needs_gold=true, order_by=none,
    despite_reason=["provisional"], reads="labels"
) -%}
{%- set counts = ["not_asked", "no_gold", "failed", "invalid"] -%}
{%- set is_usable = "status = 'graded'" if needs_gold else "status in ('graded', 'no_gold')" -%}
with {{ hunch._marked(graded, reads, is_usable, yes_no) }},

measured as (
    {{ measure }}
),

explained as (
    select
        coverage._group,
        {%- for column in columns %}
        case when {{ "true" if column in despite_reason else "measured.reason is null" }} then measured."{{ column }}" end as "{{ column }}",
        {%- endfor %}
        {%- if summary %}
        coalesce(measured."rows", coverage.usable_rows, 0) as "rows",
        {%- for status in counts %}
        {{ "0::bigint" if status == "no_gold" and not needs_gold else "coalesce(coverage." ~ status ~ ", 0)" }} as {{ status }},
        {%- endfor %}
        {%- endif %}
        case
            when coverage._group is null then 'there are no rows'
            when measured._group is null then coalesce(coverage.reason, 'no row has a single gold label')
            else measured.reason
        end as reason
    from (select 1)
    left join coverage on true
    left join measured on measured._group is not distinct from coverage._group and coverage.reason is null
)

select
    {{ hunch._unpack_groups("explained._group", group_by_columns, columns + ["reason"] + (["rows"] + counts if summary else [])) }}
    * exclude (_group)
from explained
order by _group{{ ", " ~ order_by if order_by }}
{%- endmacro %}


{# The CTEs `usable` and `coverage`. The command line shares them between statistics, on an aggregate of what each `reads`. #}
{% macro _marked(graded, reads, is_usable, yes_no) -%}
marked as materialized (
    {{ graded }}
),

usable as not materialized (
    select * from marked where {{ is_usable }}
),

coverage as (
    {{ hunch._coverage("marked", is_usable, yes_no) }}
)
{%- endmacro %}


{% macro _coverage(marked, is_usable, yes_no) -%}
    select
        _group,
        {%- for status in ["not_asked", "no_gold", "failed", "invalid"] %}
        {{ hunch._count("status = '" ~ status ~ "'") }} as {{ status }},
        {%- endfor %}
        {{ hunch._count(is_usable) }} as usable_rows,
        case
            when failed > 0 then {{ hunch._counted("failed", "failed answer") }}
                || ' (' || min(problem) filter (status = 'failed') || ')'
            when invalid > 0 then {{ hunch._counted("invalid", "invalid row") }} || ' (' || min(problem) || ')'
            when not_asked = sum(copies) then 'no row was asked'
            when usable_rows = 0 then 'no row has gold'
            when sum(weight) filter ({{ is_usable }}) = 0 then 'every weight is 0'
            when sum(weight) filter ({{ is_usable }}) not between 1e-100 and 1e100
                then 'the weights are too large or too small to square; rescale them'
            {%- if yes_no %}
            when bool_or(p_yes is null) filter ({{ is_usable }}) then 'it needs a yes/no question'
            {%- endif %}
        end as reason
    from {{ marked }}
    group by _group
{%- endmacro %}


{% macro _counted(count, noun) -%}
    format('{:,} {{ noun }}', {{ count }}) || if({{ count }} = 1, '', 's')
{%- endmacro %}
