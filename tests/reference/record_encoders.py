"""Records embeddings and scores from Sentence Transformers, so that the tests have an outside reference.

pip install numpy torch transformers sentence-transformers
PYTHONPATH=tests/e2e python tests/reference/record_encoders.py
"""

import tempfile
from pathlib import Path

import numpy as np
import torch
import transformers
from checkpoints import REFERENCE, Floats, encoders
from sentence_transformers import CrossEncoder, SentenceTransformer

# From Qwen3-Reranker's model card.
QWEN3_PROMPT = (
    "<|im_start|>system\nJudge whether the Document meets the requirements based on the Query and the Instruct "
    'provided. Note that the answer can only be "yes" or "no".<|im_end|>\n<|im_start|>user\n<Instruct>: Given a web '
    "search query, retrieve relevant passages that answer the query\n<Query>: {}\n<Document>: {}<|im_end|>\n"
    "<|im_start|>assistant\n<think>\n\n</think>\n\n"
)


def embeddings(source: str, texts: list[str]) -> Floats:
    return np.asarray(SentenceTransformer(source, model_kwargs={"dtype": torch.float32}).encode(texts, batch_size=1))


def scores(source: str, texts: list[str]) -> Floats:
    pairs = [(encoders.QUERY, text) for text in texts]
    return np.asarray(CrossEncoder(source).predict(pairs, activation_fn=torch.nn.Identity()))


def qwen3_scores(source: str, texts: list[str]) -> Floats:
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_file=f"{source}/tokenizer.json")
    model = transformers.AutoModelForCausalLM.from_pretrained(source, dtype=torch.float32).requires_grad_(False)
    answers = tokenizer.convert_tokens_to_ids(["yes", "no"])
    prompts = [tokenizer.encode(QWEN3_PROMPT.format(encoders.QUERY, text), add_special_tokens=False) for text in texts]
    return np.array([model(torch.tensor([ids])).logits[0, -1, answers].softmax(0)[0] for ids in prompts], np.float32)


def main() -> None:
    recorded = {}
    with tempfile.TemporaryDirectory() as parent:
        for name in encoders.EMBEDDERS + encoders.RERANKERS:
            run = qwen3_scores if name == "qwen3-reranker" else scores if name in encoders.RERANKERS else embeddings
            recorded[name] = run(str(encoders.write_encoder(name, Path(parent))), encoders.TEXTS)
    for name, repo in encoders.REAL_EMBEDDERS.items():
        recorded[name] = embeddings(repo, encoders.WORLD_TEXTS).astype(np.float16)
    for name, repo in encoders.REAL_RERANKERS.items():
        recorded[name] = scores(repo, encoders.WORLD_TEXTS)
    np.savez_compressed(REFERENCE / "encoders.npz", allow_pickle=False, **recorded)


if __name__ == "__main__":
    main()
