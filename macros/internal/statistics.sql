{# Arithmetic that several statistics share. #}

{# One end of the 95% Wilson interval: `sign` is "-" for the lower, "+" for the upper. #}
{% macro _wilson(share, size, sign, z="1.959963984540054::double") -%}
    {%- set p = "least(1, greatest(0, " ~ share ~ "))" -%}
    {#- The ends are exact at 0 and 1, which rounding would otherwise miss. -#}
    case
        when {{ share }} {{ "<= 0 then 0" if sign == "-" else ">= 1 then 1" }}
        when {{ size }} > 0 then (
            {{ p }} + pow({{ z }}, 2) / (2 * {{ size }})
            {{ sign }} {{ z }} * sqrt({{ p }} * (1 - {{ p }}) / {{ size }} + pow({{ z }} / (2 * {{ size }}), 2))
        ) / (1 + pow({{ z }}, 2) / {{ size }})
    end
{%- endmacro %}


{# Wilson's interval covers too little when it rests on one to three rows, so it is widened by up to half a row. #}
{% macro _wilson_for_few(share, size, sign) -%}
    {%- set rows = (share if sign == "-" else "(1 - " ~ share ~ ")") ~ " * " ~ size -%}
    {{ hunch._wilson("(" ~ share ~ " " ~ sign ~ " 1 / greatest(2, " ~ rows ~ ") / " ~ size ~ ")", size, sign) }}
{%- endmacro %}


{# One end of Newcombe's interval for `a` minus `b`, from the end of each one's interval that pushes it that way. #}
{% macro _recovered(a, a_end, b, b_end, sign) -%}
    ({{ a }} - {{ b }} {{ sign }} sqrt(pow({{ a }} - {{ a_end }}, 2) + pow({{ b }} - {{ b_end }}, 2)))
{%- endmacro %}


{% macro _effective_size(total, squares) -%}
    (pow({{ total }}, 2) / nullif({{ squares }}, 0))
{%- endmacro %}


{# Of the rows `among`, the weighted share where `hit` holds. `if_none` is the reason when there are no such rows. #}
{% macro _share_of(graded, hit, among, if_none, group_by_columns, yes_no=false, needs_gold=true) %}
    {%- set measure -%}
        with totals as (
            select
                _group,
                {{ hunch._count(among) }} as "rows",
                sum(weight) filter ({{ among }}) as total,
                sum(square) filter ({{ among }}) as squares,
                least(total, sum(if({{ hit }}, weight, 0)) filter ({{ among }})) / nullif(total, 0) as value,
                {{ hunch._effective_size("total", "squares") }} as size
            from usable
            group by _group
        )

        select
            *,
            {{ hunch._wilson("value", "size", "-") }} as low,
            {{ hunch._wilson("value", "size", "+") }} as high,
            case when value is null then {{ hunch._text(if_none) }} end as reason
        from totals
    {%- endset -%}
    {{- hunch._report(graded, measure, ["value", "low", "high"], group_by_columns, yes_no=yes_no, needs_gold=needs_gold) -}}
{% endmacro %}


{# Which of `steps` equal steps from 0 to 1 holds p. The product can round up to an edge that p has not reached. #}
{% macro _step(p, steps) -%}
    (floor({{ p }} * {{ steps }}) - if({{ p }} < floor({{ p }} * {{ steps }}) / {{ steps }}, 1, 0))
{%- endmacro %}


{# Pairs each stated probability with what was observed. Gold `no|yes` says nothing about P(yes). #}
{% macro _forecasts() -%}
    select
        _group,
        copies,
        weight,
        square,
        coalesce(p_yes, p) as stated,
        if(p_yes is null, correct, gold = 'yes')::double as observed
    from usable
    where weight > 0 and (p_yes is null or gold <> 'no|yes')
{%- endmacro %}


{% macro _calibration_bins() -%}
    select
        _group,
        least(9, {{ hunch._step("stated", 10) }})::integer as bin,
        {{ hunch._count() }} as "rows",
        sum(weight) as total,
        sum(square) as squares,
        sum(weight * stated) / total as mean_stated,
        sum(weight * observed) / total as mean_observed
    from ({{ hunch._forecasts() }})
    group by all
{%- endmacro %}


{# The weight of each gold class at each distinct P(yes), and at or above it. Grouping first is what handles ties. #}
{% macro _ranked_classes() -%}
    select
        *,
        sum(yes_weight) over downwards as yes_so_far,
        sum(no_weight) over downwards as no_so_far
    from (
        select
            _group,
            p_yes,
            {{ hunch._count() }} as "rows",
            sum(if(gold = 'yes', weight, 0)) as yes_weight,
            sum(if(gold = 'no', weight, 0)) as no_weight
        from usable
        where gold <> 'no|yes'
        group by all
    )
    window downwards as (partition by _group order by p_yes desc rows unbounded preceding)
{%- endmacro %}


{% macro _one_class(yes_total, no_total) -%}
    case
        when {{ yes_total }} = 0 then 'gold has one class: no row is yes'
        when {{ no_total }} = 0 then 'gold has one class: no row is no'
    end
{%- endmacro %}
