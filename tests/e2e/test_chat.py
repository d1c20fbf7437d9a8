"""`quern run` at a terminal."""

import json
import os
import pty
import re
import select
import subprocess
import termios

import pytest
from programs import QUERN, quern

PROMPT = r"\n> $"
SPEEDS = r"prompt: (\d+) tokens, (\d+) cached"


class Terminal:
    def __init__(self, *flags):
        self.master, slave = pty.openpty()
        modes = termios.tcgetattr(slave)
        modes[3] = modes[3] & ~termios.ECHO | termios.NOFLSH
        termios.tcsetattr(slave, termios.TCSANOW, modes)
        # With the terminal as its controlling one, a typed Ctrl-C becomes a signal.
        command = ["setsid", "--ctty", QUERN, "run", *map(str, flags)]
        self.process = subprocess.Popen(command, stdin=slave, stdout=slave, stderr=slave)
        os.close(slave)

    def type(self, keys):
        data = keys.encode()
        while data:
            data = data[os.write(self.master, data) :]

    def read_until(self, pattern):
        seen = b""
        while not re.search(pattern.encode(), seen):
            assert select.select([self.master], [], [], 60)[0], f"waited for {pattern} after {seen}"
            seen += os.read(self.master, 65536)
        return seen.decode(errors="replace")

    def send(self, line):
        self.type(line + "\n")
        return self.read_until(PROMPT)

    def counts(self, line):
        """The tokens in the prompt that `line` leads to, and how many of them were cached."""
        return tuple(map(int, re.search(SPEEDS, self.send(line)).groups()))

    def leave(self, keys):
        self.type(keys)
        return self.process.wait(60)


@pytest.fixture
def chat(model):
    """Starts a chat in which the model can say only "a", so that a reply's tokens are known."""
    [letter] = json.loads(quern("tokenize", "-m", model, "--ids", "-p", "a").stdout)
    terminals = []

    def start(*flags):
        terminals.append(Terminal("-m", model, "-l", f"{letter}+100", "-n", 5, *flags))
        terminals[-1].read_until(PROMPT)
        return terminals[-1]

    yield start
    for terminal in terminals:
        terminal.process.kill()
        terminal.process.wait()
        os.close(terminal.master)


def test_a_turn_reuses_the_ones_before(chat):
    terminal = chat("-sys", "the miller")
    first, cached = terminal.counts("the stone")
    assert cached == 0
    second, cached = terminal.counts("the grain")
    assert cached == first + 4  # the reply's last token was never run
    assert terminal.counts("/regen")[0] == second
    terminal.send("/clear")
    assert terminal.counts("the stone")[0] == first
    assert terminal.leave("/exit\n") == 0


def test_ctrl_c_stops_a_reply_and_keeps_the_chat(chat):
    terminal = chat("-n", -1, "-c", 1_000_000)
    for turn in range(2):
        terminal.type("the stone\n")
        terminal.read_until("aaa")
        terminal.type("\x03")
        rest = terminal.read_until(PROMPT)
        assert "[stopped]" in rest
        assert (int(re.search(SPEEDS, rest)[2]) > 0) == (turn == 1)
    assert terminal.leave("\x04") == 0


def test_ctrl_c_between_turns_leaves(chat):
    terminal = chat()
    terminal.send("the stone")
    assert terminal.leave("\x03") == 130


def test_ctrl_c_ends_a_single_answer(model):
    terminal = Terminal("-m", model, "-no-cnv", "-p", "the mill", "--ignore-eos", "-c", 1_000_000)
    terminal.read_until("(?s)the mill.")
    terminal.type("\x03")
    terminal.read_until(SPEEDS)
    assert terminal.process.wait(60) == 130
    os.close(terminal.master)


def test_a_message_that_does_not_fit_is_refused_whole(chat):
    terminal = chat("-c", 100)
    first, _ = terminal.counts("7" * 20)
    assert re.search(r"not sent.* has \d+ tokens, but the context holds 100", terminal.send("7" * 80))
    assert terminal.counts("7")[1] == first + 4


def test_context_shift_forgets_whole_turns_and_says_so(chat):
    terminal = chat("-c", 200, "--context-shift")
    shown = "".join(terminal.send("7" * 20) for _ in range(8))
    assert shown.count("aaaaa") == 8
    assert "forgot the oldest" in shown


def test_a_line_that_the_terminal_cut_is_not_sent(chat):
    assert "the terminal cut a line" in chat("-c", 10_000).send("7" * 5000)


def test_both_ways_to_write_several_lines(chat):
    assert chat().counts("7\\\n7\\\n7") == chat("-mli").counts("7\n7\n7\\")
