"""Records log-probabilities from PEFT, so that the tests of LoRA have an outside reference.

pip install numpy torch transformers peft
PYTHONPATH=tests/e2e python tests/reference/record_adapters.py
"""

import tempfile
from pathlib import Path

import numpy as np
import peft
import torch
import transformers
from checkpoints import REFERENCE, adapters, write_checkpoint


def main() -> None:
    recorded = {}
    with tempfile.TemporaryDirectory() as parent:
        for name in adapters.ADAPTERS:
            base = write_checkpoint(name, Path(parent, name), text_only=True)
            model = transformers.AutoModelForCausalLM.from_pretrained(base, dtype=torch.float32)
            tuned = peft.PeftModel.from_pretrained(model, adapters.write_adapter(name, base / "adapter"))
            with torch.no_grad():
                logits = tuned(torch.tensor([adapters.TOKENS])).logits[0, -1]
            recorded[name] = np.asarray(logits.log_softmax(0), np.float32)
    np.savez_compressed(REFERENCE / "adapters.npz", allow_pickle=False, **recorded)


if __name__ == "__main__":
    main()
