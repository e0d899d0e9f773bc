{# The bins behind the calibration error. Empty bins are left out. #}
{% macro reliability() %}{{ return(adapter.dispatch("reliability", "hunch")(*varargs, **kwargs)) }}{% endmacro %}
{% macro default__reliability(
    relation, answer=none, gold=none, p_yes=none, weight=none, group_by_columns=none, labels=none, key=none
) %}
    {%- set graded = hunch._graded(relation, answer, gold, p_yes, weight, group_by_columns, labels, key) -%}
    {%- set size = hunch._effective_size("total", "squares") -%}
    {%- set measure -%}
        select
            _group,
            bin / 10 as bin_low,
            (bin + 1) / 10 as bin_high,
            "rows",
            total / sum(total) over (partition by _group) as share,
            mean_stated as stated,
            mean_observed as observed,
            {{ hunch._wilson("mean_observed", size, "-") }} as low,
            {{ hunch._wilson("mean_observed", size, "+") }} as high,
            null::varchar as reason
        from ({{ hunch._calibration_bins() }})
    {%- endset -%}
    {{- hunch._report(
        graded, measure, ["bin_low", "bin_high", "rows", "share", "stated", "observed", "low", "high"], group_by_columns,
        summary=false, order_by="explained.bin_low", reads="probabilities"
    ) -}}
{% endmacro %}
