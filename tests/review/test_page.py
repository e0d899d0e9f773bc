"""`hunch review --web`, as a real process and in Chromium."""

import signal
import subprocess
import sys
from contextlib import contextmanager

import httpx
from playwright.sync_api import expect, sync_playwright

from tests.measure.helpers import GOLDEN_URGENT
from tests.measure.test_report import MARKUP
from tests.programs import chromium
from tests.specs import TEAM

MANY = TEAM | {"criteria": {"top_up": MARKUP, **{f"option_{n}": None for n in range(30)}}}


@contextmanager
def served():
    command = [sys.executable, "-m", "hunch_duckdb", "review", "t.yml", "--web", "--reviewer", "me"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield next(line.split()[1] for line in server.stdout if line.startswith("Open "))
        finally:
            server.send_signal(signal.SIGTERM)
        assert "Saved" in server.stdout.read()
    assert server.returncode == 0


def test_only_the_page_itself_may_read_or_save(work):
    work.rows([("p=0.9 from ann@example.com", "yes")])
    work.spec(redact=["emails"])
    with served() as address, httpx.Client(base_url=address, trust_env=False) as client:
        origin, verdict = address.rsplit("/", 2)[0], {"position": 0, "action": "pick", "option": 0}
        assert origin.startswith("http://127.0.0.1:")
        refused = [
            client.get(f"{origin}/"),
            client.get(f"{origin}/wrong/state"),
            client.get("state", headers={"Host": "other.example"}),
            client.get("state", headers={"Origin": "http://other.example"}),
            client.post("state", json=verdict),
            client.post("state", json=verdict, headers={"Origin": "http://other.example"}),
        ]
        assert [each.status_code for each in refused] == [403] * 6
        item = client.get("state").json()["item"]
        assert item["fields"] == [["", "p=0.9 from [EMAIL] (row 1)"]]
        assert [(each["p"], each["chosen_by"]) for each in item["options"]] == [(None, [])] * 2

        client.headers["Origin"] = origin
        wrong = [[], verdict | {"option": 2}, verdict | {"action": "both"}]
        assert (
            client.post("state", content='{"position":0,"action":"pick","option":1e999}').status_code == 400
        )
        assert [client.post("state", json=each).status_code for each in wrong] == [400, 422, 422]
        said = [client.post("state", json=verdict).json()["said"] for _ in range(2)]
        assert (said[0], "another tab" in said[1], len(work.verdicts)) == ("Saved: yes", True, 1)


def test_a_whole_review_by_keyboard_and_by_touch(work):
    browser_path = chromium()
    work.rows([(f"p=0.9 pick=top_up {MARKUP} {'long' * 60}", gold) for gold in ("no", "yes")])
    work.spec(questions={"urgent": GOLDEN_URGENT, "team": MANY})
    expect.set_options(timeout=60_000)
    with served() as address, sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=browser_path).new_page(has_touch=True)
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(address)

        def press(*keys, then):
            for key in keys:
                page.keyboard.press(key)
            expect(page.locator("#count")).to_have_text(then)

        press(then="1 of 4")
        assert MARKUP in page.inner_text("#fields")
        assert page.locator("mark").all_inner_texts() == ["model", "answer key"]
        press("y", then="2 of 4")
        assert (page.locator("mark").count(), "%" in page.inner_text("#answer")) == (0, False)
        assert [each["verdict"] for each in work.verdicts] == ["model_right"]
        press("u", then="1 of 4")
        press("n", then="2 of 4")
        press("y", then="3 of 4")
        press("/", *"option 2", "ArrowDown", "Enter", then="4 of 4")

        page.set_viewport_size({"width": 360, "height": 700})
        page.reload()
        press(then="4 of 4")
        press("/", "Escape", "s", then="4 of 4 done")
        press("u", then="4 of 4")
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        page.get_by_role("button", name="top_up").tap()
        expect(page.locator("#summary b")).to_have_text(["50.0%", "50.0%"])
        assert "95% interval 50.0% to 50.0%" in page.inner_text("#summary")
        assert (page.title(), page.locator("img").count()) == ("Review", 0)
        assert [url for url in requests if not url.startswith(address)] == []
    assert [each["label"] for each in work.verdicts] == ["no", "yes", "option_20", "top_up"]
