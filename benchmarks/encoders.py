"""sentence-transformers against onnxruntime, on one core and the same model.

Run ``python -m benchmarks.encoders FILE COLUMN`` on a CSV of texts. It needs both libraries.
"""

import sys
import time
from collections.abc import Callable

import numpy as np
import onnxruntime
import pandas as pd
import torch
from huggingface_hub import hf_hub_download
from sentence_transformers import SentenceTransformer
from tokenizers import Tokenizer

N_TEXTS, BATCH, TOKENS = 512, 32, 256


def with_onnx(name: str) -> Callable[[list[str]], np.ndarray]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(hf_hub_download(name, "onnx/model.onnx"), options)
    tokenizer = Tokenizer.from_file(hf_hub_download(name, "tokenizer.json"))
    tokenizer.enable_padding()
    tokenizer.enable_truncation(TOKENS)

    def encode(texts: list[str]) -> np.ndarray:
        tokens = tokenizer.encode_batch(texts)
        ids, mask = np.array([t.ids for t in tokens]), np.array([t.attention_mask for t in tokens])
        inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids}
        sums = (session.run(None, inputs)[0] * mask[..., None]).sum(axis=1)
        return sums / np.linalg.norm(sums, axis=1, keepdims=True)

    return encode


def main(file: str, column: str) -> None:
    texts = sorted(pd.read_csv(file)[column].dropna()[:N_TEXTS], key=len)
    torch.set_num_threads(1)
    encoders = {
        "sentence-transformers": SentenceTransformer("all-MiniLM-L6-v2").encode,
        "onnxruntime": with_onnx("Xenova/all-MiniLM-L6-v2"),
    }
    found = []
    for name, encode in encoders.items():
        encode(texts[:BATCH])
        start = time.perf_counter()
        found.append(np.vstack([encode(texts[i : i + BATCH]) for i in range(0, len(texts), BATCH)]))
        print(f"{name}: {len(texts) / (time.perf_counter() - start):.0f} texts a second")
    print(f"Largest difference: {abs(found[0] - found[1]).max():.1e}")


if __name__ == "__main__":
    main(*sys.argv[1:])
