"""Holds the wrappers' structs and constants against c_api.h, and misuses the wrappers.

Each language's own compiler prints a line for each declaration: a constant's value, a struct's
size, or a member's offset, width and kind.
"""

import json
import re

import pytest
from conftest import EXAMPLES, HERE, ROOT, Program

HEADER = (ROOT / "include/ropekit/interop/c_api.h").read_text()
C_PROBE = r"""
#include <stdio.h>
/* An array counts as its element, and MEMBER is given the first one. */
#define KIND(x) _Generic((x), float: "real", double: "real", ropekit_array: "struct", \
  char: "integer", int32_t: "integer", long: "integer", unsigned long: "integer", \
  long long: "integer", unsigned long long: "integer", default: "pointer")
#define MEMBER(s, m, first) printf(#s "." #m " %zu %zu %s\n", offsetof(s, m), \
  sizeof(((s*)0)->m), KIND(((s*)0)->m first))
#define STRUCT(s) printf(#s " %zu\n", sizeof(s))
#define CONSTANT(c) printf(#c " %d\n", c)
"""


def parse(output):
    return dict(line.split(" ", 1) for line in output.splitlines())


@pytest.fixture(scope="session")
def rust_source(tmp_path_factory):
    wrapper = (EXAMPLES / "rust/ropekit.rs").read_text()
    lines = [
        f'println!("{name} {{}}", ffi::{name});' for name in re.findall(r"pub const (\w+)", wrapper)
    ]
    for name, body in re.findall(r"pub struct (ropekit_\w+) \{(.*?)\}", wrapper, re.DOTALL):
        members = re.findall(r"pub (\w+):", body)
        lines.append(f"print_struct!({name}: {' '.join(members)});")
    source = tmp_path_factory.mktemp("probe") / "probe.rs"
    probe = (HERE / "probe.rs").read_text()
    source.write_text(f"{wrapper}{probe}fn print_declarations() {{ {' '.join(lines)} }}\n")
    return source


@pytest.fixture(scope="session", params=["rust", "java"])
def probe(request, rustc, rust_source, java):
    if request.param == "java":
        return Program((*java.command, "Probe"))
    binary = rust_source.with_suffix("")
    rustc.output("--allow", "dead_code", "-o", binary, rust_source)
    return Program((binary,))


@pytest.fixture(scope="session")
def declared(probe):
    return parse(probe.output())


@pytest.fixture
def differences(declared, cc, tmp_path):
    """Gives the names that the wrapper declares otherwise than a header does."""

    def compare(header):
        code = re.sub(r"/\*.*?\*/", "", header, flags=re.DOTALL)
        calls = [f"CONSTANT({name});" for name in declared if name.isupper()]
        for struct in (name for name in declared if name.islower() and "." not in name):
            body = re.search(rf"typedef struct {struct} \{{(.*?)\}}", code, re.DOTALL)[1]
            members = re.findall(r"(\w+)(\[\w+\])?[,;]", body)
            calls.append(f"STRUCT({struct});")
            calls += [f"MEMBER({struct}, {m}, {size and '[0]'});" for m, size in members]
        (tmp_path / "c.c").write_text(f"{header}{C_PROBE}int main(void) {{ {' '.join(calls)} }}\n")
        cc.output("-o", tmp_path / "c", tmp_path / "c.c")
        expected = parse(Program((tmp_path / "c",)).output())

        def has_grown(name):
            """Whether this is a member past the wrapper's `size`, or the struct that gained it."""
            struct = name.split(".")[0]
            if f"{struct}.size" not in declared or name not in expected:
                return False
            size, number = int(declared[struct]), int(expected[name].split()[0])
            return number > size if name == struct else number >= size and name not in declared

        differing = {name for name, _ in declared.items() ^ expected.items()}
        return {name for name in differing if not has_grown(name)}

    return compare


def edited(old, new):
    assert HEADER.count(old) == 1
    return HEADER.replace(old, new)


def test_declarations_are_the_headers(differences):
    assert differences(HEADER) == set()


# No edit changes the size of a struct, which is all that a wrapper can assert by itself.
@pytest.mark.parametrize(
    ("old", "new", "found"),
    [
        ("void *cos, *sin;", "void *sin, *cos;", "ropekit_table.cos"),
        ("int32_t rule_count;", "int64_t rule_count;", "ropekit_prompt.rule_count"),
        ("int32_t traditional;", "float traditional;", "ropekit_mlx_arguments.traditional"),
        ("int32_t form;", "int32_t form, added;", "ropekit_angles.added"),
        ("ROPEKIT_IMAGE = 1", "ROPEKIT_IMAGE = 0", "ROPEKIT_VIDEO"),
    ],
)
def test_a_difference_is_found(differences, old, new, found):
    assert found in differences(edited(old, new))


def test_only_a_struct_with_a_size_may_grow(differences):
    def grown(struct):
        return edited(f"}} {struct};", f"int64_t added; }} {struct};")

    assert differences(grown("ropekit_plan_fields")) == set()
    assert differences(grown("ropekit_error")) == {"ropekit_error", "ropekit_error.added"}


def test_misuse_is_an_error(probe, tmp_path):
    config = json.loads((ROOT / "tests/golden/cases.json").read_text())["interleaved"]["config"]
    (tmp_path / "config.json").write_text(json.dumps(config))
    probe.output(tmp_path)


def test_a_plan_cannot_outlive_its_model_in_rust(rustc, rust_source, tmp_path):
    flags = ["--cfg", "use_after_drop", "--emit", "metadata", "--out-dir", tmp_path]
    assert "E0505]: cannot move out of `model`" in rustc.run(*flags, rust_source).stderr
