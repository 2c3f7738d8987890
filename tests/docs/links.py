#!/usr/bin/env python3
"""usage: links.py SOURCE_FOLDER

Each link of the manual leads to a file of the project, and to a heading if it names one.
"""

import re
import sys
from pathlib import Path


def prose_of(page):
    return re.sub(r"(?s)```.*?```", "", page.read_text())


def anchors_of(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose_of(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def leads_somewhere(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors_of(target))


def main():
    root = Path(sys.argv[1])
    pages = [*root.glob("*.md"), *root.glob("docs/*.md"), root / "tests" / "README.md"]
    links = [(page, link) for page in pages for link in re.findall(r"\]\((.*?)\)", prose_of(page))]
    faults = [f"{page}: {link}" for page, link in links if not leads_somewhere(page, link)]
    print(*faults, f"{len(links)} links", sep="\n")
    return 1 if faults or not links else 0


if __name__ == "__main__":
    sys.exit(main())
