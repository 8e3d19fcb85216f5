"""Burn's models on Gridlane, beside Burn's own Flex and ONNX Runtime.

    pip install onnx onnxruntime safetensors huggingface_hub
    python3 benches/compare/burn_peers.py

Each time is the best of the rounds' medians. The contenders take turns.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from commands import output_of, progress
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from onnx import NodeProto, TensorProto, helper, numpy_helper
from safetensors.numpy import load_file

ROOT = Path(__file__).parents[2]
TARGET = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target"))
BESIDE_FLEX = ["mlp", "cnn", "encoder-1", "encoder-32"]
BESIDE_ONNX = ["minilm-1", "minilm-32", "resnet-1"]
SECONDS = 2.0
MOST_ERROR = 1e-4

Array = NDArray[Any]


def build(name: str) -> Path:
    """The benchmark, with `Device::flex()` as Flex or as Gridlane."""
    patch = f'patch.crates-io.burn-flex.path="{ROOT / "patch/burn-flex"}"'
    manifest = ROOT / "benches/burn/Cargo.toml"
    command = [
        "cargo",
        "build",
        "--release",
        f"--manifest-path={manifest}",
        f"--target-dir={TARGET}",
    ]
    subprocess.run(command + (["--config", patch] if name == "gridlane" else []), check=True)
    return Path(shutil.copy(TARGET / "release/burn-bench", TARGET / f"burn-bench-{name}"))


def resnet_graph(file: str) -> bytes:
    """ResNet-50 with these weights, as PyTorch would export it."""
    weights = {name: it for name, it in load_file(file).items() if it.dtype == np.float32}
    nodes: list[NodeProto] = []

    def add(kind: str, inputs: list[str], **attributes: int | list[int]) -> str:
        nodes.append(helper.make_node(kind, inputs, [f"x{len(nodes)}"], **attributes))
        return f"x{len(nodes) - 1}"

    def layer(x: str, conv: str, norm: str, stride: int = 1) -> str:
        padding = weights[f"{conv}.weight"].shape[-1] // 2
        x = add("Conv", [x, f"{conv}.weight"], strides=[stride] * 2, pads=[padding] * 4)
        parts = ["weight", "bias", "running_mean", "running_var"]
        return add("BatchNormalization", [x] + [f"{norm}.{part}" for part in parts])

    x = add("Relu", [layer("images", "conv1", "bn1", 2)])
    x = add("MaxPool", [x], kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for stage, blocks in enumerate([3, 4, 6, 3], 1):
        for nth in range(blocks):
            own, stride = f"layer{stage}.{nth}", 2 if stage > 1 and nth == 0 else 1
            y = add("Relu", [layer(x, f"{own}.conv1", f"{own}.bn1")])
            y = add("Relu", [layer(y, f"{own}.conv2", f"{own}.bn2", stride)])
            y = layer(y, f"{own}.conv3", f"{own}.bn3")
            if nth == 0:
                x = layer(x, f"{own}.downsample.0", f"{own}.downsample.1", stride)
            x = add("Relu", [add("Add", [y, x])])
    x = add("Flatten", [add("GlobalAveragePool", [x])])
    x = add("Gemm", [x, "fc.weight", "fc.bias"], transB=1)
    graph = helper.make_graph(
        nodes,
        "resnet",
        [helper.make_tensor_value_info("images", TensorProto.FLOAT, [1, 3, 224, 224])],
        [helper.make_tensor_value_info(x, TensorProto.FLOAT, [1, 1000])],
        [numpy_helper.from_array(it, name) for name, it in weights.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    return bytes(model.SerializeToString())


def real_model(case: str) -> tuple[str, Array, str | bytes, dict[str, Array]]:
    """The weights and the input for Burn, and the model and the inputs for ONNX Runtime."""
    name, batch = case.split("-")
    rng = np.random.default_rng(1)
    if name == "resnet":
        weights = hf_hub_download("timm/resnet50.a1_in1k", "model.safetensors")
        images = rng.standard_normal((int(batch), 3, 224, 224), np.float32)
        return weights, images, resnet_graph(weights), {"images": images}
    weights = hf_hub_download("sentence-transformers/all-MiniLM-L6-v2", "model.safetensors")
    model = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    ids = rng.integers(1000, 30000, (int(batch), 128))
    inputs = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
    return weights, ids.astype(np.int32), model, inputs


def time_burn(program: Path, case: str, *files: str) -> float:
    result = json.loads(output_of([str(program), case, str(SECONDS), *files]))
    if ("Gridlane" in result["device"]) != program.name.endswith("gridlane"):
        raise SystemExit(f"error: {program} ran on {result['device']}")
    return float(result["ms"])


def time_onnx(model: str | bytes, inputs: dict[str, Array]) -> tuple[float, Array]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = len(os.sched_getaffinity(0))
    session = onnxruntime.InferenceSession(model, options)
    output = [session.run(None, inputs) for _ in range(2)][-1][0]
    times: list[float] = []
    while len(times) < 3 or sum(times) < SECONDS:
        start = time.perf_counter()
        session.run(None, inputs)
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times), output


def beside_onnx(program: Path, case: str, rounds: int) -> tuple[float, float, float]:
    """Both times, and the largest difference between their outputs."""
    weights, given, model, inputs = real_model(case)
    own, peer = [], []
    with tempfile.TemporaryDirectory() as folder:
        given.tofile(f"{folder}/in")
        for _ in range(rounds):
            own.append(time_burn(program, case, weights, f"{folder}/in", f"{folder}/out"))
            ms, wanted = time_onnx(model, inputs)
            peer.append(ms)
        error = np.abs(np.fromfile(f"{folder}/out", np.float32) - wanted.ravel()).max()
    if not error <= MOST_ERROR:
        raise SystemExit(f"error: {case} differs from ONNX Runtime's by {error}")
    return min(own), min(peer), float(error)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", help="by default, all")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--built", action="store_true", help="use the programs of the last run")
    options = parser.parse_args()
    flex, gridlane = (
        TARGET / f"burn-bench-{name}" if options.built else build(name)
        for name in ["flex", "gridlane"]
    )
    ratios = []
    for case in options.cases or BESIDE_FLEX + BESIDE_ONNX:
        progress(case)
        if case in BESIDE_ONNX:
            own, peer, error = beside_onnx(gridlane, case, options.rounds)
            other = f"ONNX Runtime {peer:8.1f} ms, ratio {peer / own:.2f}, error {error:.1e}"
        else:
            times = [
                [time_burn(it, case) for it in (gridlane, flex)] for _ in range(options.rounds)
            ]
            own, peer = map(min, zip(*times, strict=True))
            ratios.append(peer / own)
            other = f"Flex         {peer:8.1f} ms, ratio {peer / own:.2f}"
        print(f"{case:11} Gridlane {own:8.1f} ms, {other}", flush=True)
    if ratios:
        print(f"beside Flex, in geometric mean: {statistics.geometric_mean(ratios):.2f}")


if __name__ == "__main__":
    main()
