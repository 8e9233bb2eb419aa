"""banking77 as sentence embeddings. This suite downloads the model from Hugging Face."""

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from sklearn.linear_model import LogisticRegression
from tokenizers import Tokenizer

from benchmarks.harness import table
from benchmarks.suites.text import read
from srelm import RELMClassifier, SRELMClassifier
from srelm._typing import Array

PEERS = ("scikit-learn",)
MODEL = "Xenova/all-MiniLM-L6-v2"


def embed(texts: list[str]) -> Array:
    """The mean over each text's tokens, at a length of 1."""
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json")).compile()
    session = onnxruntime.InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"))
    tokens = [np.trim_zeros(np.array(tokenizer.encode(text).ids, np.int64)) for text in texts]
    lengths, X = np.array(list(map(len, tokens))), np.empty((len(texts), 384))
    for length in np.unique(lengths):  # Texts of one length need no padding.
        ids = np.array([tokens[i] for i in np.flatnonzero(lengths == length)])
        inputs = {"input_ids": ids, "attention_mask": 0 * ids + 1, "token_type_ids": 0 * ids}
        X[lengths == length] = session.run(None, inputs)[0].mean(axis=1)
    return X / np.linalg.norm(X, axis=1, keepdims=True)


def run() -> str:
    train, test = ((embed(list(f["text"])), f["category"]) for f in map(read, ("train", "test")))
    models = {
        "`SRELMClassifier()`": SRELMClassifier(random_state=0),
        '`RELMClassifier(hidden="identity")`': RELMClassifier(hidden="identity", random_state=0),
        "`LogisticRegression(C=30)`": LogisticRegression(C=30, max_iter=500),
    }
    rows = ([label, f"{m.fit(*train).score(*test):.2%}"] for label, m in models.items())
    return table([f"banking77, by {MODEL}", "Test accuracy"], rows)
