"""Builds the examples in Rust and in Java. A missing compiler or library fails, and never skips.

ROPEKIT_C_FOLDER has the shared library, if build/tests/interop does not. RUSTC, CC and JAVA_HOME
choose other tools than those on the PATH. The JDK must be 22 or newer.
"""

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

HERE = Path(__file__).parent
ROOT = HERE.parents[2]
EXAMPLES = ROOT / "docs/examples"
LIBRARY = Path(os.environ.get("ROPEKIT_C_FOLDER", ROOT / "build/tests/interop")).resolve()
JDK = Path(os.environ["JAVA_HOME"], "bin") if "JAVA_HOME" in os.environ else Path()


@dataclass(frozen=True)
class Program:
    command: tuple

    def run(self, *arguments) -> subprocess.CompletedProcess:
        return subprocess.run(
            [*self.command, *arguments],
            env=os.environ | {"LD_LIBRARY_PATH": str(LIBRARY), "LC_ALL": "C.UTF-8"},
            capture_output=True,
            encoding="utf-8",
            timeout=120,
            check=False,
        )

    def output(self, *arguments) -> str:
        """Runs the program, which must succeed without a warning."""
        result = self.run(*arguments)
        assert (result.returncode, result.stderr) == (0, ""), result.stderr
        return result.stdout


@pytest.fixture(scope="session")
def rustc():
    compiler = os.environ.get("RUSTC", "rustc")
    return Program((compiler, "--edition", "2021", "--deny", "warnings", "-L", LIBRARY))


@pytest.fixture(scope="session")
def cc():
    return Program((os.environ.get("CC", "cc"), "-std=c11", "-Wall", "-Werror"))


@pytest.fixture(scope="session")
def java(tmp_path_factory):
    """The JVM, with the example and Probe on its class path."""
    classes = tmp_path_factory.mktemp("java")
    sources = [*EXAMPLES.glob("java/*.java"), HERE / "Probe.java"]
    # These runs are too short to gain from the optimising compiler or a collector's threads.
    quick = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]
    javac = Program((JDK / "javac", *(f"-J{flag}" for flag in quick), "--release", "22"))
    javac.output("-Xlint:all", "-Werror", "-d", classes, *sources)
    # A locale with a decimal comma and digits of its own must not reach the JSON.
    locale = ["-Duser.language=fa", "-Duser.country=IR"]
    access = "--enable-native-access=ALL-UNNAMED"
    return Program((JDK / "java", *quick, *locale, access, "-cp", classes))


@pytest.fixture(scope="session")
def programs(tmp_path_factory, rustc, java):
    """The two examples, by language."""
    binary = tmp_path_factory.mktemp("rust") / "main"
    rustc.output("-o", binary, EXAMPLES / "rust/main.rs")
    return {"rust": Program((binary,)), "java": Program((*java.command, "Main"))}


@pytest.fixture(scope="session", params=["rust", "java"])
def program(request, programs):
    return programs[request.param]
