#!/usr/bin/env python3
"""Time compiling the README's example at -O2, beside a file that only includes xsimd."""

import os
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CONSTEXPR_PLAN = (ROOT / "docs" / "examples" / "quickstart.cpp").read_text()
SOURCES = {
    "xsimd alone": "#include <cstdio>\n#include <vector>\n#include <xsimd/xsimd.hpp>\n",
    "constexpr plan": CONSTEXPR_PLAN,
    "run-time plan": CONSTEXPR_PLAN.replace("apply<llama31>(", "apply(llama31, "),
}


def seconds_to_compile(source: str, flags: list[str]) -> float:
    command = [os.environ.get("CXX", "c++"), "-std=c++20", "-O2", f"-I{ROOT}/include", *flags]
    start = time.perf_counter()
    subprocess.run(
        [*command, "-xc++", "-c", "-", "-o", os.devnull], input=source.encode(), check=True
    )
    return time.perf_counter() - start


def main() -> None:
    """Arguments go to the compiler that CXX names."""
    rounds = [
        {name: seconds_to_compile(source, sys.argv[1:]) for name, source in SOURCES.items()}
        for _ in range(5)
    ]
    best = {name: min(times[name] for times in rounds) for name in SOURCES}
    for name, seconds in best.items():
        print(f"{name:15} {seconds:.2f} s ({seconds - best['xsimd alone']:+.2f})")


if __name__ == "__main__":
    main()
