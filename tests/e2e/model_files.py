"""Changes GGUF files with the gguf package, and gets their logits from Quern."""

import tempfile

import numpy as np
from programs import tool

import gguf


class ModelFile:
    """A file's keys and tensors, to be changed and written elsewhere."""

    def __init__(self, path):
        reader = gguf.GGUFReader(path)
        self.keys = {
            name: [field.contents(), *field.types] for name, field in reader.fields.items() if name[:5] != "GGUF."
        }
        self.tensors = {tensor.name: np.array(tensor.data) for tensor in reader.tensors}
        self.types = {tensor.name: tensor.tensor_type for tensor in reader.tensors}

    def set(self, key, value):
        kind = self.keys[key][1:] if key in self.keys else [gguf.GGUFValueType.get_type(value)]
        self.keys[key] = [value, *kind]

    def write(self, path, **options):
        writer = gguf.GGUFWriter(path, self.keys["general.architecture"][0], **options)
        for key, value in self.keys.items():
            if key != "general.architecture":
                writer.add_key_value(key, *value)
        for name, data in self.tensors.items():
            writer.add_tensor(name, data, raw_dtype=self.types[name] if data.dtype == np.uint8 else None)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        return path


def logits_of_each(model, prompts, threads=2, step=512, isa="", mtp=False):
    """A [position, token] array for each prompt."""
    lines = "".join(" ".join(map(str, prompt)) + "\n" for prompt in prompts)
    with tempfile.NamedTemporaryFile() as output:
        tool("dump_logits", model, output.name, threads, step, isa, 1, "mtp" if mtp else "", stdin=lines)
        rows = np.fromfile(output.name, np.float32).reshape(sum(map(len, prompts)), -1)
    return np.split(rows, np.cumsum([len(prompt) for prompt in prompts])[:-1])


def logits_of(model, tokens, **options):
    return logits_of_each(model, [tokens], **options)[0]


def same_bits(left, right):
    return np.array_equal(left.view(np.uint32), right.view(np.uint32))


def log_softmax(logits):
    shifted = logits.astype(np.float64) - logits.max(axis=-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))
