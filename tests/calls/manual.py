"""The examples of a page of the manual, each with the output that the page gives for it."""

import re

from tests.support import ROOT


def blocks(page, language):
    text = (ROOT / "docs" / page).read_text()
    found = re.findall(rf"^```{language}\n(.*?)^```$", text, re.MULTILINE | re.DOTALL)
    assert found, f"{page} has no block of {language}"
    return found


def examples(page):
    return list(zip(blocks(page, "python"), blocks(page, "text"), strict=True))
