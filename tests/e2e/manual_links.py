"""Print each fault in the links of the manual, and exit with 1 if there is one.

usage: manual_links.py CHECKOUT

A relative link must lead to a file, and its anchor to a heading there. README.md must link to each
page of docs/.
"""
import functools
import re
import sys
from pathlib import Path
from urllib.parse import unquote

FENCED = re.compile(r"^ *```.*?^ *```$", re.M | re.S)
CODE = re.compile(r"`[^`]*`")
TARGET = re.compile(r'\]\(([^)\s]*)[^)]*\)|^\[[^]]+\]: +(\S+)|\b(?:href|src)="([^"]*)"', re.M)


def prose(page):
    return FENCED.sub("", page.read_text(encoding="utf-8"))


@functools.cache
def anchors(page):
    """Return the anchors that GitHub gives the page. It numbers a heading that is repeated."""
    text = prose(page)
    found = set(re.findall(r'<a (?:id|name)="([^"]+)"', text))
    for heading in re.findall(r"^#+ +(.*)", text, re.M):
        words = re.sub(r"\]\([^)]*\)", "", heading).strip().lower()
        anchor = first = re.sub(r"[^\w -]", "", words).replace(" ", "-")
        repeats = 0
        while anchor in found:
            repeats += 1
            anchor = f"{first}-{repeats}"
        found.add(anchor)
    return found


def links(page):
    """Yield the text, the file and the anchor of each relative link of the page."""
    for groups in TARGET.findall(CODE.sub("", prose(page))):
        target = "".join(groups)
        if not re.match(r"[a-z]+:", target):
            path, _, anchor = unquote(target).partition("#")
            yield target, (page.parent / path).resolve() if path else page, anchor


def faults(root):
    readme, pages = root / "README.md", sorted(root.glob("docs/*.md"))
    for page in [readme, root / "CHANGELOG.md", *pages]:
        for target, file, anchor in links(page):
            if not file.exists():
                yield f"{page.relative_to(root)}: {target} leads to no file"
            elif anchor and (file.suffix != ".md" or anchor not in anchors(file)):
                yield f"{page.relative_to(root)}: {target} leads to no heading"
    listed = {file for _, file, _ in links(readme)}
    for page in pages:
        if page not in listed:
            yield f"README.md does not list {page.relative_to(root)}"


if __name__ == "__main__":
    lines = list(faults(Path(sys.argv[1]).resolve()))
    for line in lines:
        print(line)
    sys.exit(bool(lines))
