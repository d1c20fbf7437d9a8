"""Ollama's API through its own client and LangChain's, and its store."""

import hashlib
import json

import numpy as np
import ollama
import pytest
from checkpoints.vision import drawing
from langchain_core.vectorstores import InMemoryVectorStore
from langchain_ollama import ChatOllama, OllamaEmbeddings, OllamaLLM
from mock_hub import REPO, running_hub
from model_files import ModelFile, logits_of, same_bits
from PIL import Image
from programs import quern
from pydantic import BaseModel
from scripted_model import say
from servers import AGE, WEATHER, Server, eventually, no_other_models, shelf, user

HI = [user("Hi")]
TOOLS = [{"type": "function", "function": WEATHER}]
DIRECT = {"client_kwargs": {"trust_env": False}}


@pytest.fixture(scope="module")
def server(tmp_path_factory, scripted_model, model, encoder, sighted):
    """`caller` is the scripted model, told to call a tool."""
    folder = tmp_path_factory.mktemp("ollama")
    shelf(folder / "shelf", chat=scripted_model, caller=scripted_model, tiny=model, bert=encoder("bert"), eyes=sighted)
    ((token, bias),) = say("call")["logit_bias"].items()
    (folder / "presets.ini").write_text(f"[caller]\nlogit-bias = {token}+{bias}\n")
    flags = ["--models-dir", folder / "shelf", "--models-preset", folder / "presets.ini", "--temp", 0, "-c", 2048]
    with Server(None, *flags, env=no_other_models(folder)) as server:
        yield server


def running(server):
    return [each.model for each in server.ollama.ps().models]


def test_chat_streams_by_default_and_keeps_thinking_apart(server):
    reply = server.ollama.chat("chat", HI)
    assert (reply.message.content, reply.message.thinking, reply.done_reason) == (
        "Hello there!!",
        "Let me think.",
        "stop",
    )
    assert reply.eval_count > 3 and reply.eval_duration > 0
    assert server.ollama.chat("chat", HI, think=False).message.thinking is None
    response = server.request("/api/chat", {"model": "chat:latest", "messages": HI})
    chunks = [json.loads(line) for line in response.text.splitlines()]
    assert response.getheader("Content-Type") == "application/x-ndjson"
    assert "".join(chunk["message"]["content"] for chunk in chunks) == "Hello there!!"
    assert [chunk["done"] for chunk in chunks] == [False] * (len(chunks) - 1) + [True]


def test_options_mean_what_openais_fields_do(server):
    sampling = {"seed": 3, "temperature": 1.5, "top_k": 5, "repeat_penalty": 1.3}
    expected = server.chat("Hi", model="tiny", max_tokens=9, **sampling).choices[0].message.content
    options = {**sampling, "num_predict": 9, "num_ctx": 4096}
    reply = server.ollama.generate("tiny", "Hi", options=options, logprobs=True, top_logprobs=2)
    assert (reply.response, reply.done_reason, reply.eval_count) == (expected, "length", 9)
    assert [len(each.top_logprobs) for each in reply.logprobs] == [2] * 9
    raw = server.json("/completion", {"model": "tiny", "prompt": "Hi", "n_predict": 9, **sampling})["content"]
    assert server.ollama.generate("tiny", "Hi", raw=True, options=options).response == raw
    assert server.ollama.chat("chat", HI, options={"stop": ["there"]}).message.content == "Hello "


def test_tools_are_called_and_answered(server):
    message = server.ollama.chat("caller", HI, tools=TOOLS).message
    streamed = server.ollama.chat("caller", HI, tools=TOOLS, stream=True)
    assert [call for chunk in streamed for call in chunk.message.tool_calls or []] == message.tool_calls
    (call,) = message.tool_calls
    assert (call.function.name, call.function.arguments) == ("weather", {"days": 3, "city": "Oslo"})
    history = [*HI, message, {"role": "tool", "tool_name": "weather", "content": "rain"}]
    assert server.ollama.chat("chat", history, tools=TOOLS).message.content == "Hello there!!"


@pytest.mark.parametrize("form", ["json", AGE])
def test_format_binds_the_answer(server, form):
    assert json.loads(server.ollama.chat("chat", HI, format=form).message.content) == {"age": 42}


def test_pictures_are_seen(server, tmp_path):
    counts = []
    for size in ((37, 22), (150, 150)):
        Image.fromarray(drawing(*size)).save(path := tmp_path / "picture.png")
        chat = server.ollama.chat("eyes", [{**user("What?"), "images": [path]}], options={"num_predict": 4})
        generated = server.ollama.generate("eyes", "What?", images=[path], options={"num_predict": 4})
        assert chat.message.content == generated.response
        counts.append(chat.prompt_eval_count)
    assert counts[0] < counts[1]


def test_embeddings_are_normalized_and_cut_unless_told_not_to(server):
    texts = ["the miller", "wheat"]
    expected = [each.embedding for each in server.openai.embeddings.create(model="bert", input=texts).data]
    np.testing.assert_allclose(server.ollama.embed("bert", texts).embeddings, expected, atol=1e-6)
    assert np.linalg.norm(server.ollama.embed("bert", "wheat", dimensions=8).embeddings) == pytest.approx(1)
    raw = np.array(server.ollama.embeddings("bert", "wheat").embedding)
    np.testing.assert_allclose(raw / np.linalg.norm(raw), expected[1], atol=1e-6)
    assert len(server.ollama.embed("bert", "the miller " * 2000).embeddings) == 1
    with pytest.raises(ollama.ResponseError, match="tokens"):
        server.ollama.embed("bert", "the miller " * 2000, truncate=False)


def test_lists_shows_and_refuses_in_ollamas_form(server):
    assert [each.model for each in server.ollama.list().models] == ["eyes", "bert", "caller", "chat", "tiny"]
    shown = server.ollama.show("chat")
    assert (shown.details.family, shown.modelinfo["llama.context_length"]) == ("llama", 1 << 16)
    assert set(shown.capabilities) == {"completion", "tools", "thinking"}
    assert server.ollama.show("bert").capabilities == ["embedding"]
    assert "vision" in server.ollama.show("eyes").capabilities
    assert server.json("/api/version")["version"].count(".") == 2
    with pytest.raises(ollama.ResponseError, match="'llama9' not found") as refusal:
        server.ollama.chat("llama9", HI)
    assert refusal.value.status_code == 404
    assert "keep_alive" in server.json("/api/chat", {"model": "chat", "keep_alive": "soon"}, 400)["error"]


def test_keep_alive_loads_and_unloads(server):
    assert server.ollama.generate("tiny", keep_alive="1h30m").done_reason == "load"
    assert "tiny" in running(server)
    assert server.ollama.generate("tiny", keep_alive=0).done_reason == "unload"
    assert "tiny" not in running(server)
    assert server.ollama.generate("tiny", "Hi", options={"num_predict": 2}, keep_alive="20ms").eval_count == 2
    eventually(lambda: "tiny" not in running(server))


def test_langchain_chats_calls_and_searches(server):
    class Age(BaseModel):
        age: int

    chat = ChatOllama(model="chat", base_url=server.url, validate_model_on_init=True, **DIRECT)
    assert "".join(chunk.content for chunk in chat.stream("Hi")) == "Hello there!!"
    assert chat.with_structured_output(Age).invoke("How old?") == Age(age=42)
    caller = ChatOllama(model="caller", base_url=server.url, **DIRECT).bind_tools(TOOLS)
    assert caller.invoke("Rain?").tool_calls[0]["args"] == {"days": 3, "city": "Oslo"}
    assert OllamaLLM(model="chat", base_url=server.url, **DIRECT).invoke("Hi") == "Hello there!!"
    embedder = OllamaEmbeddings(model="bert", base_url=server.url, **DIRECT)
    store = InMemoryVectorStore.from_texts(["the miller", "a pair of stones", "wheat"], embedder)
    assert store.similarity_search("a pair of stones", k=1)[0].page_content == "a pair of stones"


def test_a_server_with_one_model_speaks_it_too(scripted):
    assert scripted.ollama.chat("any", HI, keep_alive=0).message.content == "Hello there!!"
    assert running(scripted) == ["scripted"]
    assert "start it with none" in scripted.json("/api/pull", {"model": REPO}, 501)["error"]


def test_pull_shows_progress_and_delete_undoes_it(scripted_model, tmp_path):
    name = f"hf.co/{REPO}:F32"
    with (
        running_hub() as hub,
        Server(None, "--temp", 0, env=no_other_models(tmp_path) | {"HF_ENDPOINT": hub.url}) as server,
    ):
        hub.files = {"stone-F32.gguf": scripted_model.read_bytes()}
        *steps, last = server.ollama.pull(name, stream=True)
        assert (steps[-1].completed, last.status) == (scripted_model.stat().st_size, "success")
        assert server.ollama.chat(name, HI).message.content == "Hello there!!"
        assert server.ollama.delete(name).status == "success"
        assert server.ollama.list().models == []
        for absent, cause in (("llama3:8b", "Hugging Face"), (f"{REPO}:Q2_K", "Q2_K")):
            with pytest.raises(ollama.ResponseError, match=cause):
                server.ollama.pull(absent)


def store_model(root, name, **layers):
    listed = []
    for kind, data in layers.items():
        digest = hashlib.sha256(data).hexdigest()
        (root / "blobs").mkdir(parents=True, exist_ok=True)
        (root / "blobs" / f"sha256-{digest}").write_bytes(data)
        listed.append({"mediaType": f"application/vnd.ollama.image.{kind}", "digest": f"sha256:{digest}"})
    manifest = root / "manifests/registry.ollama.ai" / name
    manifest.parent.mkdir(parents=True, exist_ok=True)
    manifest.write_text(json.dumps({"layers": listed}))
    return manifest


def test_its_store_is_served_with_each_models_parameters(model, tmp_path):
    env = no_other_models(tmp_path)
    root, weights = env["OLLAMA_MODELS"], model.read_bytes()
    store_model(root, "library/plain/latest", model=weights)
    parameters = b'{"temperature": 0, "num_predict": 6, "num_ctx": 8}'
    store_model(
        root, "ann/miller/1b", model=weights, params=parameters, system=b"You grind.", template=b"{{ .Prompt }}"
    )
    store_model(root, "library/remote/latest", system=b"no weights")
    escaping = store_model(root, "library/escaping/latest", model=weights)
    escaping.write_text(escaping.read_text().replace("sha256:", f"sha256:/../../../../../../..{model}#"))
    with Server(None, env=env) as server:
        assert [each.model for each in server.ollama.list().models] == ["ann/miller:1b", "plain:latest"]
        told = [{"role": "system", "content": "You grind."}, *HI]
        expected = server.ollama.chat("plain", told, options={"temperature": 0, "num_predict": 6})
        reply = server.ollama.chat("ann/miller:1b", HI)
        assert (reply.message, reply.prompt_eval_count) == (expected.message, expected.prompt_eval_count)
        assert server.ollama.pull("plain").status == "success"
        with pytest.raises(ollama.ResponseError, match="nothing else is deleted"):
            server.ollama.delete("plain")


def test_its_names_for_gpt_oss_give_the_same_logits(tiny, tmp_path):
    file = ModelFile(tiny("gpt-oss"))
    file.keys = {
        key.replace("gpt-oss", "gptoss"): value for key, value in file.keys.items() if "scaling.type" not in key
    }
    file.set("general.architecture", "gptoss")
    for ours, theirs in (("attn_output", "attn_out"), ("post_attention_norm", "ffn_norm"), ("sinks.weight", "sinks")):
        file.tensors, file.types = (
            {k.replace(ours, theirs): v for k, v in d.items()} for d in (file.tensors, file.types)
        )
    tokens = list(range(3, 40))
    assert same_bits(logits_of(file.write(tmp_path / "blob"), tokens), logits_of(tiny("gpt-oss"), tokens))


@pytest.mark.parametrize(
    "markers",
    [
        ["<start_of_turn>", "<end_of_turn>"],
        ["<|turn>", "<turn|>"],
        ["<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>"],
        ["[INST]", "[/INST]", "[SYSTEM_PROMPT]"],
        ["<|start|>", "<|message|>", "<|constrain|>"],
    ],
)
def test_a_file_without_a_template_chats_in_the_format_of_its_tokens(scripted_model, tmp_path, markers):
    file = ModelFile(scripted_model)
    del file.keys["tokenizer.chat_template"]
    names = dict(zip(["<|im_start|>", "<think>", "</think>"], markers, strict=False))
    file.set("tokenizer.ggml.tokens", [names.get(each, each) for each in file.keys["tokenizer.ggml.tokens"][0]])
    history = [
        {"role": "system", "content": "Grind."},
        user("One"),
        {"role": "assistant", "content": "Two"},
        user("Three"),
    ]
    with Server(file.write(tmp_path / "bare.gguf")) as server:
        prompt = server.json("/apply-template", {"messages": history})["prompt"]
    assert markers[0] in prompt and "im_start" not in prompt
    assert prompt.index("Grind.") < prompt.index("One") < prompt.index("Two") < prompt.index("Three")
    assert quern("run", "-m", tmp_path / "bare.gguf", "-p", "Hi", "-n", 2).returncode == 0
