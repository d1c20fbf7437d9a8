"""`quern quantize`, with its files read back by the gguf package."""

import os
import resource
import struct
import subprocess

import checkpoints
import numpy as np
import pytest
from model_files import ModelFile, logits_of
from programs import QUERN, quern, quern_error

import gguf

Type = gguf.GGMLQuantizationType
UP = "blk.0.ffn_up.weight"
EXPERTS = "blk.0.ffn_down_exps.weight"
# The error of llama.cpp's encoders on normal weights, as a share of their size, rounded up.
ERRORS = {
    "Q2_K": 0.3,
    "Q3_K": 0.152,
    "IQ4_XS": 0.077,
    "IQ4_NL": 0.077,
    "Q4_0": 0.086,
    "Q4_1": 0.079,
    "Q4_K": 0.072,
    "Q5_0": 0.043,
    "Q5_1": 0.038,
    "Q5_K": 0.037,
    "Q6_K": 0.018,
    "Q8_0": 0.0055,
}


def write_gguf(path, tensors, family="llama", **options):
    writer = gguf.GGUFWriter(path, family, **options)
    writer.add_block_count(1)
    for name, values in tensors.items():
        writer.add_tensor(name, values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def write_imatrix(path, entries):
    """`entries` has an [expert, column] array for each tensor. The suffix picks the format."""
    if path.suffix == ".gguf":
        sums = {f"{name}.in_sum2": values.astype(np.float32) for name, values in entries.items()}
        counts = {f"{name}.counts": np.ones((len(values), 1), np.float32) for name, values in entries.items()}
        return write_gguf(path, sums | counts)
    data = struct.pack("<i", len(entries))
    for name, values in entries.items():
        data += struct.pack(f"<i{len(name)}sii", len(name), name.encode(), 1, values.size)
        data += values.astype(np.float32).tobytes()
    path.write_bytes(data + struct.pack("<ii8s", 3, 8, b"text.txt"))
    return path


@pytest.fixture
def weights():
    shapes = {"token_embd.weight": (8, 256), "output.weight": (8, 256), UP: (64, 512), EXPERTS: (3, 32, 256)}
    random = np.random.RandomState(1)
    tensors = {name: random.normal(0, 0.02, shape).astype(np.float16) for name, shape in shapes.items()}
    return {**tensors, "output_norm.weight": np.ones(256, np.float32)}


@pytest.fixture
def source(weights, tmp_path):
    return write_gguf(tmp_path / "in.gguf", weights)


def quantize(source, kind, *flags, name="out.gguf"):
    output = source.parent / name
    assert quern("quantize", *flags, source, output, kind).stdout == f"{output}\n"
    return output


def refusal(source, kind, *flags):
    before = set(source.parent.iterdir())
    message = quern_error("quantize", *flags, source, source.parent / "refused.gguf", kind)
    assert set(source.parent.iterdir()) == before
    return message


def types_in(path):
    return {tensor.name: tensor.tensor_type.name for tensor in gguf.GGUFReader(path).tensors}


def decoded(path):
    return {tensor.name: gguf.dequantize(tensor.data, tensor.tensor_type) for tensor in gguf.GGUFReader(path).tensors}


def size(values):
    return np.sqrt(np.square(values, dtype=np.float64).mean())


@pytest.mark.parametrize("kind", ERRORS)
def test_another_decoder_gets_the_weights_back(source, weights, kind):
    output = quantize(source, kind, "--pure")
    assert types_in(output) == {**dict.fromkeys(weights, kind), "output_norm.weight": "F32"}
    for name in (UP, EXPERTS):
        assert size(decoded(output)[name] - weights[name]) < ERRORS[kind] * size(weights[name])


@pytest.mark.parametrize("name", checkpoints.THOROUGH_NAMES)
def test_every_family_runs_and_keeps_its_small_tensors(tiny, name, tmp_path):
    output = tmp_path / "out.gguf"
    quern("quantize", tiny(name), output, "Q5_K_M")
    before, after = ModelFile(tiny(name)), ModelFile(output)
    for tensor, kind in before.types.items():
        if kind == Type.F32 or "per_layer_model_proj" in tensor:
            assert np.array_equal(after.tensors[tensor], before.tensors[tensor]), tensor
        elif before.tensors[tensor].shape[-1] % 32 == 0:
            assert after.tensors[tensor].dtype == np.uint8, tensor
    assert after.keys.pop("general.file_type")[0] == gguf.LlamaFileType.MOSTLY_Q5_K_M
    del before.keys["general.file_type"]
    assert after.keys == before.keys
    tokens = checkpoints.load_recording(name).tokens
    # Random weights with experts magnify small errors, so this only tells a working model from a scrambled one.
    assert np.corrcoef(logits_of(output, tokens).ravel(), logits_of(tiny(name), tokens).ravel())[0, 1] > 0.5


@pytest.mark.parametrize("name", ["llama2", "gemma4", "qwen35moe"])
def test_convert_gives_the_same_file_in_one_step(tiny, name, tmp_path):
    quern("quantize", tiny(name), tmp_path / "out.gguf", "Q4_K_M")
    same = (tmp_path / "out.gguf").read_bytes() == tiny(name, "q4_k_m").read_bytes()
    assert same


def test_threads_and_batches_change_nothing(tmp_path):
    """The matrix is larger than a batch, which ends in the middle of its last expert."""
    random = np.random.RandomState(2)
    expert = random.normal(0, 1, (1500, 512)).astype(np.float32)
    source = write_gguf(tmp_path / "in.gguf", {EXPERTS: np.stack([expert] * 3)})
    importance = random.exponential(1, (2, 512))
    imatrix = write_imatrix(tmp_path / "imatrix.dat", {EXPERTS: importance[[0, 1, 0]]})
    for threads in (1, 3):
        quern("quantize", "--imatrix", imatrix, source, tmp_path / f"{threads}.gguf", "Q4_0", threads)
    same = (tmp_path / "1.gguf").read_bytes() == (tmp_path / "3.gguf").read_bytes()
    assert same
    first, second, third = ModelFile(tmp_path / "3.gguf").tensors[EXPERTS]
    assert np.array_equal(first, third)
    assert not np.array_equal(first, second)


@pytest.mark.parametrize("file", ["imatrix.gguf", "imatrix.dat"])
def test_each_expert_follows_its_own_importance(source, weights, file):
    importance = np.full((3, 256), 1e-3)
    importance[0, 0::16] = importance[1, 1::16] = 1
    importance[2] = 0  # no token reached this one
    imatrix = write_imatrix(source.parent / file, {EXPERTS: importance * 1e20})
    plain = decoded(quantize(source, "Q3_K_S"))[EXPERTS] - weights[EXPERTS]
    output = quantize(source, "Q3_K_S", "--imatrix", imatrix)
    guided = decoded(output)[EXPERTS] - weights[EXPERTS]
    for expert in (0, 1):
        assert size(guided[expert, :, expert::16]) < 0.5 * size(plain[expert, :, expert::16])
    assert size(guided[2]) < 1.02 * size(plain[2])
    assert ModelFile(output).keys["quantize.imatrix.file"][0] == file


@pytest.mark.parametrize(("norm", "matrix"), [("blk.0.ffn_norm.weight", UP), ("output_norm.weight", "output.weight")])
def test_favours_the_columns_that_a_norm_enlarges(source, weights, norm, matrix):
    plain = decoded(quantize(source, "Q4_K_S"))[matrix] - weights[matrix]
    weights[norm] = np.ones(plain.shape[1], np.float32)
    weights[norm][::32] = -100
    guided = decoded(quantize(write_gguf(source, weights), "Q4_K_S"))[matrix] - weights[matrix]
    assert size(guided[:, ::32]) < 0.7 * size(plain[:, ::32])
    assert size(guided) < 1.25 * size(plain)


@pytest.mark.parametrize(("flag", "guided"), [("--include-weights", UP), ("--exclude-weights", EXPERTS)])
def test_importance_for_some_tensors(source, flag, guided):
    random = np.random.RandomState(3)
    entries = {UP: random.exponential(1, (1, 512)), EXPERTS: random.exponential(1, (3, 256))}
    imatrix = write_imatrix(source.parent / "imatrix.gguf", entries)
    plain = decoded(quantize(source, "Q4_K_S"))
    partly = decoded(quantize(source, "Q4_K_S", "--imatrix", imatrix, flag, "ffn_up"))
    assert [name for name in plain if not np.array_equal(plain[name], partly[name])] == [guided]


@pytest.mark.parametrize("file", ["imatrix.gguf", "imatrix.dat"])
@pytest.mark.parametrize(
    ("entries", "complaint"),
    [
        ({UP: np.ones((1, 256))}, f"256 values for tensor {UP}, which needs 512"),
        ({UP: np.full((1, 512), np.nan)}, f"entry for {UP} holds nan"),
        ({UP: -np.ones((1, 512))}, f"entry for {UP} holds -1"),
        ({"other.weight": np.ones((1, 512))}, "names none"),
        ({}, "no entries"),
    ],
)
def test_names_a_bad_importance_matrix(source, file, entries, complaint):
    assert complaint in refusal(source, "Q4_0", "--imatrix", write_imatrix(source.parent / file, entries))


@pytest.mark.parametrize("length", [0, 6, 40, 2000])
def test_names_a_cut_importance_matrix(source, length):
    imatrix = write_imatrix(source.parent / "imatrix.dat", {UP: np.ones((1, 512))})
    imatrix.write_bytes(imatrix.read_bytes()[:length])
    assert "cut off" in refusal(source, "Q4_0", "--imatrix", imatrix)


@pytest.mark.parametrize(
    ("flags", "changes"),
    [
        ("", {}),
        ("--pure", {"output.weight": "Q4_0"}),
        ("--leave-output-tensor", {"output.weight": "F16"}),
        (
            "--output-tensor-type q8_0 --token-embedding-type BF16",
            {"output.weight": "Q8_0", "token_embd.weight": "BF16"},
        ),
        (r"--tensor-type \d\.ffn_up=q5_k --tensor-type ffn|norm=iq4_xs", {UP: "Q5_K", EXPERTS: "IQ4_XS"}),
    ],
)
def test_flags_choose_types(source, weights, flags, changes):
    usual = {**dict.fromkeys(weights, "Q4_0"), "output.weight": "Q6_K", "output_norm.weight": "F32"}
    assert types_in(quantize(source, "Q4_0", *flags.split())) == usual | changes


def test_takes_types_from_a_file_and_sets_keys(source):
    (source.parent / "types.txt").write_text("ffn_up=q8_0\nexps=f16 missing=q4_0\n", "utf-8-sig", newline="\r\n")
    flags = ["--tensor-type-file", source.parent / "types.txt", "--override-kv", "general.name=str:a:b"]
    done = quern("quantize", *flags, "--override-kv", "llama.block_count=int:7", source, "q4_k", 2)
    assert "no tensor's name matches 'missing'" in done.stderr
    written = ModelFile(source.parent / "ggml-model-Q4_K_M.gguf")
    assert (written.types[UP], written.types[EXPERTS]) == (Type.Q8_0, Type.F16)
    assert (written.keys["general.name"][0], written.keys["llama.block_count"][0]) == ("a:b", 7)


def test_a_dry_run_writes_nothing(source):
    lines = quern("quantize", "--dry-run", source, "Q2_K").stdout.splitlines()
    assert lines[2].split() == [UP, "[512,", "64]", "F16", "->", "Q2_K", "10.5", "KiB"]
    assert list(source.parent.iterdir()) == [source]


def test_requantizes_only_when_allowed(source, weights):
    eight = quantize(source, "Q8_0", name="eight.gguf")
    assert "token_embd.weight is already quantized, as Q8_0" in refusal(eight, "Q4_0")
    assert size(decoded(quantize(eight, "Q4_0", "--allow-requantize"))[UP] - weights[UP]) < 0.02 * ERRORS["Q4_0"]
    for kind in ("Q8_0", "COPY"):
        assert quantize(eight, kind).read_bytes() == eight.read_bytes()


def test_joins_the_parts_of_a_split_model_and_overwrites_none(source, weights):
    write_gguf(source.parent / "split.gguf", weights, split_max_tensors=3, small_first_shard=True)
    parts = sorted(source.parent.glob("split-*"))
    assert len(parts) == 3
    assert quantize(parts[1], "Q4_0").read_bytes() == quantize(source, "Q4_0", name="whole.gguf").read_bytes()
    for part in parts:
        assert "would overwrite the input" in quern_error("quantize", parts[1], part, "Q4_0")


def test_never_overwrites_an_input(source):
    imatrix = write_imatrix(source.parent / "imatrix.dat", {UP: np.ones((1, 512))})
    soft, hard = source.parent / "soft.gguf", source.parent / "hard.gguf"
    soft.symlink_to(source)
    os.link(source, hard)
    before = source.read_bytes()
    for given, output in [(source, source), (source, soft), (soft, source), (source, hard), (source, imatrix)]:
        assert "would overwrite the input" in quern_error("quantize", "--imatrix", imatrix, given, output, "Q4_0")
    assert source.read_bytes() == before


def test_a_failed_write_leaves_the_older_file(source):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    output = source.parent / "out.gguf"
    output.write_bytes(b"GGUF older")
    done = subprocess.run([QUERN, "quantize", source, output, "Q8_0"], capture_output=True, preexec_fn=limit_file_size)
    assert done.returncode == 1
    assert b"cannot write" in done.stderr
    assert output.read_bytes() == b"GGUF older"
    assert set(source.parent.iterdir()) == {source, output}


@pytest.mark.parametrize(
    ("name", "value", "complaint"),
    [
        (UP, np.nan, "NaN in row 63"),
        (EXPERTS, -np.inf, "infinity in row 95"),
        (UP, 1e9, "too big for Q4_K"),
        ("output_norm.weight", np.nan, "NaN"),
    ],
)
def test_names_a_bad_weight(weights, tmp_path, name, value, complaint):
    weights[name] = weights[name].astype(np.float32)
    weights[name].flat[-1] = value
    message = refusal(write_gguf(tmp_path / "in.gguf", weights), "Q4_K_S")
    assert f"tensor {name} holds" in message
    assert complaint in message


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ("", "name a model and a type"),
        ("out.gguf", "'out.gguf' is not a type"),
        ("out.gguf IQ1_S", "'IQ1_S' is not a type; the choices are Q2_K"),
        ("Q4_0 out.gguf", "number of threads"),
        ("Q4_0 1 2", "unexpected argument '2'"),
        ("Q2_K_S", "without --imatrix"),
        ("Q4_0 --imatrix missing.dat", "cannot open missing.dat"),
        ("Q4_0 --include-weights up", "need --imatrix"),
        ("Q4_0 --output-tensor-type q4_k_m", "'q4_k_m' is not the type of a tensor"),
        ("Q4_0 --tensor-type up", "PATTERN=TYPE"),
        ("Q4_0 --tensor-type (=q8_0", "not a regular expression"),
        ("Q4_0 --tensor-type up=iq1_s", f"{UP} cannot be given type IQ1_S"),
        ("Q4_0 --tensor-type-file missing.txt", "missing.txt: No such file"),
        ("Q4_0 --override-kv general.name", "KEY=TYPE:VALUE"),
        ("Q4_0 --override-kv general.alignment=int:0", "describes the file"),
    ],
)
def test_names_a_bad_argument(source, words, complaint):
    assert complaint in quern_error("quantize", source, *words.split())
    assert list(source.parent.iterdir()) == [source]
