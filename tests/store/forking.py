"""A program that forks while its threads judge. It prints each child's exit code: -14 if it hung."""

import itertools
import json
import os
import signal
import sys
import threading

from hunch_duckdb import judge, load

pipeline, forks = load(json.loads(sys.argv[1])), int(sys.argv[2])
stop, numbers, failures = threading.Event(), itertools.count(), []
threading.excepthook = failures.append


def ask(text):
    answers = judge(pipeline, body=f"{text} from ann@example.com", note=f"{text} " * 60, log=True)
    return [(each["label"], each["p"]) for each in answers.values()]


def repeat(work):
    while not stop.is_set():
        work()


stored = ask("stored")
works = [
    lambda: ask("stored"),
    lambda: ask(next(numbers)),
    lambda: (ask(next(numbers)), pipeline.store.writer.checkpoint()),
]
threads = [threading.Thread(target=repeat, args=[work], daemon=True) for work in works]
for thread in threads:
    thread.start()
codes = []
for number in range(forks):
    stop.wait(0.003 * number)
    if not (child := os.fork()):
        signal.alarm(60)
        assert ask("stored") == stored
        assert ask(f"child {number}")
        sys.exit()  # Not os._exit, because finalizers can hang too.
    codes.append(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
stop.set()
for thread in threads:
    thread.join()
assert not failures, failures
print(codes)
