{{ config(tags='plugin') }}

select id, g.urgent.p_yes, triage_probabilities(subject, body).team['tech'] as p_tech
from (select *, triage(subject, body) as g from {{ ref('staged') }})
where g.urgent.label = 'yes'
