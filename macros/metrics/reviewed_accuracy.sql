{#
    Accuracy corrected by reviews. Rows fall into strata: those that agree with the answer key, those that disagree,
    and those it does not cover. Each is estimated from its random audits and weighted by its size.

    People skip the hard rows, so leaving those out would flatter the model. A skipped audit counts as wrong, except
    at the top of the interval, where it counts as right.
#}
{% macro reviewed_accuracy() %}{{ return(adapter.dispatch("reviewed_accuracy", "hunch")(*varargs, **kwargs)) }}{% endmacro %}
{% macro default__reviewed_accuracy(
    relation, answer=none, gold=none, p_yes=none, weight=none, group_by_columns=none, labels=none, key=none,
    review=none, kind=none, verdict=none, drawn_from=none
) %}
    {%- do hunch._require("review", review) -%}
    {%- do hunch._require("kind", kind) -%}
    {%- set verdicts -%}
        struct_pack(
            answer := {{ hunch._answer(answer, p_yes, review if gold is none else gold) }},
            review := ({{ review }}),
            audited := coalesce(lower({{ hunch._cell(kind) }}) = 'audit', false),
            skipped := coalesce(lower({{ hunch._cell(kind) }}) = 'skipped', false),
            drawn_from := ({{ drawn_from or "null" }})::bigint,
            dropped := coalesce(lower({{ hunch._cell(verdict or "null") }}) in ('ambiguous', 'needs_context'), false)
        )
    {%- endset -%}
    {%- set graded -%}
        with _on_key as (
            {{ hunch._graded(relation, answer, gold, p_yes, weight, group_by_columns, labels, key, carry=verdicts, needs_gold=false) }}
        )

        select
            _group,
            row_key,
            copies,
            weight,
            coalesce(_carried.problem, problem) as problem,
            case
                when _carried.status in ('failed', 'invalid') then _carried.status
                when status = 'not_asked' then status
                when _carried._carried.dropped then 'no_gold'
                when status = 'no_gold' then 'graded'
                else status
            end as status,
            case _carried.correct when true then 'agree' when false then 'disagree' else 'unkeyed' end as stratum,
            _carried._carried.skipped and stratum <> 'disagree' as skipped,
            if(skipped, null, _on_review.correct) as correct,
            skipped or (_on_review.correct is not null and _carried._carried.audited) as audited,
            _carried._carried.drawn_from as drawn_from
        from ({{ hunch._grade(
            "_on_key", "_carried.answer", "if(_carried.dropped, null, _carried.review)", "weight", "_group", "row_key",
            labels=labels, options=answer | list if answer is mapping else none, carry="_on_key"
        ) }}) as _on_review
    {%- endset -%}
    {%- set measure -%}
        {#-
            `hunch review` draws rows in the order of their keys' hashes. Rows added since leave gaps in that order,
            and an audit cannot speak for rows that it could not have drawn. So it counts only as far as three rows in
            four are reviewed. Audits that are not bunched at the start were drawn some other way, and all count,
            unless they record that their group was much smaller then.
        #}
        with drawn as (
            select
                *,
                row_number() over in_order as draw,
                count(if(correct is not null or skipped, 1, null)) over in_order >= 0.75 * draw as is_whole
            from usable
            window in_order as (partition by _group, stratum order by md5(row_key::varchar) rows unbounded preceding)
        ),

        draws as (
            select
                _group,
                stratum,
                count(*) filter (audited) as all_audits,
                if(
                    count(row_key) > 0 and (
                        pow(max(draw) filter (audited) / count(*), all_audits) < 0.001
                        or min(drawn_from) filter (audited) < 0.75 * count(*)
                    ),
                    coalesce(max(draw) filter (is_whole), 0),
                    count(*)
                ) as last_draw,
                {#- Without keys the order is unknown, and only the size of the group can tell. #}
                if(count(row_key) = 0, 0.75 * count(*), 0) as least_size
            from drawn
            group by _group, stratum
        ),

        sampled as (
            select
                drawn.* replace (audited and draw <= last_draw and coalesce(drawn_from >= least_size, true) as audited),
                all_audits,
                drawn.audited as ever_audited
            from drawn
            inner join draws on drawn._group is not distinct from draws._group and drawn.stratum = draws.stratum
        ),

        strata as (
            select
                _group,
                stratum,
                count(*) as stratum_rows,
                count(correct) as reviewed,
                count(*) filter (audited) as drawn_rows,
                count(correct) filter (audited) as audits,
                drawn_rows < least(10, max(all_audits)) and stratum <> 'disagree' as outgrown,
                sum(weight) as total,
                sum(if(correct, weight, 0)) as known_right,
                sum(if(correct is false, 0, weight)) as possibly_right,
                if(audits > 0, sum(weight) filter (audited), null) as audited_total,
                sum(if(correct, weight, 0)) filter (audited) / nullif(audited_total, 0) as share,
                sum(if(correct is false, 0, weight)) filter (audited) / nullif(audited_total, 0) as best_share,
                {{ hunch._effective_size("audited_total", "sum(weight * weight) filter (audited)") }} as size,
                drawn_rows < least(30, max(all_audits)) as lost_audits,
                if(count(correct) filter (ever_audited) > 0, sum(weight) filter (ever_audited), null) as old_total,
                sum(if(correct, weight, 0)) filter (ever_audited) / nullif(old_total, 0) as old_share
            from sampled
            group by _group, stratum
        ),

        {#- Rows outside the key count only once something can speak for them, or when there is no key at all. #}
        counted as (
            select
                *,
                if(outgrown, ' (the last one missed too many of today''s rows)', '') as note,
                reviewed < stratum_rows and (share is null or outgrown) as unaudited,
                {#- The estimate by every audit, outgrown or not. Where there is none, the key is believed. #}
                sum(case
                    when stratum = 'disagree' then known_right
                    when old_share is not null then least(possibly_right, greatest(known_right, total * old_share))
                    when stratum = 'agree' then possibly_right
                end) over whole / sum(total) filter (stratum <> 'unkeyed' or old_share is not null) over whole as by_all_audits,
                bool_or(old_share is not null) over whole as has_audits,
                bool_or(lost_audits) over whole as any_lost
            from strata
            window whole as (partition by _group)
            qualify stratum <> 'unkeyed' or not unaudited or count(*) over whole = 1
        )

        select
            _group,
            sum(stratum_rows)::bigint as "rows",
            sum(reviewed)::bigint as reviewed,
            sum(audits)::bigint as audits,
            sum(drawn_rows - audits)::bigint as skipped,
            {#-
                The plain Wilson interval covers as little as 84% with few audits and few errors, so it is widened by
                half an audit. Nothing may contradict the reviewed rows, which makes a fully reviewed stratum exact.
            #}
            {%- for name, estimate in [
                ("value", "share"),
                ("low", hunch._wilson("share - 0.5 / size", "size", "-")),
                ("high", hunch._wilson("best_share + 0.5 / size", "size", "+")),
            ] %}
            sum(least(possibly_right, greatest(known_right, total * {{ estimate }}))) / sum(total) as {{ name }},
            {%- endfor %}
            nullif(concat_ws(
                '; ',
                max({{ hunch._counted("stratum_rows - reviewed", "disagreement") }} || ' with the answer key still to review')
                    filter (stratum = 'disagree' and reviewed < stratum_rows),
                max('no random audit of the rows that agree with the answer key' || note)
                    filter (stratum = 'agree' and unaudited),
                max('no answer key and no random audit' || note) filter (stratum = 'unkeyed' and unaudited),
                if(sum(total) = 0, 'every weight is 0', null)
            ), '') as reason,
            if(bool_or(has_audits) and (reason is not null or bool_or(any_lost)), max(by_all_audits), null) as provisional
        from counted
        group by _group
    {%- endset -%}
    {{- hunch._report(
        graded, measure, ["value", "low", "high", "reviewed", "audits", "provisional", "skipped"], group_by_columns,
        reads="rows"
    ) -}}
{% endmacro %}
