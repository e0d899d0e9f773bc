"""Which versions of a model gave the stored answers to each question."""

from collections import defaultdict
from collections.abc import Collection

from hunch_duckdb.process import ForkSafeLock
from hunch_duckdb.store.changes import Changes
from hunch_duckdb.store.database import ANSWERS, Database


class ServedVersions:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._lock = ForkSafeLock()
        self._changes = Changes(database, "")
        self._by_question: defaultdict[str, set[str]] = defaultdict(set)

    def of(self, questions: Collection[str]) -> set[str]:
        with self._lock, self._database.translating_errors():
            while True:
                for answer in self._changes.in_journals().answers:
                    if answer.served is not None:
                        self._by_question[answer.question].add(answer.served)
                if (version := self._database.version()).history == self._changes.history:
                    break
                self._changes = Changes(self._database, version.history)
                self._by_question.clear()
            if version.stamp and version != self._changes.read_at:
                with self._database.open() as connection:
                    for question, served in connection.execute(f"""
                        select distinct question, served from {ANSWERS}
                        where served is not null and {self._changes.in_table}
                    """).fetchall():
                        self._by_question[question].add(served)
                    self._changes.mark_read(connection, version)
            return {served for question in questions for served in self._by_question.get(question, ())}
