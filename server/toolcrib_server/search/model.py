"""The embedding model. It needs the extra [search], and everything here blocks."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnxruntime  # type: ignore[import-untyped]
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from tokenizers import Tokenizer, Truncation

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
_FILES = ("tokenizer.json", "onnx/model.onnx")
_MAX_TOKENS = 256
"""What the model was made for."""

Vectors = NDArray[np.float32]


class Model:
    def __init__(self, folder: Path | None) -> None:
        """Without a folder it is downloaded, unless Hugging Face's cache has it."""
        tokenizer, network = (
            str(folder / name) if folder else hf_hub_download(REPOSITORY, name, revision=REVISION)
            for name in _FILES
        )
        self._tokenizer = Tokenizer.from_file(tokenizer).compile()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # The other cores are for calls.
        options.enable_cpu_mem_arena = False
        self._session = onnxruntime.InferenceSession(network, options, ["CPUExecutionProvider"])
        self._inputs = [each.name for each in self._session.get_inputs()]

    def embed(self, text: str) -> Vectors:
        """The mean of its tokens' vectors, scaled to length 1."""
        tokens = self._tokenizer.encode(text, padding=None, truncation=Truncation(_MAX_TOKENS))
        known = {
            "input_ids": tokens.ids,
            "attention_mask": tokens.attention_mask,
            "token_type_ids": tokens.type_ids,
        }
        inputs = {name: np.array([known[name]], np.int64) for name in self._inputs}
        mean: Vectors = self._session.run(None, inputs)[0][0].mean(axis=0)
        return mean / np.linalg.norm(mean)

    @staticmethod
    def stack(vectors: Sequence[Vectors]) -> Vectors:
        return np.stack(vectors)

    @staticmethod
    def near(matrix: Vectors, query: Vectors, least: float) -> list[tuple[int, float]]:
        """The rows whose cosine with the query is at least that, each with the cosine."""
        cosines = np.einsum("ij,j->i", matrix, query)  # Unlike `@`, it starts no threads.
        rows = np.flatnonzero(cosines >= least)
        return list(zip(rows.tolist(), cosines[rows].tolist(), strict=True))
