"""Pictures, against Pillow and against what Transformers recorded."""

import base64
import functools
import io
import json
import struct
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from checkpoints import REFERENCE
from checkpoints.vision import CHATS, REAL, REAL_CHATS, VISION_MODELS, drawing, write_vision_model
from mock_hub import REPO, running_hub
from PIL import Image, ImageOps
from programs import quern, quern_error, tool
from servers import Server, user

RECORDED = np.load(REFERENCE / "pictures.npz")
CHAT = "/v1/chat/completions"
SMALL = Image.fromarray(drawing(37, 22))


def saved(image=SMALL, kind="PNG", **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def uri(data, label="image/png"):
    return f"data:{label};base64,{base64.b64encode(data).decode()}"


def picture(address):
    return {"type": "image_url", "image_url": {"url": address}}


def text(words):
    return {"type": "text", "text": words}


def drawn(*size):
    return picture(uri(saved(Image.fromarray(drawing(*size)))))


def asking(*parts, **fields):
    """Each part is a text, the size of a drawing, or a part as it is sent."""
    content = [
        text(each) if isinstance(each, str) else drawn(*each) if isinstance(each, tuple) else each for each in parts
    ]
    return {
        "messages": [user(content)],
        "max_tokens": 4,
        "ignore_eos": True,
        "temperature": 0,
        "logprobs": True,
        "top_logprobs": 40,
        **fields,
    }


def steps_of(reply):
    return reply["choices"][0]["logprobs"]["content"]


def answer_of(reply):
    return reply["choices"][0]["message"]["content"]


def assert_recorded(server, name, chat, tolerance):
    reply = server.json(CHAT, asking(*chat))
    assert reply["usage"]["prompt_tokens"] == RECORDED[f"{name}/tokens"]
    assert steps_of(reply)
    for step, ids, logprobs in zip(
        steps_of(reply), RECORDED[f"{name}/ids"], RECORDED[f"{name}/logprobs"], strict=False
    ):
        ours = {each["id"]: each["logprob"] for each in step["top_logprobs"]}
        np.testing.assert_allclose([ours.get(index, -99) for index in ids], logprobs, atol=tolerance)
        if step["id"] != ids[0]:  # a near tie, or the end of the text
            break
    return reply


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    parent = tmp_path_factory.mktemp("vision")
    return functools.cache(lambda name: write_vision_model(name, parent))


@pytest.fixture(scope="module")
def files(checkpoint):
    """Gives the GGUF file of a model, and then the flag for its projector."""

    @functools.cache
    def convert(name):
        folder = checkpoint(name)
        paths = [
            quern("convert", folder, "-o", folder.parent, "--outtype", "f32", *more) for more in ([], ["--mmproj"])
        ]
        return paths[0].stdout.strip(), "--mmproj", paths[1].stdout.strip()

    return convert


@pytest.fixture(scope="module")
def media(tmp_path_factory):
    folder = tmp_path_factory.mktemp("media") / "open"
    folder.mkdir()
    for path in (folder / "a b.png", folder.parent / "secret.png"):
        path.write_bytes(saved())
    (folder / "link.png").symlink_to(folder.parent / "secret.png")
    return folder


@pytest.fixture(scope="module")
def server(files, media):
    with Server(*files("qwen3vl"), "-c", 2048, "--media-path", media, "--temp", 0) as server:
        yield server


def pixels_of(data, folder, *projector):
    (folder / "picture").write_bytes(data)
    tool("write_pixels", folder / "picture", folder, *projector)
    return [np.array(Image.open(path)) for path in sorted(folder.glob("*.ppm"), key=lambda path: int(path.stem))]


@pytest.mark.parametrize("name", VISION_MODELS)
def test_logits_are_those_of_transformers(files, name):
    with Server(*files(name), "-c", 1024) as server:
        for index, chat in enumerate(CHATS):
            # Transformers resizes LFM2's pictures with torchvision, whose bytes differ a little from Pillow's.
            assert_recorded(server, f"{name}/{index}", chat, 0.05 if name == "lfm2vl" else 0.02)


def test_real_weights_see_what_transformers_sees(real, tmp_path):
    projector = real(REAL, "--mmproj")
    tiles = pixels_of(saved(Image.fromarray(drawing(*REAL_CHATS[0][0]))), tmp_path, projector)
    assert [zlib.crc32(tile.tobytes()) for tile in tiles] == RECORDED[f"{REAL}/0/pixels"].tolist()
    with Server(real(REAL), "--mmproj", projector, "-t", 2) as server:
        assert "red" in answer_of(assert_recorded(server, f"{REAL}/0", REAL_CHATS[0], 0.05)).lower()


@pytest.mark.parametrize("name", ["smolvlm", "gemma3", "qwen35"])
def test_the_bits_are_the_same_in_any_batch_and_on_any_cpu(files, name):
    bodies = [asking((40 + 9 * index, 50), "the mill " * index) for index in range(6)]
    with Server(*files(name), "-c", 1024, "--isa", "portable") as plain:
        alone = [steps_of(plain.json(CHAT, body)) for body in bodies]
    with Server(*files(name), "-c", 1024, "-t", 2, "-ub", 7) as busy, ThreadPoolExecutor(6) as pool:
        assert list(pool.map(lambda body: steps_of(busy.json(CHAT, body)), bodies)) == alone


@pytest.mark.parametrize("name", ["smolvlm", "gemma3", "lfm2vl", "qwen35"])
def test_a_second_question_encodes_nothing(files, name):
    with Server(*files(name), "-c", 1024) as server:

        def ask(*parts, **fields):
            before = server.metrics()["quern:picture_tiles_encoded_total"]
            reply = server.json(CHAT, asking(*parts, **fields))
            server.json("/completion", {"prompt": "a", "n_predict": 1})  # the metrics follow a step
            encoded = server.metrics()["quern:picture_tiles_encoded_total"] - before
            return encoded, reply["usage"]["prompt_tokens_details"]["cached_tokens"], steps_of(reply)

        tiles, _, first = ask((90, 70), "who")
        encoded, cached, second = ask((90, 70), "when")
        assert (tiles > 0, encoded, cached > 30) == (True, 0, True)
        assert ask((90, 70), "when", cache_prompt=False) == (tiles, 0, second)
        assert ask("look", (90, 70))[0] == 0
        assert ask((90, 70), "who", cache_salt="another")[:2] == (tiles, 0)
        encoded, _, other = ask((90, 70, 1), "who")
        assert (encoded, other != first) == (tiles, True)


def test_a_saved_cache_keeps_pictures_and_serves_without_them(files, tmp_path):
    body, words = asking((90, 70), "who"), {"messages": [user("the miller " * 20)], "max_tokens": 1}
    with Server(files("qwen3vl")[0], "--cache-dir", tmp_path) as server:
        server.json(CHAT, words)
    with Server(*files("qwen3vl"), "--cache-dir", tmp_path) as server:
        assert server.json(CHAT, words)["timings"]["cache_n"] > 20
        first = server.json(CHAT, body)
    with Server(*files("qwen3vl"), "--cache-dir", tmp_path) as server:
        assert steps_of(server.json(CHAT, body)) == steps_of(first)
        assert server.metrics()["quern:picture_tiles_encoded_total"] == 0


def test_every_api_takes_the_same_picture(server):
    address = uri(saved())
    digits = address.partition(",")[2]
    expected = server.chat([user([picture(address), text("who")])], max_tokens=6)
    content = [{"type": "input_image", "image_url": address}, {"type": "input_text", "text": "who"}]
    response = server.openai.responses.create(model="any", input=[user(content)], max_output_tokens=6)
    block = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": digits}}
    message = server.anthropic.messages.create(model="any", messages=[user([block, text("who")])], max_tokens=6)
    prompt = "<|im_start|>user\n<__media__>who<|im_end|>\n<|im_start|>assistant\n"
    raw = server.json("/completion", {"prompt": {"prompt_string": prompt, "multimodal_data": [digits]}, "n_predict": 6})
    named = server.chat([user([picture("file://a b.png"), text("who")])], max_tokens=6)
    answers = [response.output_text, message.content[0].text, raw["content"], named.choices[0].message.content]
    assert answers == [expected.choices[0].message.content] * 4
    assert (
        server.json(f"{CHAT}/input_tokens", asking(picture(address), "who"))["input_tokens"] == raw["tokens_evaluated"]
    )
    assert server.json("/props")["modalities"]["vision"]


def test_a_tools_result_may_hold_a_picture(server):
    def encoded_by(path, body):
        before = server.metrics()["quern:picture_tiles_encoded_total"]
        server.json(path, {**body, "max_tokens": 2, "cache_prompt": False})
        return server.metrics()["quern:picture_tiles_encoded_total"] - before

    address = uri(saved())
    assert encoded_by(CHAT, {"messages": [user("a"), {"role": "tool", "content": [picture(address)]}]}) == 1
    output = {"type": "function_call_output", "call_id": "c", "output": [{"type": "input_image", "image_url": address}]}
    assert encoded_by("/v1/responses", {"input": [user("a"), output]}) == 1
    block = {"type": "image", "source": {"type": "url", "url": address}}
    result = {"type": "tool_result", "tool_use_id": "c", "content": [text("here"), block]}
    assert encoded_by("/v1/messages", {"messages": [user([result])]}) == 1


def test_markers_in_a_text_stay_text(server):
    def count(*parts):
        return server.json(f"{CHAT}/input_tokens", asking(*parts))["input_tokens"]

    assert count((30, 30), "<|image_pad|>") - count((30, 30)) > 5


def png_of_size(width, height):
    data = saved()
    header = b"IHDR" + struct.pack(">II", width, height) + data[24:29]
    return data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]


LARGE = Image.fromarray(drawing(200, 200))
BAD_PICTURES = {
    "empty": (uri(b""), "is empty"),
    "cut png": (uri(saved()[:-40]), "PNG that is cut off"),
    "cut jpeg": (uri(saved(LARGE, "JPEG")[:-900], "image/jpeg"), "JPEG that is cut off"),
    "cut jpeg header": (uri(saved(LARGE, "JPEG")[:30], "image/jpeg"), "cut off"),
    "cut webp": (uri(saved(LARGE, "WEBP")[:-200], "image/webp"), "WebP that is cut off"),
    "huge": (uri(png_of_size(20000, 20000)), "20000 by 20000 pixels"),
    "long": (uri(png_of_size(1, 40000)), "along a side"),
    "gif": (uri(saved(kind="GIF")), "is a GIF"),
    "words": (uri(b"hello"), "not a JPEG, PNG or WebP"),
    "mislabelled": (uri(saved(), "image/jpeg"), "mislabelled: it is image/png"),
    "not base64": ("data:image/png;base64,!!!!", "not valid Base64"),
    "not encoded": ("data:image/png,abc", "must have the form"),
    "address": ("https://pictures.invalid/a.png", "none is fetched"),
    "outside": ("file://../secret.png", "no file in the media folder"),
    "linked": ("file://link.png", "no file in the media folder"),
}


@pytest.mark.parametrize("name", BAD_PICTURES)
def test_a_bad_picture_is_refused_but_does_not_end_the_chat(server, name):
    address, complaint = BAD_PICTURES[name]
    body = asking("what", picture(address))
    error = server.json(CHAT, {**body, "stream": True}, status=400)["error"]
    assert (complaint in error["message"], error["param"]) == (True, "messages[0].content[1].image_url.url"), error
    body["messages"] += [{"role": "assistant", "content": "no"}, user("go on")]
    assert ("could not be read" in server.json("/apply-template", body)["prompt"]) == (name != "mislabelled")


def test_too_many_bytes_or_tokens_are_refused(server):
    padded = saved() + bytes(33 << 20)
    assert "the limit is" in server.json(CHAT, asking(picture(uri(padded))), status=400)["error"]["message"]
    assert server.json(CHAT, asking(picture(uri(padded[: 20 << 20]))))["usage"]["completion_tokens"] > 0
    assert server.json(CHAT, asking(*[(90, 90)] * 50), status=400)["error"]["code"] == "context_length_exceeded"


def test_no_file_is_opened_without_the_flag(files, media):
    with Server(*files("smolvlm")) as server:
        error = server.json(CHAT, asking(picture(f"file://{media}/a b.png")), status=400)["error"]
    assert "--media-path" in error["message"]


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_picture_is_turned_upright(tmp_path, kind, orientation):
    exif = Image.Exif()
    exif[0x112] = orientation
    exif.endian = "<>"[orientation % 2]
    data = saved(kind=kind, exif=exif)
    expected = np.array(ImageOps.exif_transpose(Image.open(io.BytesIO(data))))
    np.testing.assert_array_equal(pixels_of(data, tmp_path)[0], expected)


def test_every_kind_of_pixel_is_read(tmp_path):
    grey = SMALL.convert("L")
    clear = SMALL.copy()
    clear.putalpha(grey)
    deep = saved(Image.fromarray(np.array(grey).astype(np.uint16) * 257))
    np.testing.assert_array_equal(pixels_of(deep, tmp_path)[0], np.array(grey.convert("RGB")))
    forms = [saved(image) for image in (grey, clear, clear.convert("LA"), SMALL.convert("1"), clear.quantize(16))]
    forms += [saved(grey, "JPEG"), saved(SMALL.convert("CMYK"), "JPEG"), saved(kind="JPEG", progressive=True)]
    for data in [*forms, saved(clear, "WEBP"), saved(clear, "WEBP", lossless=True)]:
        image = Image.open(io.BytesIO(data)).convert("RGBA")
        on_white = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")
        np.testing.assert_allclose(pixels_of(data, tmp_path)[0].astype(int), np.array(on_white), atol=1)


@pytest.mark.parametrize(("name", "method"), [("gemma3", "BILINEAR"), ("qwen3vl", "BICUBIC"), ("smolvlm", "LANCZOS")])
def test_resizing_gives_pillows_bytes(files, tmp_path, name, method):
    random = np.random.RandomState(1)
    for side in random.randint(2, 300, 8):
        image = Image.fromarray(random.randint(0, 256, (side, side, 3), np.uint8))
        tile = pixels_of(saved(image), tmp_path, files(name)[2])[0]
        whole = image.resize((48, 48) if name == "smolvlm" else tile.shape[:2], Image.Resampling[method])
        np.testing.assert_array_equal(tile, np.array(whole)[: len(tile), : len(tile)])


def test_the_terminal_takes_pictures_and_saves_them(files, server, media, tmp_path):
    path, chat = media / "a b.png", tmp_path / "chat.json"
    expected = answer_of(server.json(CHAT, asking(picture(uri(saved())), "who")))
    flags = ["run", "-m", *files("qwen3vl"), "--ignore-eos", "-n", 4, "--temp", 0]
    assert quern(*flags, "--image", path, "-p", "who").stdout.strip() == expected.strip()
    typed = quern(*flags, "-i", stdin=f"/image '{path}'\nwho\n/save {chat}\n").stdout
    assert typed.strip() == expected.strip()
    assert json.loads(chat.read_text())["messages"][0]["content"][0] == picture(uri(saved()))
    assert quern(*flags, "-i", stdin=f"/load {chat}\n/regen\n").stdout == typed
    assert "not a JPEG" in quern_error(*flags, "--image", chat, "-p", "who")
    assert "--mmproj" in quern_error("run", "-m", files("qwen3vl")[0], "--image", path, "-p", "who")


def test_the_library_takes_pictures(files, server, media, tmp_path):
    model, _, projector = files("qwen3vl")
    first, second, words = media / "a b.png", tmp_path / "large.jpg", tmp_path / "words.png"
    second.write_bytes(saved(LARGE, "JPEG"))
    words.write_text("hello")
    parts = [picture(uri(saved())), picture(uri(second.read_bytes(), "image/jpeg")), text("who")]
    expected = server.chat([user(parts)], max_tokens=6)
    printed = tool("library_pictures", model, projector, "user", "who", first, second).stdout
    assert printed == f"{expected.usage.prompt_tokens} {expected.choices[0].message.content}"

    def refusal(projector, role, path):
        return tool("library_pictures", model, projector, role, "who", path, check=False).stderr

    assert "not a JPEG" in refusal(projector, "user", words)
    assert "must be a text from the user" in refusal(projector, "assistant", first)
    assert "only for chats" in refusal(projector, "", first)
    assert "reads only text" in refusal("", "user", first)


def test_a_projector_is_found_or_converted(checkpoint, files, media, tmp_path):
    model, _, projector = files("qwen3vl")
    flags = ["-n", 4, "--temp", 0, "--image", media / "a b.png", "-p", "who"]
    expected = quern("run", "-m", *files("qwen3vl"), *flags).stdout
    with running_hub() as hub:

        def run(cache, source, *more):
            env = {"HF_ENDPOINT": hub.url, "QUERN_CACHE": str(tmp_path / cache)}
            return quern("run", source, *flags, *more, env=env, check=False)

        assert run("folder", f"{checkpoint('qwen3vl')}:F32").stdout == expected
        assert run("folder", model, "--mmproj", checkpoint("qwen3vl")).returncode == 0
        hub.add_folder(checkpoint("qwen3vl"))
        assert run("converted", f"{REPO}:F32").stdout == expected
        with open(model, "rb") as weights, open(projector, "rb") as tower:
            hub.files = {"stone-F32.gguf": weights.read(), "mmproj-F32.gguf": tower.read(), "mmproj-Q8_0.gguf": b"no"}
        assert "reads only text" in run("gguf", REPO, "--no-mmproj").stderr
        assert "mmproj-F32.gguf" not in hub.downloads()
        assert run("gguf", REPO).stdout == expected
        assert run("gguf", REPO, "--offline").stdout == expected
        hub.files["mmproj-F32.gguf"] = b"damaged"
        assert "pictures are left out" in run("damaged", REPO).stderr


def test_a_projector_must_suit_its_model(files):
    model, _, projector = files("qwen3vl")
    assert "not for a model of the family qwen3vl" in quern_error("run", model, *files("gemma3")[1:], "-p", "a")
    assert "it is no projector" in quern_error("run", model, "--mmproj", model, "-p", "a")
    assert "give it with --mmproj" in quern_error("run", projector, "-p", "a")


def test_the_limits_on_tokens_apply(files):
    with Server(*files("qwen3vl"), "--image-min-tokens", 16, "--image-max-tokens", 25) as server:
        small, large = (server.json(CHAT, asking(size))["usage"]["prompt_tokens"] for size in [(4, 4), (400, 400)])
    assert large - small == 25 - 16
