judgment: billing
model: deepseek:deepseek-flash
source: ref(triage)
key: id
where: team == 'billing'
state: body
questions:
  refund:
    type: noul
    instructions: Is a refund wanted?
  method:
    type: choice
    instructions: How was it paid?
    criteria: {card: null, cash: Notes or coins}
  size:
    type: score
    instructions: How large is the sum?
    criteria: [Small, Large, Huge]
