"""Checks the machine code of main_kernels.cu for spills, size and early loads.

usage: machine_code.py ARCHITECTURE NVCC NVDISASM
"""

import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

FOLDER = Path(__file__).parent
PATHS = ("lean", "general", "unaligned")
TYPES = (None, "f32", "f16", "bf16", "fp8", "int8")


@dataclass
class Kernel:
    path: str
    pairs: int
    tensors: list
    registers: int
    local_bytes: int
    parameter_bytes: int
    code: list

    def where(self, pattern):
        return [i for i, line in enumerate(self.code) if re.match(pattern, line)]

    @property
    def is_plain(self):
        return self.path == "lean" and self.tensors == ["bf16 in place"] * 2

    @property
    def has_norm(self):
        return any("normed" in tensor for tensor in self.tensors)


def run(*command):
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(done.stdout + done.stderr)
    return done.stdout + done.stderr


def tensors_in(name):
    pattern = r"DeviceTensor<\D*(\d), \D*(\d), (\w+), (\w+), \w+>"
    return [
        TYPES[int(source)]
        + (" normed" if normed == "true" else "")
        + (" in place" if in_place == "true" else f" into {TYPES[int(target)]}")
        for source, target, in_place, normed in re.findall(pattern, name)
    ]


def compile_kernels(architecture, nvcc, nvdisasm):
    with tempfile.TemporaryDirectory() as work:
        cubin = Path(work, "main_kernels.cubin")
        flags = ["-std=c++20", f"-arch={architecture}", "-Werror=all-warnings", "-Xptxas=-v"]
        flags += [f"-I{FOLDER.parents[2] / 'include'}", "-cubin", "--keep", f"--keep-dir={work}"]
        log = run(nvcc, *flags, "-o", cubin, FOLDER / "main_kernels.cu")
        ptx = cubin.with_suffix(".ptx").read_text()
        listing = run(nvdisasm, "--print-code", cubin)
    for symbol, text in re.findall(
        r"\.section\s+\.text\.(\w+)(.*?)(?=\.section\s|\Z)", listing, re.S
    ):
        name = run("c++filt", symbol)
        usage = re.search(rf"properties for {symbol}\n(.*)\n.*Used (\d+) registers", log)
        code = re.findall(r"/\*[0-9a-f]{4,}\*/\s+(?:@!?U?P\w+\s+)?(.*?)\s*;", text)
        yield Kernel(
            path=PATHS[int(re.search(r"Path\)(\d)", name)[1])],
            pairs=int(re.search(r"PlanPool<(\d+)", name)[1]),
            tensors=tensors_in(name),
            registers=int(usage[2]),
            local_bytes=sum(int(size) for size in re.findall(r"(\d+) bytes", usage[1])),
            parameter_bytes=int(re.search(rf"{symbol}_param_0\[(\d+)\]", ptx)[1]),
            code=[line for line in code if line != "NOP"],
        )


def loads_lead_the_angles(kernel):
    """Whether each tensor's two loads come before its angles, and are not awaited until after."""
    loads = kernel.where(r"LDG\.E\.128")
    angle_stores = kernel.where(r"STS ")
    for store in angle_stores:
        earlier = [load for load in loads if load < store][-2:]
        if len(earlier) < 2 or not any(earlier[1] < i < store for i in kernel.where("VOTE")):
            return False
        for load in earlier:
            first = int(re.search(r"R(\d+)", kernel.code[load])[1])
            uses = "|".join(rf"\bR{first + i}\b" for i in range(4))
            if any(re.search(uses, line) for line in kernel.code[load + 1 : store]):
                return False
    return bool(angle_stores)


def rules(kernel, architecture):
    yield "it keeps all values in registers", kernel.local_bytes == 0
    yield "lanes read the plan as global memory", bool(kernel.where(r"LD\.E "))
    if kernel.pairs <= 256:
        yield "its parameter fits 4 KB", kernel.parameter_bytes <= 4096
    if architecture == "sm_90":
        waits = kernel.where("ACQBULK")
        memory = kernel.where(r"(LDG?|STG?|REDG?|ATOMG?)\.E|PREEXIT")
        yield "it first waits for the kernel before", bool(waits) and waits[0] < memory[0]
        yield "it can let the next one start", bool(kernel.where("PREEXIT"))
    if kernel.path == "unaligned":
        return
    yield "it loads 16 bytes at a time", bool(kernel.where(r"LDG\.E\.128"))
    yield (
        "it has no access of 1 or 2 bytes",
        not kernel.where(r"(LDG\.E|STG\.E|LDS|STS)\.[US](8|16)"),
    )
    if kernel.path != "lean":
        return
    yield "no warp waits for another", not kernel.where("BAR")
    yield "its loads are issued before the angles are awaited", loads_lead_the_angles(kernel)
    yield "it reads shared memory 16 bytes at a time", not kernel.where(r"LDS(?!\.128)")
    yield "only a norm takes fp64", kernel.has_norm == bool(kernel.where("D(FMA|MUL|ADD)"))
    # A run of eight elements is one store. The only narrower one is an int8 head's scale.
    outputs = [tensor.split()[-1] for tensor in set(kernel.tensors)]
    has_bytes = "fp8" in outputs or "int8" in outputs
    narrow = kernel.where(r"STG\.E " if has_bytes else r"STG(?!\.E\.128)")
    yield "it stores whole runs", len(narrow) == outputs.count("int8")
    if kernel.is_plain:
        yield "it has at most 1000 instructions", len(kernel.code) <= 1000
        yield "it has at most 48 registers", kernel.registers <= 48


def main(architecture, nvcc, nvdisasm):
    kernels = list(compile_kernels(architecture, nvcc, nvdisasm))
    failures = 0
    for kernel in kernels:
        print(
            f"{kernel.path}, {', '.join(kernel.tensors)}: {len(kernel.code)} instructions,",
            f"{kernel.registers} registers, {kernel.parameter_bytes} bytes of parameters",
        )
        for rule, holds in rules(kernel, architecture):
            if not holds:
                print(f"  FAILED: {rule}")
                failures += 1
    if len(kernels) != 12 or sum(kernel.is_plain for kernel in kernels) != 1:
        sys.exit(f"FAILED: these {len(kernels)} kernels are not the 12 that the three calls need")
    sys.exit(1 if failures else 0)


if __name__ == "__main__":
    main(*sys.argv[1:])
