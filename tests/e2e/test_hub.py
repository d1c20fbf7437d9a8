"""Models by name, against a mock hub. `quern info` stands for any command that opens a model."""

import json
import os
import pty
import shutil
import subprocess
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import checkpoints
import pytest
from mock_hub import LISTING, REPO, Fault, Hub, entry, running_hub
from programs import QUERN, quern, quern_error, run

import gguf

FILE = "stone-Q8_0.gguf"
HALF = 100_000


@pytest.fixture(scope="module")
def model_path(tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = checkpoints.write_checkpoint("qwen3-yarn", tmp_path_factory.mktemp("model"))
    quern("convert", folder, "-o", folder / FILE, "--outtype", "q8_0")
    return folder / FILE


@pytest.fixture
def model(model_path: Path) -> bytes:
    return model_path.read_bytes()


@pytest.fixture
def cache(tmp_path: Path) -> Path:
    return tmp_path / "cache" / "models" / REPO


@pytest.fixture
def hub(model: bytes, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Iterator[Hub]:
    with running_hub() as hub:
        monkeypatch.setenv("HF_ENDPOINT", hub.url + "/")
        monkeypatch.setenv("QUERN_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("HF_HOME", str(tmp_path / "shared"))
        for name in ("TOKEN", "TOKEN_PATH", "HUB_OFFLINE", "HUB_CACHE", "HUB_DISABLE_IMPLICIT_TOKEN"):
            monkeypatch.delenv(f"HF_{name}", raising=False)
        for name in ("LLAMA_CACHE", "HUGGINGFACE_HUB_CACHE"):
            monkeypatch.delenv(name, raising=False)
        hub.files = {FILE: model, "README.md": b"A model."}
        yield hub


@pytest.fixture
def checkpoint_hub(hub: Hub, tmp_path: Path) -> Hub:
    hub.files = {"README.md": b"A model.", "consolidated.safetensors": b"another copy", "pytorch_model.bin": b"more"}
    hub.add_folder(checkpoints.write_checkpoint("llama3", tmp_path / "checkpoint"))
    return hub


def start_download() -> subprocess.Popen[str]:
    return subprocess.Popen([QUERN, "info", "-hf", REPO], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)


def kill_halfway(hub: Hub, cache: Path) -> Path:
    """Returns the partial download that the killed process left."""
    hub.faults[FILE] = [Fault(stop_after=HALF, hang=True)]
    with start_download() as process:
        while not any(part.stat().st_size == HALF for part in cache.glob("partial/*")):
            assert process.poll() is None
            time.sleep(0.005)
        process.kill()
    (part,) = cache.glob("partial/*")
    return part


def test_downloads_once_and_then_needs_no_hub(hub: Hub, cache: Path, model: bytes) -> None:
    first = quern("info", "-hf", REPO)
    assert f"Downloading {FILE}" in first.stderr
    assert "Downloading" not in first.stdout
    assert (cache / "files" / FILE).read_bytes() == model
    assert hub.downloads() == [FILE]
    hub.requests.clear()
    for flags in ([REPO], [f"{REPO}:q8_0"], [REPO, "--offline"], [REPO, "--hf-file", FILE]):
        assert "qwen3" in quern("info", "-hf", *flags).stdout
    assert hub.requests == []


def test_draws_a_bar_on_a_terminal(hub: Hub) -> None:
    ours, theirs = pty.openpty()
    shown = b""
    with subprocess.Popen([QUERN, "info", "-hf", REPO], stdout=subprocess.DEVNULL, stderr=theirs) as process:
        os.close(theirs)
        with suppress(OSError):  # how Linux says that the other end is closed
            while chunk := os.read(ours, 4096):
                shown += chunk
    os.close(ours)
    assert process.returncode == 0
    assert f"\rDownloading {FILE} [{'=' * 20}] 100%".encode() in shown


def test_chooses_by_quant_or_file_across_pages(hub: Hub, model: bytes) -> None:
    names = ["mmproj-Q4_K_M.gguf", "stone-F16.gguf", "stone-Q4_K_M.gguf", "in folder/stone #2.gguf"]
    hub.files |= dict.fromkeys(names, model)
    hub.page_size = 2
    quern("info", "-hf", REPO)
    quern("info", "-hf", f"{REPO}:f16")
    quern("info", "-hf", REPO, "--hf-file", names[3])
    assert hub.downloads() == [names[2], names[1], names[3]]
    message = quern_error("info", "-hf", f"{REPO}:Q6_K")
    assert "has no Q6_K model" in message
    assert "Q8_0" in message
    assert "has no file pebble.gguf" in quern_error("info", "-hf", REPO, "--hf-file", "pebble.gguf")


def test_downloads_every_part_of_a_split_model(hub: Hub, model_path: Path, tmp_path: Path) -> None:
    whole = gguf.GGUFReader(model_path)
    (tmp_path / "parts").mkdir()
    writer = gguf.GGUFWriter(tmp_path / "parts" / FILE, "qwen3", split_max_tensors=10)
    for key, field in whole.fields.items():
        if not key.startswith(("GGUF.", "general.architecture")):
            writer.add_key_value(key, field.contents(), field.types[0], field.types[-1])
    for tensor in whole.tensors:
        writer.add_tensor(tensor.name, tensor.data, raw_dtype=tensor.tensor_type)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    hub.files.clear()
    hub.add_folder(tmp_path / "parts")
    parts = [f"stone-Q8_0-0000{i}-of-00003.gguf" for i in (1, 2, 3)]

    last = hub.files.pop(parts[2])
    assert f"lacks {parts[2]}" in quern_error("info", "-hf", REPO)
    assert hub.downloads() == []
    hub.files[parts[2]] = last
    quern("info", "-hf", REPO, "--hf-file", parts[1])
    assert hub.downloads() == parts


@pytest.mark.parametrize("honours_ranges", [True, False])
def test_goes_on_after_a_dropped_connection(hub: Hub, cache: Path, model: bytes, honours_ranges: bool) -> None:
    hub.honours_ranges = honours_ranges
    hub.faults[FILE] = [Fault(stop_after=HALF)]
    quern("info", "-hf", REPO)
    assert hub.offsets() == [0, HALF]
    assert (cache / "files" / FILE).read_bytes() == model


def test_a_killed_download_is_not_used_and_resumes(hub: Hub, cache: Path, model: bytes) -> None:
    part = kill_halfway(hub, cache)
    assert not (cache / "files" / FILE).exists()
    assert "offline" in quern_error("info", "-hf", REPO, "--offline")
    quern("info", "-hf", REPO)
    assert hub.offsets() == [0, HALF]
    assert (cache / "files" / FILE).read_bytes() == model
    assert not part.exists()


def test_starts_again_if_the_kept_half_is_damaged(hub: Hub, cache: Path, model: bytes) -> None:
    kill_halfway(hub, cache).write_bytes(bytes(HALF))
    quern("info", "-hf", REPO)
    assert hub.offsets() == [0, HALF, 0]
    assert (cache / "files" / FILE).read_bytes() == model


def test_starts_again_if_the_file_changed_on_the_hub(hub: Hub, cache: Path, model: bytes) -> None:
    part = kill_halfway(hub, cache)
    hub.files[FILE] = model.replace(b"im_start", b"im_begin")
    quern("info", "-hf", REPO)
    assert hub.offsets() == [0, 0]
    assert (cache / "files" / FILE).read_bytes() == hub.files[FILE]
    assert not part.exists()


def test_two_processes_share_one_download(hub: Hub) -> None:
    hub.faults[FILE] = [Fault(stop_after=HALF, hang=True)]
    with start_download() as first:
        assert hub.hanging.wait(60)
        with start_download() as second:
            said = second.stderr.readline() if second.stderr else ""
            hub.released.set()
            assert (first.wait(), second.wait()) == (0, 0)
    assert "Waiting for another process" in said
    assert hub.offsets() == [0, HALF]


@pytest.mark.parametrize(("extra", "complaint"), [(0, "does not match the hash"), (1, "is longer than")])
def test_discards_wrong_bytes(hub: Hub, cache: Path, model: bytes, extra: int, complaint: str) -> None:
    hub.faults[FILE] = [Fault(body=bytes(len(model) + extra))]
    assert complaint in quern_error("info", "-hf", REPO)
    assert list(cache.glob("*/*")) == []
    quern("info", "-hf", REPO)
    assert (cache / "files" / FILE).read_bytes() == model


def test_fetches_a_cached_file_again_if_it_was_cut(hub: Hub, cache: Path, model: bytes) -> None:
    quern("info", "-hf", REPO)
    os.truncate(cache / "files" / FILE, HALF)
    quern("info", "-hf", REPO)
    assert (cache / "files" / FILE).read_bytes() == model


def test_retries_passing_errors_but_not_for_ever(hub: Hub) -> None:
    hub.faults[LISTING] = [Fault(status=503)] * 4
    assert "HTTP 503" in quern_error("info", "-hf", REPO)
    hub.faults = {LISTING: [Fault(status=429)], FILE: [Fault(status=500), Fault(status=502)]}
    quern("info", "-hf", REPO)
    assert hub.downloads() == [FILE] * 3


def test_a_full_disk_is_named_before_any_download(hub: Hub) -> None:
    private = ["unshare", "--map-root-user", "--mount"]
    if run(*private, "true", check=False).returncode != 0:
        pytest.skip("this user cannot mount a small file system")
    script = 'mkdir "$QUERN_CACHE" && mount -t tmpfs -o size=64k small "$QUERN_CACHE" && "$@"'
    done = run(*private, "sh", "-c", script, "sh", QUERN, "info", "-hf", REPO, check=False)
    assert done.returncode == 1 and "not enough disk space" in done.stderr
    assert not hub.downloads()


def test_resumes_after_the_room_ran_out_halfway(hub: Hub, cache: Path, model: bytes) -> None:
    done = run("prlimit", f"--fsize={HALF}", QUERN, "info", "-hf", REPO, check=False)
    assert done.returncode == 1 and "cannot write" in done.stderr
    quern("info", "-hf", REPO)
    assert hub.offsets() == [0, HALF]
    assert next(cache.rglob(FILE)).read_bytes() == model


def test_sends_the_token_only_to_the_hub(hub: Hub) -> None:
    hub.token = "secret"
    assert "set HF_TOKEN" in quern_error("info", "-hf", REPO)
    refusal = quern_error("info", "-hf", REPO, env={"HF_TOKEN": "stale"})
    assert "refused the token" in refusal
    assert "stale" not in refusal
    with running_hub() as storage:
        storage.files, hub.storage = hub.files, storage
        quern("info", "-hf", REPO, env={"HF_TOKEN": "secret\n"})
    assert [request.authorization for request in storage.requests] == [None]


def test_the_token_flag_overrides_the_variable(hub: Hub) -> None:
    hub.token = "secret"
    quern("info", "-hf", REPO, "--hf-token", "secret", env={"HF_TOKEN": "stale"})
    assert hub.downloads() == [FILE]


def test_offline_never_asks_the_hub(hub: Hub, model: bytes) -> None:
    assert "offline" in quern_error("info", "-hf", REPO, "--offline")
    assert "offline" in quern_error("info", "-hf", REPO, env={"HF_HUB_OFFLINE": "1"})
    assert hub.requests == []
    hub.files["stone-F16.gguf"] = model
    quern("info", "-hf", REPO)
    assert f"which holds {FILE}" in quern_error("info", "-hf", f"{REPO}:F16", "--offline")


@pytest.mark.parametrize("name", ["stone", "a/b/c", "../stone", "mill/sto ne", "mill/"])
def test_rejects_a_malformed_name(hub: Hub, name: str) -> None:
    assert "OWNER/REPO" in quern_error("info", "-hf", name)
    assert hub.requests == []


def test_names_what_is_wrong_with_a_repository(hub: Hub) -> None:
    assert "not found" in quern_error("info", "-hf", "mill/pebble")
    hub.requests.clear()
    hub.faults[LISTING] = [Fault(status=403), Fault(body=b"<html>Sign in to this network</html>")]
    assert "gated" in quern_error("info", "-hf", REPO)
    assert "not valid JSON" in quern_error("info", "-hf", REPO)
    hub.files = {"../../outside.gguf": b"GGUF", "pytorch_model.bin": b"weights"}
    assert "neither a GGUF model nor safetensors" in quern_error("info", "-hf", REPO)
    assert hub.downloads() == []


def test_converts_safetensors_and_keeps_each_type(checkpoint_hub: Hub, cache: Path) -> None:
    hub = checkpoint_hub
    quern("info", "-hf", REPO)
    unwanted = {"README.md", "consolidated.safetensors", "pytorch_model.bin"}
    assert sorted(hub.downloads()) == sorted(set(hub.files) - unwanted)
    hub.requests.clear()
    assert "Converting" in quern("info", "-hf", f"{REPO}:q4_k", "--offline").stderr
    assert "Converting" not in quern("info", "-hf", f"{REPO}:Q4_K_M").stderr
    assert hub.requests == []
    assert sorted(path.name for path in cache.glob("converted/*")) == ["Q4_K_M.gguf", "Q8_0.gguf"]


def test_convert_takes_a_repository(checkpoint_hub: Hub, tmp_path: Path) -> None:
    quern("convert", REPO, "-o", tmp_path / "out.gguf", "--outtype", "f16")
    assert gguf.GGUFReader(tmp_path / "out.gguf").fields["general.architecture"].contents() == "llama"


def test_checks_the_hash_of_small_files_too(checkpoint_hub: Hub) -> None:
    checkpoint_hub.faults["config.json"] = [Fault(body=checkpoint_hub.files["config.json"].replace(b"256", b"512"))]
    assert f"config.json in {REPO} does not match the hash" in quern_error("info", "-hf", REPO)


def test_downloads_no_weights_that_cannot_be_converted(checkpoint_hub: Hub) -> None:
    hub = checkpoint_hub
    assert "cannot be converted to IQ2_XS" in quern_error("info", "-hf", f"{REPO}:IQ2_XS")
    hub.files["config.json"] = json.dumps({"model_type": "t5"}).encode()
    assert 'type "t5"' in quern_error("info", "-hf", REPO)
    assert not any(name.endswith(".safetensors") for name in hub.downloads())


def test_lists_and_removes_what_it_holds(checkpoint_hub: Hub, cache: Path, tmp_path: Path) -> None:
    assert quern("list").stdout == ""
    for kind in ("F16", "Q8_0"):
        quern("info", "-hf", f"{REPO}:{kind}")
    quern("info", tmp_path / "checkpoint")
    lines = dict(line.split(maxsplit=1) for line in quern("list").stdout.splitlines())
    assert lines.pop(REPO).endswith("F16.gguf, Q8_0.gguf")

    for name in ("..", "../../checkpoint", REPO.split("/")[0], f"{REPO}:", f"{REPO}:Q4_0"):
        assert name.split(":")[0] in quern_error("rm", name)
    quern("rm", f"{REPO}:f16")
    assert [path.name for path in (cache / "converted").iterdir()] == ["Q8_0.gguf"]
    quern("rm", REPO, *lines)
    assert quern("list").stdout == ""
    assert (tmp_path / "checkpoint/config.json").exists()
    quern("info", "-hf", REPO)


def test_waits_as_long_as_the_rate_limit_asks(hub: Hub) -> None:
    hub.faults[LISTING] = [Fault(status=429, headers={"RateLimit": '"api";r=0;t=1'})]
    assert "trying again in 2 s" in quern("info", "-hf", REPO).stderr


def test_uses_the_token_that_the_hubs_client_stored(hub: Hub, tmp_path: Path) -> None:
    hub.token = "secret"
    (tmp_path / "shared").mkdir()
    (tmp_path / "shared/token").write_text("secret\r\n")
    assert "set HF_TOKEN" in quern_error("info", "-hf", REPO, env={"HF_HUB_DISABLE_IMPLICIT_TOKEN": "1"})
    assert "refused the token" in quern_error("info", "-hf", REPO, env={"HF_TOKEN": "stale"})
    quern("info", "-hf", REPO)
    assert hub.downloads() == [FILE]


def share(hub: Hub, tmp_path: Path) -> Path:
    """Lays out the hub's files as its own client does, and returns the folder of their contents."""
    folder = tmp_path / "shared/hub" / f"models--{REPO.replace('/', '--')}"
    for name in ("blobs", "refs", "snapshots/c0ffee"):
        (folder / name).mkdir(parents=True)
    (folder / "refs/main").write_text("c0ffee")
    for name, data in hub.files.items():
        listed = entry(name, data)
        blob = folder / "blobs" / listed.get("lfs", listed)["oid"]
        blob.write_bytes(data)
        (folder / "snapshots/c0ffee" / name).symlink_to(f"../../blobs/{blob.name}")
    return folder / "blobs"


def test_uses_a_file_in_the_shared_cache_and_never_removes_it(hub: Hub, tmp_path: Path, model: bytes) -> None:
    blobs = share(hub, tmp_path)
    quern("info", "-hf", REPO, "--offline")
    assert hub.requests == []
    quern("info", "-hf", REPO)
    assert hub.downloads() == []
    assert FILE in quern("list").stdout
    quern("rm", REPO)
    assert model in [blob.read_bytes() for blob in blobs.iterdir()]

    quern("info", "-hf", REPO)
    shutil.rmtree(blobs)
    quern("info", "-hf", REPO)
    assert hub.downloads() == [FILE]


def test_passes_over_a_damaged_file_in_the_shared_cache(hub: Hub, tmp_path: Path) -> None:
    for blob in share(hub, tmp_path).iterdir():
        blob.write_bytes(bytes(blob.stat().st_size))
    quern("info", "-hf", REPO)
    assert hub.downloads() == [FILE]


def test_converts_safetensors_in_the_shared_cache(checkpoint_hub: Hub, tmp_path: Path) -> None:
    share(checkpoint_hub, tmp_path)
    assert "Converting" in quern("info", "-hf", REPO, "--offline").stderr
    quern("convert", REPO, "--offline", "-o", tmp_path / "out.gguf")
    assert "Converting" in quern("info", "-hf", f"{REPO}:F16").stderr
    assert checkpoint_hub.downloads() == []


def test_offline_the_default_is_a_model_that_is_held(hub: Hub, model: bytes) -> None:
    hub.files["stone-Q4_0.gguf"] = model
    quern("info", "-hf", f"{REPO}:Q4_0")
    assert "stone-Q4_0.gguf" in quern("info", "-hf", REPO, "--offline").stdout


def test_a_failure_leaves_nothing(checkpoint_hub: Hub, cache: Path) -> None:
    hub = checkpoint_hub
    hub.files["config.json"] = json.dumps({"model_type": "t5"}).encode()
    quern_error("info", "-hf", REPO)
    quern_error("convert", REPO)
    quern_error("info", "-hf", "mill/pebble")
    hub.files, hub.faults = {FILE: b"GGUF"}, {FILE: [Fault(status=403)]}
    quern_error("info", "-hf", REPO)
    assert quern("list").stdout == ""
    assert list(cache.parents[1].iterdir()) == []


def test_downloads_the_files_that_say_how_to_pool(checkpoint_hub: Hub) -> None:
    checkpoint_hub.files["1_Pooling/config.json"] = b'{"pooling_mode_lasttoken": true}'
    assert ["llama.pooling_type", "3"] in map(str.split, quern("info", "-hf", REPO).stdout.splitlines())


def test_what_is_listed_or_browsed_names_a_model(hub: Hub, model_path: Path, tmp_path: Path) -> None:
    page = f"{hub.url}/{REPO}"
    quern("info", model_path.parent)
    for name in (REPO, f"{REPO}:{FILE}", page, f"{page}/blob/main/{FILE}"):
        assert FILE in quern("info", name).stdout
        assert FILE in quern("info", "-hf", name).stdout
    for name, *_, file in map(str.split, quern("list").stdout.splitlines()):
        for words in ([name], ["-m", f"{name}:{file}"], ["-hf", name]):
            assert file in quern("info", *words).stdout
    quern("run", REPO, "-p", "Hi", "-n", 1)
    quern("quantize", REPO, tmp_path / "copy.gguf", "COPY")
    assert hub.downloads() == [FILE]
    quern("rm", f"{page}/blob/main/{FILE}")
    assert REPO not in quern("list").stdout


def test_a_mistyped_path_is_not_sent_to_the_hub(hub: Hub, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)
    (tmp_path / "models").mkdir()
    for path in ("models/stone", "modles/stone.gguf", "./stone"):
        assert "No such file" in quern_error("info", path)
    assert "offline" in quern_error("info", REPO, "--offline")
    assert hub.requests == []
