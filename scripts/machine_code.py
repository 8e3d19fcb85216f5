"""Checks the machine code that NVIDIA's compiler makes of Gridlane's kernels. It needs no GPU.

    machine_code.py GRIDLANE COMPILE NVDISASM [NAME]...

The programs are the `gridlane` command, the example `compile` of `gridlane-cuda`, and NVIDIA's
disassembler. With names from `gridlane emit --list`, it prints the loops of those kernels and
checks nothing.
"""

import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

GPUS = {"a100": 80, "h100": 90}
# The instructions for each multiply-add in a checked loop, with an unchecked one's as 1.
MOST_COST_OF_CHECKS = 1.3
# A check that fails ends with an atomic exchange and an exit.
OF_A_FAULT = ("ATOMG", "ATOM", "EXIT")
# NVIDIA's sine and cosine keep this much on the stack, for the digits of an angle beyond 100,000.
STACK_OF_A_SINE = 32


@dataclass(frozen=True)
class Instruction:
    address: int
    operation: str
    target: str | None


@dataclass
class Function:
    name: str
    code: list[Instruction]
    labels: dict[str, int]
    stack_bytes: int
    has_sine: bool = False

    def place(self, branch: Instruction) -> int | None:
        return self.labels.get(branch.target or "")

    def loops(self) -> Iterator[list[Instruction]]:
        for end, branch in enumerate(self.code):
            start = self.place(branch)
            if start is not None and start < end:
                yield self.code[start : end + 1]

    def can_fault(self, loop: list[Instruction]) -> bool:
        """Whether it has a check, or the extra way out of a check that is laid out elsewhere."""
        inside = range(loop[0].address, loop[-1].address + 1)
        targets = {self.code[place].address for it in loop if (place := self.place(it)) is not None}
        ways_out = {address for address in targets if address not in inside} | {inside.stop + 15}
        return len(ways_out) > 2 or any(it.operation in OF_A_FAULT for it in loop)


def count(code: list[Instruction]) -> Counter[str]:
    return Counter(it.operation for it in code)


def parse(listing: str) -> list[Function]:
    functions: list[Function] = []
    stacks = dict(
        re.findall(r"EIATTR_FRAME_SIZE.*?index@\((\S+)\).*?\.word\s+(0x\w+)", listing, re.DOTALL)
    )
    for line in listing.splitlines():
        if start := re.match(r"\.text\.(\w+):", line):
            functions.append(Function(start[1], [], {}, int(stacks[start[1]], 16)))
        elif functions and (label := re.match(r"(\.L_x_\d+):", line)):
            functions[-1].labels[label[1]] = len(functions[-1].code)
        elif functions and (
            found := re.match(r"\s+/\*([0-9a-f]+)\*/\s+(?:@\S+\s+)?(\w+)(.*)", line)
        ):
            target = re.search(r"\.L_x_\d+", found[3]) if found[2] == "BRA" else None
            functions[-1].code.append(
                Instruction(int(found[1], 16), found[2], target[0] if target else None)
            )
    return functions


@dataclass
class Tools:
    gridlane: str
    compile: str
    nvdisasm: str

    def functions(self, name: str, gpu: str, *options: str) -> list[Function]:
        return self.compiled(
            run(self.gridlane, "emit", name, "--target", "cuda", "--gpu", gpu, *options), name, gpu
        )

    def compiled(self, source: str, name: str, gpu: str) -> list[Function]:
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "kernel.cu")
            file.write_text(source)
            run(self.compile, f"--sm_{GPUS[gpu]}", str(file))
            functions = parse(run(self.nvdisasm, str(file.with_suffix(f".sm_{GPUS[gpu]}.cubin"))))
        if not functions or not all(it.code for it in functions):
            raise SystemExit(f"error: no machine code was found for {name}")
        for it in functions:
            it.has_sine = any(
                re.search(r"\b(sin|cos)f?\(", code)
                for code in source.split("__global__")
                if f" {it.name}(" in code
            )
        return functions


def run(*command: str) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def check_operation(tools: Tools, name: str, gpu: str) -> list[str]:
    """No kernel spills, and a product's main loop is fed ahead of time and has no check."""
    functions = tools.functions(name, gpu)
    faults = [
        f"`{it.name}` spills" for it in functions if it.stack_bytes > it.has_sine * STACK_OF_A_SINE
    ]
    _, operation, ty = name.split(".")
    if operation.startswith("matmul") or (operation, ty) in (("conv", "f16"), ("attention", "f16")):
        work = {"f32": "FFMA", "i8": "IMMA"}.get(ty, "HMMA")
        loops = [
            (it, loop)
            for it in functions
            for loop in it.loops()
            if count(loop)[work] and count(loop)["LDGSTS"]
        ]
        if not loops:
            faults.append(f"no loop has both {work} and LDGSTS")
        faults += [
            f"the main loop of `{it.name}` has a check" for it, loop in loops if it.can_fault(loop)
        ]
    return [f"{name} on {gpu}: {fault}" for fault in faults]


def cost(function: Function) -> float:
    """The instructions for each multiply-add, in the loop that has the most of those."""
    loop = max(function.loops(), key=lambda it: count(it)["FFMA"])
    return len(loop) / count(loop)["FFMA"]


def check_loop(tools: Tools, name: str, gpu: str) -> list[str]:
    checked, unchecked = (tools.functions(name, gpu, *options) for options in ([], ["--unchecked"]))
    faults = []
    for own, peer in zip(checked, unchecked, strict=True):
        figures = f"`{own.name}` on {gpu} has {cost(own):.2f} instructions a multiply-add"
        figures += f", and {cost(peer):.2f} unchecked"
        print(figures)
        if cost(own) > MOST_COST_OF_CHECKS * cost(peer):
            faults.append(figures)
    return faults


def check_own_source(tools: Tools, name: str, gpu: str) -> list[str]:
    """NVRTC refuses `wgmma` unless the target is sm_90a."""
    tools.compiled(
        f'extern "C" __global__ void own() {{ asm volatile("{name}.fence.sync.aligned;"); }}',
        name,
        gpu,
    )
    return []


def show(tools: Tools, name: str) -> None:
    for function in tools.functions(name, "h100"):
        print(f"{name}, `{function.name}`: {len(function.code)} instructions")
        for loop in function.loops():
            common = ", ".join(
                f"{times} {operation}" for operation, times in count(loop).most_common(10)
            )
            check = ", with a check" if function.can_fault(loop) else ""
            print(f"  a loop of {len(loop)}{check}: {common}")


def main() -> int:
    if len(sys.argv) < 4:
        raise SystemExit(__doc__)
    tools, chosen = Tools(*sys.argv[1:4]), sys.argv[4:]
    for name in chosen:
        show(tools, name)
    if chosen:
        return 0
    operations = [
        name for name in run(tools.gridlane, "emit", "--list").split() if name.startswith("ops.")
    ]
    jobs = [(check_operation, name, "h100") for name in operations]
    jobs += [
        (check_operation, f"ops.{name}", "a100")
        for name in ("matmul.f16", "matmul.f32", "attention.f16")
    ]
    jobs += [(check_loop, name, gpu) for name in ("sparse", "gemv") for gpu in GPUS]
    jobs += [(check_own_source, "wgmma", "h100")]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        faults = [
            fault
            for faults in pool.map(lambda job: job[0](tools, job[1], job[2]), jobs)
            for fault in faults
        ]
    for fault in faults:
        print(f"error: {fault}", file=sys.stderr)
    print(f"{len(operations)} operations, {len(faults)} failures")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
