"""One model over several processes, under the real mpirun."""

import os
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from programs import BUILD, QUERN, quern, run
from servers import Server, memory_of

pytestmark = pytest.mark.skipif(not (BUILD / "libquern-mpi.so").exists(), reason="Open MPI was not found")

# Only shared memory and the loopback interface.
MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--mca", "oob_tcp_if_include", "lo"]
MPIRUN += ["--mca", "pml", "ob1", "--mca", "btl_tcp_if_include", "lo"]


def mpirun(ranks, transport="vader"):
    return [*MPIRUN, "--mca", "btl", f"self,{transport}", "-n", ranks]


class Job(Server):
    def __init__(self, ranks, model, *flags, transport="vader"):
        super().__init__(model, *flags, program=[*mpirun(ranks, transport), QUERN])
        tasks = Path(f"/proc/{self.process.pid}/task")
        children = [int(pid) for path in tasks.glob("*/children") for pid in path.read_text().split()]
        self.pids = sorted(children, key=rank_of)

    def terminate(self):
        os.kill(self.pids[0], signal.SIGTERM)


def rank_of(pid):
    variables = Path(f"/proc/{pid}/environ").read_bytes().split(b"\0")
    return next(int(text.split(b"=")[1]) for text in variables if text.startswith(b"OMPI_COMM_WORLD_RANK="))


def complete(server, prompt):
    return server.json("/completion", {"prompt": prompt, "n_predict": 12, "n_probs": 5, "seed": 1, "ignore_eos": True})


def odds(reply):
    return reply["completion_probabilities"]


@pytest.mark.parametrize("family", ["llama3", "lfm2moe", "qwen4exp"])
@pytest.mark.parametrize(("ranks", "transport"), [(2, "vader"), (3, "tcp")])
def test_serves_the_bits_of_one_process_and_keeps_its_cache(tiny, tmp_path, family, ranks, transport):
    prompts = [[(7 * i + 3 * j) % 200 + 5 for j in range(20 + 30 * i)] for i in range(6)]
    flags = ["-c", 2048, "--cache-dir", tmp_path]
    with Server(tiny(family), "-c", 2048) as alone:
        expected = [odds(complete(alone, prompt)) for prompt in prompts]
    with Job(ranks, tiny(family), *flags, transport=transport) as job, ThreadPoolExecutor(6) as pool:
        assert f"rank {ranks - 1}: CPU" in job.log
        assert [odds(reply) for reply in pool.map(lambda prompt: complete(job, prompt), prompts)] == expected
        assert complete(job, prompts[-1])["timings"]["prompt_n"] <= 4
    with Job(ranks, tiny(family), *flags, transport=transport) as job:
        again = complete(job, prompts[-1])
        assert again["timings"]["prompt_n"] <= 4 and odds(again) == expected[-1]


def test_runs_a_prompt_and_needs_no_mpi_otherwise(model):
    command = ["run", "-m", model, "-p", "Hello", "-n", 20, "--seed", 3]
    assert run(*mpirun(2), QUERN, *command).stdout == quern(*command).stdout
    assert "mpi" not in run("ldd", QUERN).stdout


@pytest.mark.parametrize("ranks", [2, 3])
def test_each_rank_holds_about_its_share(real, model, ranks):
    path = real("smollm2-135m")
    with Job(ranks, model) as empty:
        overheads = [memory_of(pid, "VmHWM") for pid in empty.pids]
    with Job(ranks, path, "-c", 512) as job:
        complete(job, "Once upon a time")
        used = [memory_of(pid, "VmHWM") - overhead for pid, overhead in zip(job.pids, overheads, strict=True)]
    share = path.stat().st_size / 2**20 / ranks
    assert all(0.8 * share < size < 1.1 * share + 30 for size in used), (used, share)


@pytest.mark.parametrize(("loss", "message"), [(signal.SIGKILL, "rank 1"), (signal.SIGSTOP, "rank 1 has not answered")])
def test_a_lost_rank_ends_the_job(model, loss, message):
    job = Job(2, model)
    os.kill(job.pids[1], loss)
    assert job.wait() != 0
    assert message in job.log


def test_names_what_keeps_ranks_from_working_together(model, tiny, tmp_path):
    def error(*second, program=QUERN):
        done = run(
            *mpirun(1), program, "run", "-m", model, "-p", "a", ":", "-n", 1, program, "run", *second, check=False
        )
        assert done.returncode != 0
        return done.stderr

    assert "rank 1: cannot open" in error("-m", tmp_path / "absent.gguf")
    assert "but rank 0 runs" in error("-m", tiny("llama3"))
    assert "MPI module" in error("-m", model, program=shutil.copy(QUERN, tmp_path))
