judgment: triage
model: jev-1.14.0
source: rows.csv
key: id
state: [subject, body]
redact: [secrets, emails]
clip: {subject: 20, body: -80}
questions:
  urgent:
    instructions: Is it urgent?
    criteria: {"true": Today, "false": Later}
    type: noul
    act: 0.9
    escalate: {model: "deepseek:deepseek-flash"}
  team:
    type: choice
    instructions: {ask: "Which team?", note: Choose one}
    criteria: {billing: Money, tech: Faults, sales: null}
    none: No team fits
    act: 0.8
    escalate: {model: jev-1.13.0}
  anger:
    type: score
    instructions: How angry?
    criteria: [Calm, Annoyed, Furious]
  topics:
    type: multi
    instructions: What is it about?
    criteria: {refund: Money back, delivery: null}
examples:
  - row: {subject: Help, body: All is down. p=0.99}
    expect: {urgent: "yes"}
