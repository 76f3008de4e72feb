"""The examples in the README and docs/ run, and print what they show."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

from tests.command_line import kubeallot

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(language):
    fence = re.compile(rf"^```{language}\n(.*?)^```", re.MULTILINE | re.DOTALL)
    found = {
        f"{page.name}-{index}": block
        for page in PAGES
        for index, block in enumerate(fence.findall(page.read_text()))
    }
    return pytest.mark.parametrize("block", found.values(), ids=found)


@pytest.fixture(autouse=True)
def _beside_a_copy_of_the_examples(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)


def shows(shown, printed):
    """A line of `...` stands for any lines."""
    parts = [
        "(?:.*\n)*?" if line.strip() == "..." else re.escape(line.rstrip()) + "\n"
        for line in shown.splitlines()
    ]
    return (
        re.fullmatch("".join(parts), "".join(line.rstrip() + "\n" for line in printed.splitlines()))
        is not None
    )


@blocks("console")
def test_commands_print_what_is_shown(block):
    first, *sessions = re.split(r"^\$ ", block.replace("\\\n", " "), flags=re.MULTILINE)
    assert sessions
    assert not first
    for session in sessions:
        command, _, shown = session.partition("\n")
        program, *arguments = shlex.split(command)
        assert program == "kubeallot"
        run = kubeallot(*arguments)
        assert shows(shown.rstrip("\n"), run.err + run.out), f"$ {command}\n{run.err}{run.out}"


@blocks("python")
def test_library_examples_run(block):
    assert "assert " in block or "print(" in block
    exec(compile(block, "example", "exec"), {})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    prose = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), flags=re.MULTILINE)
            assert anchor in [re.sub(r"[^\w\- ]", "", each.lower()).replace(" ", "-") for each in headings]


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []
