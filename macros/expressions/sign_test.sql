{#
    The exact two-sided sign test's p-value, for two counts.

    Binomial terms are built outwards from the middle one by their ratios, then divided by their own sum. Factorials
    of millions would lose digits even as logarithms. Terms past 20 * sqrt(n) are too small for a double.
#}
{% macro sign_test() %}{{ return(adapter.dispatch("sign_test", "hunch")(*varargs, **kwargs)) }}{% endmacro %}
{% macro default__sign_test(fixed, broken) -%}
(
    select least(1, 2 * coalesce(sum(_term) filter (_k <= _fewer), 0) / sum(if(2 * _k = _n, 1, 2) * _term))
    from (
        select
            *,
            exp(sum(if(_k = _n // 2, 0, ln((_k + 1) / greatest(_n - _k, 1)))) over (order by _k desc)) as _term
        from (
            select *, unnest(generate_series(greatest(0, _n // 2 - ceil(20 * sqrt(_n))::bigint), _n // 2)) as _k
            from (select ({{ fixed }} + {{ broken }})::bigint as _n, least({{ fixed }}, {{ broken }}) as _fewer)
        )
    )
    having count(*) > 0
)
{%- endmacro %}
