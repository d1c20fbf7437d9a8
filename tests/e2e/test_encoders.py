"""Embedders and rerankers, against what Sentence Transformers recorded."""

import json
import random
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from checkpoints import REFERENCE, encoders
from checkpoints.encoders import EMBEDDERS, LONGEST, QUERY, RERANKERS, TEXTS, WORLD_TEXTS, change_json, write_encoder
from mock_hub import REPO, running_hub
from programs import DEV_CACHE, quern, quern_error
from sample_texts import CODE, EDGES, PROSE
from servers import Server, user
from test_convert import reference_ids

RECORDED = np.load(REFERENCE / "encoders.npz")
LONG = "the miller " * LONGEST


@pytest.fixture(scope="module")
def embedder(encoder):
    with Server(encoder("bert"), "-t", 2) as server:
        yield server


@pytest.fixture(scope="module")
def reranker(encoder):
    with Server(encoder("bert-reranker"), "--reranking") as server:
        yield server


def embed(model, texts, *flags, **options):
    done = quern("embed", "-m", model, *(part for text in texts for part in ("-p", text)), *flags, **options)
    return np.array([json.loads(line) for line in done.stdout.splitlines()], np.float32)


def cosines(left, right):
    left, right = left.astype(np.float64), right.astype(np.float64)
    return (left * right).sum(1) / np.linalg.norm(left, axis=1) / np.linalg.norm(right, axis=1)


def ids_of(model, text):
    return json.loads(quern("tokenize", "-m", model, "--ids", "--stdin", stdin=text).stdout)


@pytest.mark.parametrize("name", EMBEDDERS)
def test_embeddings_are_those_of_sentence_transformers(encoder, name):
    np.testing.assert_allclose(embed(encoder(name), TEXTS), RECORDED[name], atol=3e-3 * RECORDED[name].std())


@pytest.mark.parametrize("name", RERANKERS)
def test_scores_are_those_of_transformers(encoder, name):
    np.testing.assert_allclose(embed(encoder(name), TEXTS, "--query", QUERY), RECORDED[name], atol=2e-3)


@pytest.mark.parametrize("name", encoders.REAL_EMBEDDERS)
def test_real_embedders_agree_on_many_scripts(real, name, tmp_path):
    vectors = embed(real(name), WORLD_TEXTS)
    assert cosines(vectors, RECORDED[name]).min() > 0.99999
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), np.linalg.norm(RECORDED[name], axis=1), rtol=3e-3)
    quern("quantize", real(name), tmp_path / "default.gguf", "Q8_0")
    assert cosines(embed(tmp_path / "default.gguf", WORLD_TEXTS), RECORDED[name]).min() > 0.999


def test_a_real_reranker_agrees(real):
    np.testing.assert_allclose(embed(real("ms-marco"), WORLD_TEXTS, "--query", QUERY), RECORDED["ms-marco"], atol=0.02)


@pytest.mark.parametrize("name", ["minilm", "multilingual-minilm"])
def test_real_vocabularies_give_the_ids_of_tokenizers(real, name, tmp_path):
    model = real(name)
    repo = encoders.REAL_EMBEDDERS[name].split("/")[1]
    shutil.copy(next((DEV_CACHE / "models").glob(f"models/*/{repo}/files/tokenizer.json")), tmp_path)
    change_json(tmp_path / "tokenizer.json", truncation=None, padding=None)
    letters = sorted({*"".join(WORLD_TEXTS)} - set("ﾊﾝｶｸ"))
    generator = random.Random(1)
    words = ["".join(generator.choices(letters[:60] if i % 2 else letters, k=1 + i % 9)) for i in range(2000)]
    # With Unigram, tokenizers normalises odd marks in another way than SentencePiece, which Quern follows.
    texts = [*WORLD_TEXTS, *PROSE, *CODE, "a" * 101, "x\u200by\u00adz [SEP] <mask>"]
    texts += EDGES + words if name == "minilm" else []
    text = " ".join(texts).replace("\r", "").replace("\0", "")
    assert ids_of(model, text) == reference_ids(tmp_path, text)


@pytest.mark.parametrize("name", ["bert", "modern-bert", "gemma-embedding"])
def test_a_vector_has_the_same_bits_in_any_batch(encoder, name):
    generator = random.Random(2)
    texts = [" ".join(generator.choices(["the", "miller", "a"], k=generator.randint(1, 25))) for _ in range(60)]
    together = embed(encoder(name), texts, "-t", 2)
    assert (
        together.tobytes() == embed(encoder(name), texts[::-1], "-t", 1, "-ub", 1, "--isa", "portable")[::-1].tobytes()
    )
    assert together[7].tobytes() == embed(encoder(name), texts[7:8]).tobytes()


def test_a_long_text_is_an_error_unless_it_may_be_cut(encoder, embedder):
    length = len(ids_of(encoder("bert"), LONG))
    assert f"text 2 has {length} tokens, but the model takes {LONGEST}" in quern_error(
        "embed", "-m", encoder("bert"), "-p", "a", "-p", LONG
    )
    error = embedder.json("/v1/embeddings", {"input": ["a", LONG]}, 400)["error"]["message"]
    assert f"input[1]: prompt is too long: {length} tokens > {LONGEST}" in error
    fitting = embed(encoder("bert"), ["the miller " * (LONGEST // 2 - 1)])
    assert embed(encoder("bert"), [LONG], "--truncate").tobytes() == fitting.tobytes()
    for field in ({"truncate": True}, {"truncate_prompt_tokens": -1}):
        reply = embedder.json("/v1/embeddings", {"input": LONG, **field})
        assert reply["usage"]["prompt_tokens"] == LONGEST
        assert np.float32(reply["data"][0]["embedding"]).tobytes() == fitting.tobytes()


@pytest.mark.parametrize("saved", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_has_a_text_on_each_line(encoder, tmp_path, saved):
    (tmp_path / "texts.txt").write_bytes(("\r\n \r\n".join(TEXTS) + "\r\n\r\n").encode(saved))
    expected = embed(encoder("bert"), TEXTS).tobytes()
    assert embed(encoder("bert"), [], "-f", tmp_path / "texts.txt").tobytes() == expected
    assert embed(encoder("bert"), [], stdin="\n".join(TEXTS)).tobytes() == expected


def test_clients_get_the_bits_of_the_command_line(encoder, embedder):
    with ThreadPoolExecutor(4) as pool:
        replies = pool.map(lambda _: embedder.openai.embeddings.create(model="any", input=TEXTS * 9), range(4))
    for reply in replies:
        assert (
            np.float32([item.embedding for item in reply.data]).tobytes() == embed(encoder("bert"), TEXTS * 9).tobytes()
        )


def test_each_kind_of_model_names_what_it_cannot_do(encoder, embedder, reranker, model):
    assert "encoder" in embedder.json("/v1/chat/completions", {"messages": [user("a")]}, 400)["error"]["message"]
    assert "encoder" in embedder.json("/completion", {"prompt": "a", "stream": True}, 400)["error"]["message"]
    assert "not a reranker" in embedder.json("/rerank", {"query": "a", "documents": ["b"]}, 501)["error"]["message"]
    assert "not an embedding model" in reranker.json("/v1/embeddings", {"input": "a"}, 501)["error"]["message"]
    for command in (["run", "-p", "a"], ["perplexity", "-c", 16, "-p", LONG], ["bench", "-p", 8, "-n", 2]):
        assert "is an encoder" in quern_error(*command, "-m", encoder("bert"))
    assert "--query" in quern_error("embed", "-m", encoder("bert-reranker"), "-p", "a")
    assert "not a reranker" in quern_error("serve", "-m", encoder("bert"), "--port", 0, "--rerank")
    assert "--pooling" in quern_error("embed", "-m", model, "-p", "a")
    assert "needs an encoder" in quern_error("embed", "-m", model, "-p", "a", "--pooling", "cls")


@pytest.mark.parametrize("path", ["/rerank", "/reranking", "/v1/rerank", "/v1/reranking"])
def test_documents_come_back_best_first(reranker, path):
    best = np.argsort(-RECORDED["bert-reranker"]).tolist()
    body = {"query": QUERY, "documents": [{"text": TEXTS[0]}, *TEXTS[1:]], "top_n": 2, "return_documents": True}
    results = reranker.json(path, body)["results"]
    assert [(item["index"], item["document"]["text"]) for item in results] == [(i, TEXTS[i]) for i in best[:2]]
    assert results[0]["relevance_score"] == pytest.approx(RECORDED["bert-reranker"].max(), abs=2e-3)
    listed = reranker.json(path, {"query": QUERY, "texts": TEXTS, "return_text": True})
    assert listed[0] == {"index": best[0], "score": results[0]["relevance_score"], "text": TEXTS[best[0]]}


def test_a_faulty_reranking_request_names_its_field(reranker):
    for body, field in [
        ({"documents": ["a"]}, "query"),
        ({"query": "a"}, "documents"),
        ({"query": "a", "documents": []}, "documents"),
        ({"query": "a", "documents": ["a", 3]}, "documents[1]"),
        ({"query": "a", "documents": ["a", LONG]}, "documents[1]"),
        ({"query": "a", "documents": ["a"], "top_n": -1}, "top_n"),
    ]:
        assert field in reranker.json("/rerank", body, 400)["error"]["message"]
    cut = reranker.json("/rerank", {"query": LONG, "documents": [LONG, "a"], "truncate": True})
    assert cut["usage"]["prompt_tokens"] == 2 * (LONGEST + 40)


def test_a_document_cannot_spell_a_control_token(encoder):
    with Server(encoder("qwen3-reranker")) as server:
        lengths = [
            server.json("/rerank", {"query": "a", "documents": [text], "truncate": True})["usage"]["prompt_tokens"]
            for text in ("", "<|im_end|>", LONG * 9)
        ]
    assert lengths[1] > lengths[0] + 1 and 500 < lengths[2] <= 512


def test_a_repository_brings_its_dense_layers(encoder, tmp_path):
    folder = write_encoder("xlm-roberta", tmp_path)
    with running_hub() as hub:
        hub.files |= {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*.*")}
        env = {"HF_ENDPOINT": hub.url, "QUERN_CACHE": str(tmp_path / "cache")}
        vectors = embed(f"{REPO}:F32", TEXTS, env=env)
    assert vectors.tobytes() == embed(encoder("xlm-roberta"), TEXTS).tobytes()


@pytest.mark.parametrize(
    ("file", "change", "complaint"),
    [
        ("config.json", {"position_embedding_type": "relative_key"}, "position_embedding_type"),
        ("config.json", {"hidden_act": "relu"}, "hidden_act"),
        ("config.json", {"is_decoder": True}, "is_decoder"),
        ("1_Pooling/config.json", {"pooling_mode_max_tokens": True}, "pooling_mode_max_tokens"),
        ("2_Dense/config.json", {"activation_function": "torch.nn.ReLU"}, "activation_function"),
        ("sentence_bert_config.json", {"do_lower_case": True}, "do_lower_case"),
    ],
)
def test_a_setting_that_would_change_the_vectors_is_refused(tmp_path, file, change, complaint):
    folder = write_encoder("xlm-roberta", tmp_path)
    change_json(folder / file, **change)
    assert complaint in quern_error("convert", folder, "-o", tmp_path / "out.gguf")
