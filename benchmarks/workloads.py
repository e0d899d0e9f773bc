"""The specs and rows that both products are timed on."""

from dataclasses import dataclass, field

MODEL = "jev-1.13.0"
URGENT = {"type": "noul", "instructions": "Is this urgent?", "act": 0.8, "gold": "gold_urgent"}
TEAM = {
    "type": "choice",
    "instructions": "Which team should take it?",
    "criteria": {"billing": "Charges and refunds", "delivery": "Parcels", "account": "Signing in"},
    "act": 0.8,
    "gold": "gold_team",
}
MOOD = {"type": "score", "instructions": "How upset is the writer?", "criteria": ["Calm", "Annoyed", "Angry"]}
MANY_OPTIONS = dict.fromkeys([*TEAM["criteria"], *(f"intent_{n}" for n in range(74))])
THREE = {"urgent": URGENT, "team": TEAM, "mood": MOOD}
# The answers are random, so the limits are ones that chance meets.
THRESHOLDS = {
    "noul": {"min_accuracy": 0.3, "min_auroc": 0.3, "max_calibration_error": 0.9},
    "choice": {"min_accuracy": 0.2},
}

SHORT = "'Order ' || n || ' was due on day ' || n % 28 || ' and it has still not turned up. Could you look?'"


def yes_no(count):
    return {f"q{n}": {"type": "noul", "instructions": f"Is it about topic {n}?"} for n in range(count)}


def judgment(name, questions, **more):
    spec = {
        "judgment": name,
        "model": MODEL,
        "source": "../rows.csv",
        "key": "id",
        "state": ["subject", "body"],
    }
    return spec | {"questions": questions} | more


@dataclass(frozen=True)
class Workload:
    specs: list = field(default_factory=lambda: [judgment("triage", THREE)])
    body: str = SHORT
    """SQL for the text of row `n`."""
    distinct: int | None = None
    share_of_rows: float = 1.0
    """Heavy workloads get fewer rows, because the peer holds them all in memory."""
    share_stored: float = 1.0

    def rows_sql(self, count):
        return f"""
            select i as id, 'Ticket from shop ' || n % 50 as subject, {self.body} as body,
                if(hash(n) % 3 = 0, 'yes', 'no') as gold_urgent,
                ['billing', 'delivery', 'account'][1 + (hash(n, 1) % 3)::int] as gold_team
            from (select i, i % {self.distinct or count} as n from range({count}) r(i))
        """


WORKLOADS = {
    "three questions": Workload(),
    "three yes/no": Workload([judgment("triage", yes_no(3))]),
    "redaction": Workload(
        [judgment("triage", THREE, redact=["secrets", "emails", "home"])],
        f"{SHORT} || if(n % 10 = 0, ' Write to user' || n || '@example.com, password: pw' || n || 'x!', '')",
    ),
    "4 KB texts": Workload(body=f"repeat({SHORT} || ' ', 52)", share_of_rows=0.25),
    "non-ASCII": Workload(
        body="'注文 ' || n || ' はまだ届いていません。Ça fait trop longtemps, посмотрите 🙏'"
    ),
    "heavy repeats": Workload(distinct=500),
    "77 options": Workload(
        [judgment("triage", {"intent": TEAM | {"criteria": MANY_OPTIONS}})],
        share_of_rows=0.5,
    ),
    "20 questions": Workload([judgment("triage", yes_no(20))], share_of_rows=0.25),
    "three-step project": Workload(
        [
            judgment("first", {"team": TEAM}),
            judgment(
                "second", {"urgent": URGENT}, source="ref(first)", where="team != 'account'", chain=True
            ),
            judgment("third", {"mood": MOOD}, source="ref(second)", where="urgent == 'yes'"),
        ]
    ),
    "half missing": Workload(share_of_rows=0.05, share_stored=0.5),
}
