#!/usr/bin/env python3
"""usage: api_reference.py SOURCE_FOLDER

docs/api.md has every public name of the C++ headers, and each signature there is a real one.
The schemes and their members stand in docs/configs.md, beside their keys.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# Public for the kernels' sake, as its comment says.
NOT_API = {"rule"}
KEYWORDS = {"bool", "operator", "void"}


def bare(code: str) -> str:
    """Without comments, directives, strings and what the manual's signatures leave out."""
    literals = r""" R"\([\s\S]*?\)" | "(\\.|[^"\\\n])*" | (?<!\w)'(\\.|[^'\\])' """
    rest = r"| //.* | /\*.*?\*/ | ^\#(.*\\\n)*.*"
    code = re.sub(literals + rest, "", code, flags=re.MULTILINE | re.VERBOSE)
    return re.sub(r"\b(ROPEKIT_\w+|constexpr|noexcept)\b|std::|\[\[\w+\]\]", "", code)


def declarations(tokens: Iterator[str]) -> Iterator[tuple[str, list[str]]]:
    """The text of each declaration of a scope, and the tokens between its braces if it has any."""
    text = ""
    for token in tokens:
        if token == "(":
            enclosed(tokens, "(", ")")
            text += " ()"
        elif token in ";{":
            yield text, enclosed(tokens, "{", "}") if token == "{" else []
            text = ""
        else:
            text += " " + token
    yield text, []


def enclosed(tokens: Iterator[str], opening: str, closing: str) -> list[str]:
    inside = []
    depth = 1
    for token in tokens:
        depth += (token == opening) - (token == closing)
        if depth == 0:
            break
        inside.append(token)
    return inside


def public_names(tokens: list[str]) -> Iterator[str]:
    for whole, body in declarations(iter(tokens)):
        if "private :" in whole:
            return
        text = re.sub(r"template < .*? >( >)?|public :", "", whole)
        if re.match(r"\s*(inline )?namespace", text):
            yield from [] if "detail" in text else public_names(body)
        elif kind := re.match(r"\s*(struct|class|enum class|enum) (\w+)", text):
            if kind[2] != "detail":
                yield kind[2]
                yield from public_names(body)
        elif function := re.match(r"[^=]*?(\w+) \(\)", re.sub(r"requires \(\)", "", text)):
            yield from [] if "operator" in text or "detail ::" in function[0] else [function[1]]
        else:
            yield from re.findall(r"(\w+) *(?:\[|=|,|$)", re.sub(r"<.*>|(?<==)[^,]*", "", text))


def main() -> int:
    root = Path(sys.argv[1])
    page = (root / "docs" / "api.md").read_text()
    paths = (path for path in (root / "include").rglob("*") if path.suffix in (".hpp", ".cuh"))
    headers = [bare(path.read_text()) for path in paths]
    names = {name for header in headers for name in public_names(re.findall(r"\w+|::|\S", header))}
    schemes = (root / "docs" / "configs.md").read_text().split("## Schemes")[1].split("\n## ")[0]
    shown = set(re.findall(r"\w+", " ".join(re.findall(r"(?s)```.*?```|`.*?`", page + schemes))))
    missing = names - shown - NOT_API - KEYWORDS
    faults = [f"{name} is public, but not in docs/api.md" for name in missing]

    declared = re.sub(r"\s", "", "".join(headers))
    signatures = bare("".join(re.findall(r"(?s)```c\+\+\n(.*?)```", page))).split(";")[:-1]
    for signature in signatures:
        if re.sub(r"\s", "", signature) not in declared:
            faults.append(f"no header declares {signature.strip()}")
    print(*sorted(faults), f"{len(names)} names, {len(signatures)} signatures", sep="\n")
    return 1 if faults or not names or not signatures else 0


if __name__ == "__main__":
    sys.exit(main())
