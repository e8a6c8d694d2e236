"""`report --html`."""

from html.parser import HTMLParser

import pytest

MARKUP = "</th><script>alert(1)</script><img src=//x.example>{{7*7}}"
TAGS = {
    *("html", "head", "meta", "link", "title", "style", "body", "h1", "h2", "h3", "p", "div", "ul"),
    *("li", "span", "b", "i", "bdi", "code", "pre", "table", "thead", "tbody", "tfoot", "tr", "th"),
    *("td", "svg", "line", "text", "path"),
}


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.addresses, self.text = set(), [], ""
        self.feed(source)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.addresses += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_the_page_has_the_figures_and_users_text_stays_text(studies):
    study = studies(top=f"name = '{MARKUP}'\n[cost]\nper_core_hour = 100\ncurrency = '<b>E'")
    study.add(6, "use 600 1 300", group=MARKUP, campaign="<u>c", mem="6G", time="10m")
    study.add(2, "use 30", group="plain", campaign="other", time="1m")
    study.finish()
    source = study.tuiplan("report", "--html", "-").stdout
    page, total = Page(source), study.json("report")["total"]
    assert page.tags <= TAGS
    assert page.addresses == ["data:,"]
    assert "url(" not in source
    assert f"<u>c/{MARKUP}" in page.text
    assert f"{total['cost']:,.2f} <b>E" in page.text
    for words in ("Timeline", "Run times", "--mem 400M", "HS06", "CO₂", "Method", "8 done"):
        assert words in page.text
    assert "plain" not in study.tuiplan("report", "--html", "-", "--campaign", "<u>c").stdout


@pytest.mark.sweep
def test_the_page_does_not_grow_with_groups(study):
    def size_with(groups):
        lines = "".join(f"use 60 1 9 # {at},g{at}\n" for at in groups)
        study.tuiplan(
            "add", "-", "--format", "csv", "--time", "1m", stdin="command,group\n" + lines
        )
        study.finish()
        return len(study.tuiplan("report", "--html", "-").stdout)

    assert size_with(range(110)) == pytest.approx(size_with(range(110, 220)), rel=0.1)


@pytest.mark.parametrize(
    ("jobs", "words"),
    [("", "No job has run"), ("1|2026-03-14||4\n", "Unknown"), ("1|2026-03-14|0|4\n", "Timeline")],
)
def test_a_page_with_next_to_nothing_to_show(desk, jobs, words):
    desk.record("JobID|Start|Elapsed|NCPUS\n" + jobs)
    desk.tuiplan("report", "--html", desk.directory / "r.html")
    assert words in (desk.directory / "r.html").read_text()


def test_a_page_that_cannot_be_written_says_where(desk):
    said = desk.tuiplan("report", "--html", desk.directory / "no/r.html", status=2).stderr
    assert "cannot write" in said
    assert "no/r.html" in said
