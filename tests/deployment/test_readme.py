"""The README's commands and index, and the links between the pages of the docs."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
README = ROOT / "README.md"
PAGES = sorted(ROOT.glob("docs/**/*.md"))


def code_lines(text):
    blocks = re.findall(r"```(?:sh|python)\n(.*?)```", text, re.DOTALL)
    return [code for block in blocks for line in block.splitlines() if (code := line.partition("#")[0].strip())]


def prose(page):
    """Without the code blocks, where a comment would pass for a heading."""
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """The file and the anchor of each link that stays within the repository."""
    found = re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose(page))
    return [((page.parent / name).resolve() if name else page, anchor) for name, anchor in found]


def test_the_readmes_walk_is_an_excerpt_of_the_tutorial_which_is_run():
    section = README.read_text().partition("## From a table to a released model")[2].partition("\n## ")[0]
    excerpt, tutorial = code_lines(section), code_lines((ROOT / "docs/start/tutorial.md").read_text())
    assert excerpt
    assert [line for line in tutorial if line in excerpt] == excerpt


def test_the_readme_lists_every_page():
    listed = {target for target, _ in links(README)}
    assert {page.resolve() for page in PAGES} - listed == set()


def test_every_link_in_the_docs_leads_somewhere():
    found = [(page, target, anchor) for page in [README, *PAGES] for target, anchor in links(page)]
    assert len(found) > 100
    broken = [
        f"{page.relative_to(ROOT)}: {target.name}#{anchor}"
        for page, target, anchor in found
        if not target.is_file() or (anchor and anchor not in anchors(target))
    ]
    assert not broken, "\n".join(broken)
