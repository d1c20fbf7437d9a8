"""Records what Transformers makes of chats with pictures, so that the tests have an outside reference.

pip install numpy pillow torch torchvision transformers
PYTHONPATH=tests/e2e python tests/reference/record_pictures.py
"""

import json
import tempfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from checkpoints import REFERENCE, vision
from PIL import Image

STEPS = 4
LIKELIEST = 8
# The classes of each family, by the start of their names, and what its template writes for a picture.
FAMILIES = {
    "idefics3": ("Idefics3", "Idefics3ImageProcessorPil", "<image>"),
    "gemma3": ("Gemma3", "Gemma3ImageProcessorPil", "<start_of_image>"),
    "gemma4": ("Gemma4", "Gemma4ImageProcessorPil", "<|image|>"),
    "qwen3_vl": ("Qwen3VL", "Qwen2VLImageProcessorPil", "<|vision_start|><|image_pad|><|vision_end|>"),
    "qwen3_5": ("Qwen3VL", "Qwen2VLImageProcessorPil", "<|vision_start|><|image_pad|><|vision_end|>"),
    "lfm2_vl": ("Lfm2Vl", "Lfm2VlImageProcessor", "<image>"),
}
GEMMA_TOKENS = {
    "gemma3": {"image_token": "<image_soft_token>", "boi_token": "<start_of_image>", "eoi_token": "<end_of_image>"},
    "gemma4": {"image_token": "<|image|>", "boi_token": "<|image>", "eoi_token": "<image|>"}
    | {f"{role}_token": f"<{role}>" for role in ("audio", "boa", "eoa")},
}


def pictures_of(chat: vision.Chat) -> list[Image.Image]:
    return [Image.fromarray(vision.drawing(*part)) for part in chat if not isinstance(part, str)]


def tiny_inputs(folder: Path, chat: vision.Chat) -> Any:
    kind = json.loads((folder / "config.json").read_text())["model_type"]
    family, image_class, marker = FAMILIES[kind]
    tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(
        folder, extra_special_tokens=GEMMA_TOKENS.get(kind, {})
    )
    tokenizer.pad_token = tokenizer.eos_token
    settings = json.loads((folder / "preprocessor_config.json").read_text())
    parts = {"image_processor": getattr(transformers, image_class)(**settings), "tokenizer": tokenizer}
    if kind in ("idefics3", "gemma3"):
        parts["image_seq_len" if kind == "idefics3" else "image_seq_length"] = 4 if kind == "idefics3" else 36
    if family in ("Gemma4", "Qwen3VL"):
        parts["video_processor"] = getattr(transformers, f"{family}VideoProcessor")()
    if family == "Gemma4":
        parts["feature_extractor"] = transformers.Gemma4AudioFeatureExtractor()
    content = "".join(part if isinstance(part, str) else marker for part in chat)
    text = tokenizer.apply_chat_template(
        [{"role": "user", "content": content}], tokenize=False, add_generation_prompt=True
    )
    text = text.replace(f": {marker}", f":{marker}")  # as SmolVLM's own template has it
    starts_itself = tokenizer.bos_token in text
    processor = getattr(transformers, f"{family}Processor")(**parts)
    return processor(text=[text], images=[pictures_of(chat)], add_special_tokens=not starts_itself, return_tensors="pt")


def real_inputs(repo: str, chat: vision.Chat) -> Any:
    processor = transformers.AutoProcessor.from_pretrained(repo, backend="pil")
    content = [{"type": "text", "text": part} if isinstance(part, str) else {"type": "image"} for part in chat]
    text = processor.apply_chat_template([{"role": "user", "content": content}], add_generation_prompt=True)
    return processor(text=[text], images=[pictures_of(chat)], return_tensors="pt")


def record(source: str, name: str, inputs: Any) -> dict[str, Any]:
    model, report = transformers.AutoModelForImageTextToText.from_pretrained(
        source, dtype=torch.float32, attn_implementation="eager", output_loading_info=True
    )
    if report["missing_keys"]:
        raise ValueError(f"{source} lacks {report['missing_keys']}")
    steps = model.generate(
        **inputs, max_new_tokens=STEPS, do_sample=False, output_logits=True, return_dict_in_generate=True
    )
    best = torch.cat(steps.logits).log_softmax(-1).topk(LIKELIEST)
    return {
        f"{name}/tokens": inputs["input_ids"].shape[1],
        f"{name}/ids": best.indices,
        f"{name}/logprobs": best.values,
    }


def main() -> None:
    recorded = {}
    with tempfile.TemporaryDirectory() as parent:
        for name in vision.VISION_MODELS:
            folder = vision.write_vision_model(name, Path(parent))
            for index, chat in enumerate(vision.CHATS):
                recorded |= record(str(folder), f"{name}/{index}", tiny_inputs(folder, chat))
    repo = vision.REAL_VISION_MODELS[vision.REAL]
    for index, chat in enumerate(vision.REAL_CHATS):
        inputs = real_inputs(repo, chat)
        recorded |= record(repo, f"{vision.REAL}/{index}", inputs)
        tiles = (inputs["pixel_values"][0] * 127.5 + 127.5).round().byte().permute(0, 2, 3, 1)
        recorded[f"{vision.REAL}/{index}/pixels"] = [zlib.crc32(tile.numpy().tobytes()) for tile in tiles]
    np.savez_compressed(REFERENCE / "pictures.npz", allow_pickle=False, **recorded)


if __name__ == "__main__":
    main()
