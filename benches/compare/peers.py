"""Install and build the peers."""

import os
import re
import shutil
from pathlib import Path

from commands import Command, output_of, progress

HERE = Path(__file__).resolve().parent
PEERS = Path(os.environ.get("GRIDLANE_PEERS", Path.home() / ".cache/gridlane-peers"))
OPENCL_PACKAGES = ["python=3.11", "numpy", "pyopencl", "pocl-cpu=7.1", "intel-opencl-rt"]
# A flag of /proc/cpuinfo, and ISPC's name for the instruction set, best first.
INSTRUCTION_SETS = {"avx512vl": "avx512skx", "avx2": "avx2", "avx": "avx1"}


def install(what: str, prefix: Path, packages: list[str]) -> None:
    if not shutil.which("micromamba"):
        raise SystemExit(f"micromamba is needed to install {what}; please add it")
    progress(f"installing {what} in {prefix}")
    channel = ["--override-channels", "-c", "conda-forge"]
    output_of(["micromamba", "create", "-qy", "-p", prefix, *channel, *packages])


def install_opencl() -> None:
    if not (PEERS / "bin/python").exists():
        install("the OpenCL runtimes", PEERS, OPENCL_PACKAGES)


def install_ispc() -> Path:
    if chosen := os.environ.get("GRIDLANE_ISPC"):
        return Path(chosen)
    # In a prefix of its own, so that its LLVM cannot change the OpenCL runtimes' packages.
    compiler = PEERS / "ispc/bin/ispc"
    if not compiler.exists():
        install("ISPC", PEERS / "ispc", ["ispc"])
    return compiler


def build_by_hand() -> Path:
    flags = ["-O2", "-mavx2", "-mfma", "-fopenmp"]
    output_of(["cc", *flags, HERE / "by_hand.c", "-lm", "-o", PEERS / "by_hand"])
    return PEERS / "by_hand"


def ispc_version(compiler: Path) -> str:
    found = re.search(r"\d+\.\d+\.\d+", output_of([compiler, "--version"]))
    return found[0] if found else "unknown"


def ispc_target(lanes: int) -> str:
    flags = Path("/proc/cpuinfo").read_text().split()
    for flag, name in INSTRUCTION_SETS.items():
        if flag in flags:
            return f"{name}-i32x{lanes}"
    raise SystemExit("ISPC needs AVX for 16 lanes")


def build_ispc(compiler: Path, sources: list[Path], target: str, folder: Path) -> Path:
    progress(f"compiling ISPC for {target}")
    objects = [folder / f"{source.stem}-{target}.o" for source in sources]
    for source, output in zip(sources, objects, strict=True):
        output_of([compiler, "-O3", "--pic", "--woff", f"--target={target}", source, "-o", output])
    library = folder / f"{target}.so"
    link: Command = ["cc", "-O2", "-fopenmp", "-shared", "-fPIC", HERE / "ispc_tasks.c"]
    output_of([*link, *objects, "-lm", "-o", library])
    return library
