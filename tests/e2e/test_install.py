"""Quern as it is installed, and used from other projects. Each installation has been moved since it was made."""

import re
import shlex
import shutil
import sys

import pytest
from programs import BUILD, ROOT, quern, run
from servers import Server

EXAMPLES = ROOT / "examples"
QUESTIONS = ["Why grind grain?", "What is a quern?"]


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    run("cmake", "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


def answer(model, question):
    return quern("run", "-m", model, "-p", question, "--temp", 0, "-n", 200).stdout


def test_the_program_runs_and_serves(prefix, model):
    program = prefix / "bin/quern"
    assert re.fullmatch(r"quern \d+\.\d+\.\d+\n", run(program, "--version").stdout)
    assert run(program, "run", "-m", model, "-p", "a", "--temp", 0, "-n", 200).stdout == answer(model, "a")
    with Server(model, program=[program]) as server:
        assert server.chat("a", max_tokens=3).usage.completion_tokens == 3
    for path in (program, *prefix.glob("lib/**/*.so")):
        assert str(BUILD) not in run("readelf", "--dynamic", path).stdout


def test_exports_exactly_what_the_header_declares(prefix):
    symbols = run("nm", "--dynamic", "--defined-only", "--format=just-symbols", prefix / "lib/libquern.so").stdout
    assert set(symbols.split()) == set(re.findall(r"\b(quern_\w+)\(", (prefix / "include/quern.h").read_text()))


def test_cmake_finds_it(prefix, model, tmp_path):
    run(
        "cmake",
        "-G",
        "Ninja",
        "-S",
        prefix / "share/doc/quern/examples",
        "-B",
        tmp_path,
        f"-DCMAKE_PREFIX_PATH={prefix}",
    )
    run("cmake", "--build", tmp_path)
    answers = [answer(model, question) for question in QUESTIONS]
    assert run(tmp_path / "chat", model, QUESTIONS[0]).stdout == answers[0]
    assert run(tmp_path / "many_questions", model, *QUESTIONS).stdout == "".join(answers)
    for example in ("chat", "many_questions"):
        assert "absent.gguf" in run(tmp_path / example, "absent.gguf", "a", check=False).stderr


def test_pkg_config_finds_it(prefix, model, tmp_path):
    found = run("pkg-config", "--cflags", "--libs", "quern", env={"PKG_CONFIG_PATH": str(prefix / "lib/pkgconfig")})
    strict = ["-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror"]
    run("cc", *strict, EXAMPLES / "chat.c", *shlex.split(found.stdout), "-o", tmp_path / "chat")
    assert run(tmp_path / "chat", model, "a", env={"LD_LIBRARY_PATH": str(prefix / "lib")}).stdout == answer(model, "a")


def test_python_calls_it(prefix, model):
    done = run(sys.executable, EXAMPLES / "next_tokens.py", model, "The", env={"LD_LIBRARY_PATH": str(prefix / "lib")})
    continued = quern("run", "-m", model, "-no-cnv", "--no-display-prompt", "-p", "The", "--temp", 0, "-n", 20).stdout
    assert done.stdout.split("\n", 5)[5] == continued


@pytest.mark.skipif(not shutil.which("dpkg-shlibdeps"), reason="this is no Debian system")
def test_both_packages_hold_a_working_program(model, tmp_path):
    deb, tarball = run(ROOT / "scripts/package.sh", BUILD).stdout.splitlines()
    depends = run("dpkg-deb", "--field", deb, "Depends").stdout
    assert "libcurl" in depends and not re.search("mpi|hip|cuda", depends)
    run("dpkg-deb", "--extract", deb, tmp_path)
    run("tar", "-xf", tarball, "-C", tmp_path)
    programs = list(tmp_path.glob("*/bin/quern"))
    assert len(programs) == 2
    for program in programs:
        assert run(program, "run", "-m", model, "-p", "a", "--temp", 0, "-n", 200).stdout == answer(model, "a")
