{# Checks across the segments of a spec's `by`. Each gives one row, shaped as `check` gives it. #}

{# A segment's name. Blank and NULL are one segment. Names that redaction masks are numbered, to keep them apart. #}
{% macro _segment(value, shown) -%}
    {%- set name = hunch._cell(value) -%}
    {%- if shown != value -%}
        {%- set name = "if(" ~ shown ~ " = " ~ value ~ ", " ~ name ~ ", " ~ shown ~ " || ' #' || dense_rank() over (order by " ~ name ~ "))" -%}
    {%- endif -%}
    coalesce({{ name }}, '(empty)')
{%- endmacro %}


{#
    The rows of `checks`, which is grouped by `segment`, as one check that passes if they all do. `sizes` counts each
    segment's asked rows: one with fewer than `min_rows` is left out.
#}
{% macro _every_segment(checks, sizes, by, min_rows) -%}
with counted as (
    select *, asked >= {{ min_rows }} as is_checked, abs(value - "limit") as distance
    from ({{ checks }}) left join ({{ sizes }}) using (segment)
),

ranked as (
    select
        *,
        count(if(is_checked, 1, null)) over () as segments,
        count(if(is_checked and not passed, 1, null)) over () as missing,
        count(if(not is_checked and asked > 0, 1, null)) over () as small,
        array_to_string((list({{ hunch._shown("segment") }} order by segment) filter (is_checked and not passed) over ())[:10], ', ') as names
    from counted
    {#- The one that is shown is the furthest past the limit, or else the nearest to it. #}
    qualify row_number() over (order by is_checked desc nulls last, passed, if(passed, distance, -distance) nulls last, segment) = 1
)

select
    * exclude (segment, asked, is_checked, distance, segments, missing, small, names) replace (
        "check" || {{ hunch._text(" by " ~ by) }} as "check",
        passed and segments > 0 as passed,
        concat(
            "check", {{ hunch._text(" by " ~ by) }},
            case
                when segments = 0 then ' cannot be measured: no segment has ' || {{ hunch._counted(min_rows, "asked row") }}
                when missing = 0 then ': met in ' || {{ hunch._counted("segments", "segment") }}
                else format(': missed in {:,} of ', missing) || {{ hunch._counted("segments", "segment") }} || ' (' || names || ')'
            end,
            if(small > 0, format(', with {:,} under min_rows left out', small), ''),
            if(segments > 0, if(passed, '. Nearest: ', '. Worst: ') || {{ hunch._shown("segment") }}
                || message[length("check" || ' [segment=]' || {{ hunch._shown("segment") }}) + 1:], '')
        ) as message
    )
from ranked
{%- endmacro %}


{# Whether the 95% interval of one segment's rate minus another's is above 0. `rates` is `rate` by `segment`. #}
{% macro _higher(rates, first, second, spec) -%}
{%- set names = [hunch._shown(hunch._text(first)), hunch._shown(hunch._text(second))] -%}
with rates as materialized ({{ rates }}),

compared as (
    select
        'higher' as "check",
        a.value - b.value as value,
        0::double as "limit",
        coalesce(a."rows", 0) + coalesce(b."rows", 0) as "rows",
        {{ hunch._recovered("a.value", "a.low", "b.value", "b.high", "-") }} as low,
        {{ hunch._recovered("a.value", "a.high", "b.value", "b.low", "+") }} as high,
        coalesce(
            if(a.segment is null, 'no row is in ' || {{ names[0] }}, a.reason),
            if(b.segment is null, 'no row is in ' || {{ names[1] }}, b.reason)
        ) as reason,
        format('{} {:.1f}%, {} {:.1f}%', {{ names[0] }}, 100 * a.value, {{ names[1] }}, 100 * b.value) as both_rates
    from (select 1)
    left join rates as a on a.segment = {{ hunch._text(first) }}
    left join rates as b on b.segment = {{ hunch._text(second) }}
)

select
    * exclude (both_rates),
    coalesce(low > 0, false) as passed,
    concat(
        'higher',
        coalesce(' cannot be measured: ' || reason, format(
            ': {}; the 95% interval of the difference, {:.4f} to {:.4f}, is {}above 0', both_rates, low, high, if(passed, '', 'not ')
        )),
        if(passed, null, {{ hunch._remedy("higher", 0, spec, "") }})
    ) as message
from compared
{%- endmacro %}
