from playwright.sync_api import sync_playwright

from tests.measure.helpers import GOLDEN_TEAM, GOLDEN_URGENT, HEADER, RIGHT, WRONG
from tests.programs import chromium

MARKUP = "<img src=x onerror=\"document.title='ran'\">"


def page_text(work):
    work.hunch("docs")
    return (work.folder / "t.report.html").read_text(encoding="utf-8")


def test_an_untested_spec_is_described_without_asking(work, engine):
    work.rows(RIGHT)
    work.spec()
    html = page_text(work)
    assert "Is it urgent?" in html
    assert "not tested" in html
    assert engine.calls == []


def test_the_page_says_what_has_changed_since_the_numbers(work, engine):
    work.rows(WRONG)
    work.spec()
    work.hunch("test")
    work.spec(description="Words for people change no number.")
    assert "numbers are stale" not in page_text(work)
    work.spec(questions={"urgent": GOLDEN_URGENT | {"act": 0.9}})
    work.rows([WRONG[0], ("other text", "yes")])
    (work.folder / "t.reviews.csv").write_text(HEADER)
    html = page_text(work)
    assert "measured: the spec, the source, the reviews." in html
    assert "p=0.8 (row 1)" in html
    assert "other text" not in html
    assert len(engine.calls) == 2


def test_the_page_works_in_a_browser_wide_and_narrow_with_no_network(work):
    browser_path = chromium()
    work.rows(
        [(f"{body} pick=tech {MARKUP} {'long' * 60}", gold, MARKUP) for body, gold in RIGHT + WRONG],
        ("body", "gold", "desk"),
    )
    work.spec(
        description=MARKUP,
        questions={
            "urgent": GOLDEN_URGENT,
            "team": GOLDEN_TEAM | {"criteria": {"tech": MARKUP, MARKUP: None}, "gold": "desk"},
        },
        tests={"urgent": {"min_accuracy": 0.9}},
        metrics={"hot": {"rule": "urgent == 'yes'"}},
        examples=[{"name": MARKUP, "row": {"body": "p=0.9"}, "expect": {"urgent": "yes"}}],
        exposures=[{"name": "board", "url": "javascript:alert(1)"}],
    )
    work.hunch("test")
    work.hunch("docs", "--output", "out/page.html")
    address = (work.folder / "out/page.html").as_uri()
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=browser_path).new_page(offline=True)
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(address)
        assert page.locator("h2").inner_text().split() == ["t", "FAIL"]
        drawn = page.locator("img").evaluate_all(
            "images => images.map(i => i.naturalWidth > 0 && i.alt.split(':')[0])"
        )
        assert drawn == ["Reliability", "ROC curve", "The dial", "Reliability", "The dial"]
        assert MARKUP in page.locator(".mistakes").first.inner_text()
        assert "on 5 requests" in page.locator(".facts").inner_text()
        assert (page.title(), page.locator("a").count()) == ("t: judgment report", 0)
        page.locator("details").evaluate_all("all => all.forEach(each => each.open = true)")
        for width in (1280, 360):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert [url for url in requests if not url.startswith("data:")] == [address]
