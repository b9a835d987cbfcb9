"""The manual names only tests, files and pages that exist, and every command and key."""

import re
from pathlib import Path

from guardian.cli.commands import COMMANDS
from guardian.config.schema import config_schema

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_each_promise_has_its_test():
    tests = {
        name
        for path in ROOT.glob("tests/**/test_*.py")
        for name in re.findall(r"def (test_\w+)", path.read_text())
    }
    named = set(re.findall(r"`(test_\w+)`", (ROOT / "docs/safety.md").read_text()))
    assert named and not named - tests


def test_each_link_leads_somewhere():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
        return {"", *(re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings)}

    for page in PAGES:
        prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.S)
        for path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / path if path else page
            assert target.exists() and (not anchor or anchor in anchors(target)), (page.name, path, anchor)


def test_the_architecture_names_real_files():
    named = re.findall(r"`([\w/]+(?:\.py|/))`", (ROOT / "docs/architecture.md").read_text())
    assert (
        named
        and [each for each in named if not ((ROOT / each).exists() or (ROOT / "guardian" / each).exists())]
        == []
    )


def test_each_command_is_in_the_reference():
    rows = re.findall(r"^\| `(\w+)", (ROOT / "docs/commands.md").read_text(), re.M)
    assert COMMANDS.keys() - set(rows) == set()


def test_each_key_of_the_config_is_in_the_manual():
    def keys(schema):
        if isinstance(schema, dict):
            yield from schema.get("properties", ())
            schema = list(schema.values())
        for inner in schema if isinstance(schema, list) else ():
            yield from keys(inner)

    manual = "".join(page.read_text() for page in PAGES if page.name != "CHANGELOG.md")
    missing = {key for key in keys(config_schema()) if not re.search(rf"[`\[.]{key}[`\].]|\b{key} =", manual)}
    assert missing == set()
