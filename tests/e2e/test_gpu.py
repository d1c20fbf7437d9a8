"""The commands on an emulated GPU, and the real module's machine code."""

import re
import shutil
import sysconfig
from pathlib import Path

import openai
import pytest
import servers
from gpus import EMULATED, REPLY, reply
from model_files import ModelFile
from programs import BUILD, ROOT, quern, run

CHECK_STEPS = 7  # of the check before use


@pytest.fixture(scope="module")
def expected(model):
    text = quern("run", "-m", model, *REPLY, "--device", "none").stdout
    assert text.strip(), "an empty reply would match a GPU that gives nothing"
    return text


@pytest.mark.parametrize(
    ("flags", "where"),
    [
        ("", "64, emulated GPU (cuda0)"),
        ("--device hip -ngl 99", "64, emulated GPU (hip0)"),
        ("-dev CUDA0 -ngl 2", "thread; from layer 1 on emulated GPU"),
        ("-ngl 0", "1 thread\n"),
        ("--device none", "1 thread\n"),
    ],
)
def test_the_reply_is_the_cpus(model, expected, flags, where):
    done = reply(model, *flags.split())
    assert done.stdout == expected
    assert where in done.stderr


def test_a_model_that_does_not_fit_is_split(real):
    done = run(EMULATED, "info", real("smollm2-135m"), "-c", 512, env={"QUERN_EMULATOR_MEMORY": str(420 << 20)})
    assert re.search(r"from layer \d+ on emulated GPU", done.stdout)


@pytest.mark.parametrize(
    ("flags", "where"),
    [
        ("", "64, emulated GPU (cuda0)\n"),
        ("-mg 1", "64, emulated GPU (cuda1)\n"),
        ("-sm none -mg 2 -ts 1,1,1", "64, emulated GPU (cuda2)\n"),
        ("-ts 1,2", "64, emulated GPU (cuda0); from layer 1 on emulated GPU (cuda1)\n"),
        ("-dev CUDA2,CUDA0 -ts 2/1", "64, emulated GPU (cuda2); the head on emulated GPU (cuda0)\n"),
        ("-ts 0,1,1 -ngl 2", "thread; from layer 1 on emulated GPU (cuda1); the head on emulated GPU (cuda2)\n"),
    ],
)
def test_several_gpus_give_the_text_of_one(model, expected, flags, where):
    done = reply(model, *flags.split(), devices=3)
    assert done.stdout == expected
    assert where in done.stderr


def test_a_model_that_fits_no_single_gpu_is_spread(real):
    env = {"QUERN_EMULATOR_MEMORY": str(420 << 20), "QUERN_EMULATOR_DEVICES": "3"}
    done = run(EMULATED, "info", real("smollm2-135m"), "-c", 512, env=env)
    assert re.search(r"kernels +emulated GPU \(cuda0\); from layer \d+ on .*cuda1.*cuda2\)\n", done.stdout)


@pytest.mark.parametrize(
    ("flags", "where"),
    [
        ("--cpu-moe", "2 layers"),
        ("-ncmoe 1", "1 layer"),
        (r"-ot blk\.0{1,2}\.ffn_.*_exps=CUDA0,exps=CPU", "1 layer"),
    ],
)
def test_experts_can_stay_on_the_cpu(tiny, flags, where):
    done = reply(tiny("qwen3moe"), *flags.split())
    assert f"(cuda0), with the experts of {where} on the CPU" in done.stderr
    assert done.stdout.strip()
    assert done.stdout == reply(tiny("qwen3moe")).stdout


@pytest.mark.parametrize(
    ("family", "flags", "on_cpu"),
    [
        ("qwen4exp", "", "sparse attention"),
        ("llama3", "-ctk q4_0", "keys or values in Q4_0"),
        ("qwen4exp", "-ts 1,1", "hyper-connections"),
    ],
)
def test_an_op_that_the_gpu_lacks_runs_on_the_cpu(tiny, family, flags, on_cpu):
    model = tiny(family)
    done = reply(model, *flags.split(), devices=2)
    assert re.search(rf"\(cuda0\), with [^;]*{on_cpu}[^;]* on the CPU", done.stderr)
    assert done.stdout.strip()
    assert done.stdout == reply(model, *flags.split(), "--device", "none").stdout
    assert on_cpu in run(EMULATED, "info", model, "-c", 64, *flags.split()).stdout


def test_experts_leave_a_full_gpu_before_layers_do(tiny):
    def placement(memory):
        done = run(EMULATED, "info", tiny("qwen3moe"), "-c", 64, env={"QUERN_EMULATOR_MEMORY": str(memory)})
        return re.search(r"kernels +(.*)", done.stdout)[1]

    # The largest memory in which it does not fit whole.
    low, high = 256 << 20, 272 << 20
    while high - low > 4096:
        middle = (low + high) // 2
        low, high = (low, middle) if placement(middle) == "emulated GPU (cuda0)" else (middle, high)
    assert placement(low) == "emulated GPU (cuda0), with the experts of 1 layer on the CPU"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("-dev cuda0,hip0", "numbered devices of one vendor"),
        ("-dev cuda0,CUDA0", "names CUDA0 twice"),
        ("-dev cuda -sm none -mg 1", "-mg 1 names no device"),
        ("-ts 1,-1", "-1 is not a share"),
        ("-ot exps", "not PATTERN=DEVICE"),
        ("-ot (=CPU", "not a regular expression"),
        ("-ot token_embd=CPU", "'token_embd' has no effect"),
    ],
)
def test_a_placement_that_cannot_be_had_is_named(model, flags, message):
    assert message in reply(model, *flags.split(), check=False).stderr


def test_an_old_driver_or_card_is_named_and_passed_over(model, expected):
    done = reply(model, devices=-1)
    assert done.stdout == expected
    assert re.search(r"warning: .*driver is too old.*the CPU is used", done.stderr)
    assert re.search(r"warning: .*card is not covered.*the CPU is used", reply(model, unfit=0).stderr)
    assert re.search(r"device 0 .*not covered.*\(cuda1\)", reply(model, devices=2, unfit=0).stderr, re.S)
    assert "not covered" in run(EMULATED, "run", "--list-devices", env={"QUERN_EMULATOR_UNFIT": "0"}).stdout


def test_a_gpu_that_miscalculates_is_not_used(model, expected):
    done = reply(model, "--device", "cuda", wrong=0)
    assert done.stdout == expected
    assert re.search(r"differs from the CPU.*Q4_0.*the CPU is used", done.stderr)
    done = reply(model, wrong=0, devices=2)
    assert done.stdout == expected
    assert re.search(r"cuda0\) differs.*the others are used.*64, emulated GPU \(cuda1\)", done.stderr, re.S)


def test_a_fault_ends_the_reply_with_a_message(model, expected):
    done = reply(model, "-n", 9, "--spec-type", "none", check=False, fault=CHECK_STEPS + 7)
    assert "has failed: an illegal memory access" in done.stderr
    assert done.returncode == 1
    assert done.stdout.startswith(expected.rstrip("\n"))


def test_devices_are_listed_and_checked(model):
    assert re.search(r"cuda0: emulated GPU.*\n.*hip0: ", run(EMULATED, "run", "--list-devices").stdout)
    assert "no cuda device 3" in reply(model, "--device", "cuda3", check=False).stderr
    assert "'sycl' is not" in reply(model, "--device", "sycl", check=False).stderr


def test_bench_names_the_device_and_counts_launches(tiny):
    done = run(EMULATED, "bench", "-m", tiny("lfm2"), "-p", 0, "-n", 2, "-r", 1, "--profile", "--no-warmup")
    assert "| cuda " in done.stdout
    assert re.search(r"1 tokens, \d+ launches", done.stderr)


def test_a_layer_takes_few_launches(tiny):
    flags = ["-npp", 1, "-ntg", 2, "-npl", "1,4,16", "--profile", "--output-format", "jsonl"]
    done = run(EMULATED, "batched-bench", "-m", tiny("llama3"), *flags)
    launches = {int(tokens): int(count) for tokens, count in re.findall(r"(\d+) tokens, (\d+) launches", done.stderr)}
    layers = ModelFile(tiny("llama3")).keys["llama.block_count"][0]
    assert f'"n_gpu_layers": {layers + 1},' in done.stdout
    # Beside the layers: the embeddings, the last norm, the head and two for top-k. The last layer's queries have a
    # launch of their own, since only the wanted tokens need them.
    assert launches[1] == launches[4] == 6 * layers + 6
    assert launches[16] <= 10 * layers + 7


@pytest.mark.parametrize("architecture", ["sm_80", "sm_90"])
def test_the_hot_kernels_have_the_intended_instructions(architecture):
    tools = Path(sysconfig.get_path("purelib")) / "nvidia/cu13/bin"
    if not (BUILD / "libquern-cuda.so").exists():
        pytest.skip("nvcc was not found")
    flags = ["-sass", "-arch", architecture, BUILD / "libquern-cuda.so"]
    listing = run(tools / "cuobjdump", *flags, env={"NVDISASM_PATH": str(tools)}).stdout
    kernels = dict(re.findall(r"Function : \S*entryINS0_\d+(\S+)\n(.*?)(?=Function :|\Z)", listing, re.S))
    assert len(kernels) > 60
    for name, code in kernels.items():
        assert not re.search(r"\b(STL|LDL)\b", code), f"{name} spills"
        wanted = ["ACQBULK"] if architecture == "sm_90" else []  # the wait for the kernel before
        if re.match("Mat(vec|mul)", name):
            wanted += [r"LDG\.E\S*\.(64|128)", r"LDGSTS\S*\.128", r"IMMA\.168(16|32)\.S8\.S8|HMMA\.16816\.F32"]
        if "Attention" in name.split("ILi")[0]:
            wanted += [r"LDG\.E\.128", r"HMMA\.16816\.F32"]
        for instruction in wanted:
            assert re.search(instruction, code), f"{name} has no {instruction}"


def test_the_server_streams_from_a_gpu_and_reports_its_failure(model, expected, monkeypatch):
    monkeypatch.setenv("QUERN_EMULATOR_FAULT", str(CHECK_STEPS + 7))
    body = {"prompt": "the miller", "n_predict": 3, "temperature": 0, "ignore_eos": True}
    with servers.Server(model, "-c", 64, "-np", 2, program=[EMULATED]) as server:
        assert "emulated GPU" in server.log
        content = server.json("/completion", body)["content"]
        assert content
        assert content in expected
        with pytest.raises(openai.InternalServerError, match="has failed"):
            server.chat("once", max_tokens=9, ignore_eos=True)


def test_a_toolkit_that_is_too_old_is_left_out_with_one_line(tmp_path):
    refusing = shutil.which("false")
    done = run("cmake", "-S", ROOT, "-B", tmp_path, "-GNinja", f"-DQUERN_NVCC={refusing}", f"-DQUERN_HIPCC={refusing}")
    assert len(re.findall(r"The (cuda|hip) module is left out: .*too old", done.stderr)) == 2
    assert "libquern-cuda" not in (tmp_path / "build.ninja").read_text()


def test_the_cuda_module_knows_which_cards_it_covers(tmp_path):
    if not (BUILD / "libquern-cuda.so").exists():
        pytest.skip("nvcc was not found")
    (tmp_path / "cards.cu").write_text(r"""
        #include "backends/gpu/module/runtime_cuda.h"
        #include <cstdio>
        int main() {
          for (const int card : {61, 75, 80, 89, 90, 120}) {
            cudaDeviceProp properties = {"Card"};
            properties.major = card / 10;
            properties.minor = card % 10;
            std::puts(quern::gpu::coverage_fault(properties).c_str());
          }
        }""")
    nvcc = re.search(r"QUERN_NVCC:FILEPATH=(.*)", (BUILD / "CMakeCache.txt").read_text())[1]
    codes = [f"-gencode=arch=compute_{number},code=sm_{number}" for number in (80, 90)]
    run(nvcc, "-std=c++20", *codes, "-I", ROOT / "src", tmp_path / "cards.cu", "-o", tmp_path / "cards")
    assert run(tmp_path / "cards").stdout.splitlines() == [
        "Card is sm_61, and Quern needs sm_75 or later",
        "Card is sm_75, which QUERN_CUDA_ARCHITECTURES did not name in this build",
        *[""] * 4,
    ]
