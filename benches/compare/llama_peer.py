"""The Llama example beside llama.cpp, on the same GGUF files.

    pip install llama-cpp-python gguf huggingface_hub
    python3 benches/compare/llama_peer.py target/release/llama

llama-cpp-python builds llama.cpp for this processor, which a binary package does not.
"""

import argparse
import json
import os
import random
import statistics
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from commands import output_of, progress
from huggingface_hub import snapshot_download
from llama_cpp import Llama
from numpy.typing import NDArray

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
FORMATS = ["F16", "Q8_0", "Q4_0"]
PROMPTS = ["The river had frozen overnight, and", "def fibonacci(n):", "In 1905, Albert Einstein"]
# The text for perplexity is the start of a licence that is in every checkout.
TEXT = " ".join((Path(__file__).parents[2] / "LICENSE-APACHE").read_text().split()[:700])
THREADS = len(os.sched_getaffinity(0))
RUNS = 5

Floats = NDArray[np.float32]


def read_tensors(path: Path) -> Iterator[tuple[str, Floats]]:
    """The file's weights are bfloat16, which NumPy lacks."""
    data = path.read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    for name, entry in json.loads(data[8:start]).items():
        if name != "__metadata__":
            first, end = entry["data_offsets"]
            halves = np.frombuffer(data[start + first : start + end], np.uint16)
            yield name, (halves.astype(np.uint32) << 16).view(np.float32).reshape(entry["shape"])


def add_tokenizer(writer: gguf.GGUFWriter, folder: Path, config: dict[str, Any]) -> None:
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    ids, merges = tokenizer["model"]["vocab"], tokenizer["model"]["merges"]
    special = {token["content"] for token in tokenizer["added_tokens"]}
    tokens = sorted(ids, key=ids.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([3 if token in special else 1 for token in tokens])
    writer.add_token_merges([it if isinstance(it, str) else " ".join(it) for it in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    settings = json.loads((folder / "tokenizer_config.json").read_text())
    writer.add_chat_template(settings["chat_template"])


def write_gguf(folder: Path, format_name: str, path: Path) -> None:
    config = json.loads((folder / "config.json").read_text())
    heads, groups = config["num_attention_heads"], config["num_key_value_heads"]
    writer = gguf.GGUFWriter(path.with_suffix(".part"), "llama")
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads)
    writer.add_head_count_kv(groups)
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    add_tokenizer(writer, folder, config)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, data in read_tensors(folder / "model.safetensors"):
        name = names.get_name(name, try_suffixes=(".weight",))
        turned = heads if "attn_q" in name else groups if "attn_k" in name else 0
        if turned:
            # GGUF has the two elements of a rotary pair side by side.
            data = data.reshape(turned, 2, -1, data.shape[1]).swapaxes(1, 2).reshape(data.shape)
        # As llama-quantize leaves a table whose rows are no multiple of 256.
        own = "Q8_0" if "token_embd" in name and format_name == "Q4_0" else format_name
        kind = gguf.GGMLQuantizationType[own if data.ndim == 2 else "F32"]
        writer.add_tensor(name, gguf.quants.quantize(data, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    path.with_suffix(".part").rename(path)


def load(path: Path, **options: bool) -> Llama:
    threads = {"n_threads": THREADS, "n_threads_batch": THREADS}
    return Llama(str(path), n_ctx=1024, verbose=False, **threads, **options)


def speed(model: Llama, count: int, at_once: int) -> float:
    speeds = []
    for _ in range(1 + RUNS):
        tokens = [random.randrange(model.n_vocab()) for _ in range(count)]
        model.reset()
        start = time.perf_counter()
        for first in range(0, count, at_once):
            model.eval(tokens[first : first + at_once])
        speeds.append(count / (time.perf_counter() - start))
    return statistics.mean(speeds[1:])


def ours(program: Path, path: Path, *arguments: str) -> dict[str, Any]:
    command: list[str | Path] = [program, "--device=cpu", "--json", "--model", path, *arguments]
    report: dict[str, Any] = json.loads(output_of(command))
    return report


def compare_speeds(program: Path, path: Path, rounds: int) -> list[float]:
    """llama.cpp gets the better of its two kinds of attention."""
    peers = [load(path, flash_attn=fused) for fused in (False, True)]
    speeds: dict[str, list[tuple[float, float]]] = {"prompt": [], "generation": []}
    for nth in range(rounds):
        progress(f"{path.stem}, round {nth + 1}")
        report = ours(program, path, "--bench")
        prompt = max(speed(peer, 128, 128) for peer in peers)
        speeds["prompt"].append((report["prompt_tokens_per_second"], prompt))
        generation = max(speed(peer, 64, 1) for peer in peers)
        speeds["generation"].append((report["tokens_per_second"], generation))
    progress("")
    ratios = []
    for name, pairs in speeds.items():
        own, peer = (statistics.median(side) for side in zip(*pairs, strict=True))
        ratios.append(own / peer)
        print(
            f"{path.stem:6}{name:12}gridlane {own:7.1f}   llama.cpp {peer:7.1f}   {own / peer:.2f}"
        )
    return ratios


def compare_results(program: Path, path: Path) -> bool:
    peer, report = (
        load(path, logits_all=True),
        ours(program, path, "--perplexity", "--prompt", TEXT),
    )
    ids = peer.tokenize(TEXT.encode())
    peer.eval(ids)
    logits = np.asarray(peer.scores[: len(ids) - 1], np.float64)
    logs = logits[np.arange(len(logits)), ids[1:]] - np.logaddexp.reduce(logits, axis=1)
    own, wanted = report["perplexity"], float(np.exp(-logs.mean()))
    print(f"{path.stem:6}{'perplexity':12}gridlane {own:7.3f}   llama.cpp {wanted:7.3f}")
    agrees = bool(report["prompt_ids"] == ids and abs(own / wanted - 1) <= 0.02)
    for prompt in PROMPTS if path.stem == "F16" else []:
        found = ours(program, path, "--tokens=40", "--prompt", prompt)["new_ids"]
        peer.reset()
        greedy = peer.generate(peer.tokenize(prompt.encode()), temp=0, repeat_penalty=1)
        is_same = all(token == next(greedy) for token in found)
        print(
            f"{path.stem:6}{len(found)} greedy tokens {'agree' if is_same else 'DIFFER'}: {prompt}"
        )
        agrees &= is_same
    return agrees


def main() -> None:
    parser = argparse.ArgumentParser(description="The Llama example beside llama.cpp.")
    parser.add_argument("program", type=Path, help="the example, built with --release")
    parser.add_argument("--files", type=Path, default=Path("target/gguf"), help="where they go")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    arguments.files.mkdir(parents=True, exist_ok=True)
    paths = [arguments.files / f"{name}.gguf" for name in FORMATS]
    for path in paths:
        if not path.exists():
            wanted = ["config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"]
            write_gguf(Path(snapshot_download(MODEL, allow_patterns=wanted)), path.stem, path)
    verdicts = [compare_results(arguments.program, path) for path in paths]
    ratios = [
        it for path in paths for it in compare_speeds(arguments.program, path, arguments.rounds)
    ]
    print(f"geometric mean (above 1: ours is faster): {statistics.geometric_mean(ratios):.2f}")
    if not all(verdicts):
        raise SystemExit("the results differ from llama.cpp's")


if __name__ == "__main__":
    main()
