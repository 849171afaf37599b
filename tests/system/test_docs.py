"""The manual as a whole points only at what is there."""

import re

import pytest

from harness import SOURCE

PAGES = [SOURCE / "README.md", *sorted(SOURCE.glob("docs/*.md"))]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_tests_and_make_targets_exist(page):
    text = page.read_text()
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        path = page.parent / target if target else page
        assert path.exists() and (not anchor or anchor in anchors(path)), (target, anchor)
    for file, test in re.findall(r"`([\w/]+\.(?:py|c))::(\w+)`", text):
        (path,) = SOURCE.glob(f"tests/**/{file}")
        assert re.search(rf"^( *def {test}\(|TEST\({test}\))", path.read_text(), re.M), (file, test)
    rules = "\n".join(path.read_text() for path in SOURCE.glob("*/**/local.am"))
    for target in re.findall(r"make ((?:bench|check-|soak|fuzz)[\w-]*)", text):
        assert re.search(rf"^([\w-]+ )*{target}[ :]", rules, re.M), target


def test_the_readme_lists_every_page():
    listed = re.findall(r"^\| \[.*?\]\((docs/[\w-]+\.md)\)", PAGES[0].read_text(), re.M)
    assert sorted(SOURCE / name for name in listed) == PAGES[1:]


def test_each_limit_names_a_test():
    rows = re.findall(r"^\| (?!what|\*\*).*", (SOURCE / "docs/limits.md").read_text(), re.M)
    assert len(rows) > 50 and not [row for row in rows if "::" not in row]


def test_each_cheat_that_a_wall_can_stop_names_a_test():
    page = (SOURCE / "docs/threat-model.md").read_text()
    rows = re.findall(r"^\| (\d+) \|.*`test_", page, re.M)
    assert rows == [str(number) for number in range(1, 28) if number != 22]


def test_the_readmes_commands_take_their_options(labrun):
    shell = "".join(re.findall(r"```sh\n(.*?)```", PAGES[0].read_text(), re.S))
    commands = re.findall(r"^labrun ((?:import )?\w+)((?:.*\\\n)*.*)", shell, re.M)
    assert len(commands) > 4
    for name, rest in commands:
        usage = labrun(*name.split(), "--help").stdout
        assert all(option in usage for option in re.findall(r"--[a-z-]+", rest)), name
