"""LoRA adapters, against what PEFT recorded."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from checkpoints import REFERENCE, write_safetensors
from checkpoints.adapters import ADAPTERS, TOKENS, write_adapter
from checkpoints.encoders import change_json
from programs import quern, quern_error
from safetensors.numpy import load_file
from servers import Server

import gguf

RECORDED = np.load(REFERENCE / "adapters.npz")
PROMPT = TOKENS * 12


def likeliest(server, prompt=TOKENS, **fields):
    """The log-probabilities of the 20 likeliest tokens at each of 3 places."""
    body = {"prompt": prompt, "n_predict": 3, "n_probs": 20, "temperature": 0, "ignore_eos": True, **fields}
    places = server.json("/completion", body)["completion_probabilities"]
    return [{item["id"]: item["logprob"] for item in place["top_logprobs"]} for place in places]


def scales(*values):
    return [{"id": index, "scale": scale} for index, scale in enumerate(values)]


def write_gguf_adapter(path, tensors, family="qwen3", alpha=12.0):
    writer = gguf.GGUFWriter(path, family)
    writer.add_type("adapter")
    writer.add_string("adapter.type", "lora")
    writer.add_float32("adapter.lora.alpha", alpha)
    for name, values in tensors.items():
        writer.add_tensor(name, values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    parent = tmp_path_factory.mktemp("adapters")
    return [write_adapter("llama2", parent / str(seed), seed, rank) for seed, rank in enumerate([4, 16, 33])]


@pytest.fixture(scope="module")
def server(tiny, folders):
    flags = ["--lora", f"{folders[0]},{folders[1]}", "--lora-scaled", f"{folders[2]}:0.5"]
    with Server(tiny("llama2", "q8_0"), *flags, "-t", 2) as running:
        yield running


@pytest.mark.parametrize("name", ADAPTERS)
def test_a_peft_folder_gives_the_predictions_of_peft(tiny, tmp_path, name):
    with Server(tiny(name), "--lora", write_adapter(name, tmp_path / "adapter")) as server:
        errors = [
            max(abs(value - RECORDED[name][token]) for token, value in likeliest(server, lora=scales(scale))[0].items())
            for scale in (1, 0)
        ]
    assert errors[0] < 0.02 and errors[1] > 0.3


def test_a_gguf_adapter_gives_the_same(tiny, tmp_path):
    folder = write_adapter("qwen3", tmp_path / "adapter")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.QWEN3, 8)
    tensors = {}
    for name, values in load_file(folder / "adapter_model.safetensors").items():
        module, half = name.removeprefix("base_model.model.").removesuffix(".weight").rsplit(".", 1)
        tensors[f"{names.get_name(module)}.weight.{half.lower()}"] = values.astype(np.float16)
    with Server(tiny("qwen3"), "--lora", folder, "--lora", write_gguf_adapter(tmp_path / "a.gguf", tensors)) as server:
        assert likeliest(server, lora=scales(1, 0)) == likeliest(server, lora=scales(0, 1))


def test_requests_with_other_adapters_share_steps_but_keep_their_bits(tiny, server, folders):
    mixes = [scales(1, 0, 0), scales(0, 1, 0), scales(0, 0, 0), scales(1, -0.5, 2), scales(0.5, 0, 0), scales(0, 1, 1)]
    alone = [likeliest(server, PROMPT, lora=mix, cache_prompt=False, n_predict=30) for mix in mixes]
    assert len({json.dumps(places) for places in alone}) == len(mixes)
    before = server.metrics()["llamacpp:n_decode_total"]
    with ThreadPoolExecutor(12) as pool:
        assert list(pool.map(lambda mix: likeliest(server, PROMPT, lora=mix, n_predict=30), mixes * 2)) == alone * 2
    assert server.metrics()["llamacpp:n_decode_total"] - before < 12 * 30
    for flags, index in [([], 2), (["--lora", folders[1], "--isa", "portable"], 1)]:
        with Server(tiny("llama2", "q8_0"), *flags) as other:
            assert likeliest(other, PROMPT, n_predict=30) == alone[index]


def test_only_equal_scales_share_cached_state(server):
    def cached(*values):
        body = {"prompt": PROMPT[1:], "n_predict": 1, "lora": scales(*values)}
        return server.json("/completion", body)["timings"]["cache_n"]

    assert [cached(1, 0, 3), cached(1, 0, 2), cached(0, 1, 3)] == [0, 0, 0]
    assert cached(1, 0, 3) > 0


def test_a_saved_cache_is_not_used_with_another_adapter(tiny, tmp_path):
    def cached(seed):
        adapter = write_adapter("llama2", tmp_path / f"adapter-{len(list(tmp_path.iterdir()))}", seed)
        with Server(tiny("llama2"), "--lora", adapter, "--cache-dir", tmp_path / "cache") as server:
            return server.json("/completion", {"prompt": PROMPT, "n_predict": 1})["timings"]["cache_n"] > 0

    assert [cached(0), cached(1), cached(0)] == [False, False, True]


def test_the_route_lists_and_sets_the_default_scales(tiny, folders):
    with Server(tiny("llama2"), "--lora", folders[0], "--lora", folders[1], "--lora-init-without-apply") as server:
        assert server.json("/lora-adapters") == [{"id": i, "path": str(folders[i]), "scale": 0} for i in (0, 1)]
        assert server.json("/lora-adapters", [{"id": 1, "scale": 0.5}]) == {"success": True}
        assert [item["scale"] for item in server.json("/lora-adapters")] == [0, 0.5]
        assert likeliest(server) == likeliest(server, lora=[]) == likeliest(server, lora=scales(0, 0.5))
        assert "adapter 2" in server.json("/lora-adapters", scales(1, 1, 1), 400)["error"]["message"]
        assert "array" in server.json("/lora-adapters", {}, 400)["error"]["message"]
        assert (
            "lora[0].scale" in server.json("/completion", {"prompt": "a", "lora": scales("x")}, 400)["error"]["message"]
        )
        assert [item["scale"] for item in server.json("/lora-adapters")] == [0, 0.5]


def test_drafts_do_not_change_an_adapters_text(tiny, folders):
    flags = [
        "run",
        "-m",
        tiny("llama2"),
        "--lora",
        folders[0],
        "-no-cnv",
        "-p",
        "the miller " * 9,
        "-n",
        40,
        "--temp",
        0,
    ]
    assert quern(*flags, "-md", tiny("llama2")).stdout == quern(*flags, "--spec-type", "none").stdout


def test_an_adapter_that_does_not_fit_is_named(tiny, tmp_path):
    def refusal(adapter, name="qwen3"):
        error = quern_error("run", "-m", tiny(name), "--lora", adapter, "-p", "a")
        assert f"the adapter {adapter}: " in error
        return error

    def pair(name, inputs=256):
        return {f"{name}.lora_a": np.ones((2, inputs), np.float32), f"{name}.lora_b": np.ones((256, 2), np.float32)}

    file, query = tmp_path / "a.gguf", "blk.0.attn_q.weight"
    assert "not a LoRA adapter" in refusal(tiny("qwen3"))
    assert "family" in refusal(write_gguf_adapter(file, pair(query), "llama"))
    assert "another model" in refusal(write_gguf_adapter(file, pair(query, 32)))
    assert "which the model lacks" in refusal(write_gguf_adapter(file, pair("blk.9.attn_q.weight")))
    assert "half of a pair" in refusal(write_gguf_adapter(file, dict([pair(query).popitem()])))
    assert "stack" in refusal(write_gguf_adapter(file, pair("blk.0.ffn_up_exps.weight"), "qwen3moe"), "qwen3moe")

    folder = write_adapter("qwen3", tmp_path / "adapter")
    assert "convert the adapter to GGUF" in refusal(folder, "deepseek-v2")
    write_safetensors(folder / "adapter_model.safetensors", {"lm_head.weight": np.ones((2, 2), np.float32)}, "F32")
    assert "merge the adapter" in refusal(folder)
    change_json(folder / "adapter_config.json", use_dora=True)
    assert "use_dora" in refusal(folder)
