"""The manual's links lead somewhere, and its commands and flags exist."""

import functools
import pathlib
import re
import subprocess
import sys

import pytest

from laso_tf import cli

ROOT = pathlib.Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FLAG = re.compile(r"(?<![\w-])--([a-z]\w*)(?![\w-])")
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def anchors(page):
    """As GitHub makes them from the headings."""
    prose = re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.DOTALL)
    headings = re.findall(r"^#+ (.+)$", prose, flags=re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@functools.cache
def flags_of(command):
    """Each launcher needs a process of its own, since absl's flags are global."""
    code = "from laso_tf import cli; cli.main()"
    printed = subprocess.check_output([sys.executable, "-c", code, command, "--help"], encoding="utf-8")
    names = re.findall(r"^  --(?:\[no\])?(\w+)", printed, flags=re.MULTILINE)
    return {"help", "flagfile", *names, *(f"no{name}" for name in names)}


@every_page
def test_links_to_pages_lead_to_their_headings(page):
    broken = []
    for link in re.findall(r"\]\(((?:[\w./-]+\.md)?(?:#[^)]+)?)\)", page.read_text("utf-8")):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert not broken


@every_page
def test_commands_take_the_flags_that_they_are_shown_with(page):
    """A command starts a line, or follows a backtick or `&&`. Without `laso`, it must start its backticks."""
    pattern = r"(?:(?:^ *|`|&& )laso |`)(\w+)( (?:(?!&&)[^`#\n])*)"
    wrong = [
        f"{command} --{flag}"
        for command, rest in re.findall(pattern, page.read_text("utf-8"), flags=re.MULTILINE)
        if command in cli.COMMANDS
        for flag in FLAG.findall(rest)
        if flag not in flags_of(command)
    ]
    assert not wrong


def test_the_readme_leads_to_every_page():
    linked = set(re.findall(r"docs/([\w-]+\.md)", PAGES[0].read_text("utf-8")))
    assert {page.name for page in PAGES[1:]} <= linked
