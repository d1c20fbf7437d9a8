"""`quern run` at a terminal."""

import fcntl
import json
import os
import pty
import re
import select
import signal
import struct
import subprocess
import termios

import pytest
from programs import QUERN, quern
from scripted_model import say, token
from servers import WEATHER, user

PROMPT = r"\x1b\[\?2004h> $"
SPEEDS = r"prompt: (\d+) tokens, (\d+) cached"
UP, LEFT = "\x1b[A", "\x1b[D"
DIM = "\x1b[2m"


def pasted(text):
    return f"\x1b[200~{text}\x1b[201~"


class Terminal:
    def __init__(self, *flags, env=None, columns=80):
        self.master, self.slave = pty.openpty()
        modes = termios.tcgetattr(self.slave)
        modes[3] |= termios.NOFLSH
        termios.tcsetattr(self.slave, termios.TCSANOW, modes)
        fcntl.ioctl(self.slave, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
        # With the terminal as its controlling one, a typed Ctrl-C becomes a signal.
        command = ["setsid", "--ctty", QUERN, "run", *map(str, flags)]
        variables = os.environ | {"TERM": "xterm", "NO_COLOR": "", "LC_ALL": "C", "QUERN_HISTORY": ""} | (env or {})
        self.process = subprocess.Popen(command, stdin=self.slave, stdout=self.slave, stderr=self.slave, env=variables)

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self.master)
        os.close(self.slave)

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
def start():
    terminals = []

    def start_one(*flags, **options):
        terminals.append(Terminal(*flags, **options))
        terminals[-1].greeting = terminals[-1].read_until(PROMPT)
        return terminals[-1]

    yield start_one
    for terminal in terminals:
        terminal.close()


@pytest.fixture
def chat(start, model):
    """Starts a chat in which the model can say only "a", so that a reply's tokens are known."""
    [letter] = json.loads(quern("tokenize", "-m", model, "--ids", "-p", "a").stdout)
    return lambda *flags, **options: start("-m", model, "-l", f"{letter}+100", "-n", 5, *flags, **options)


@pytest.fixture
def reciting(start, scripted_model):
    def start_one(script, *flags, **options):
        ((favoured, bias),) = say(script)["logit_bias"].items()
        return start("-m", scripted_model, "--temp", 0, "-l", f"{favoured}+{bias}", *flags, **options)

    return start_one


@pytest.fixture
def saved(tmp_path):
    """Gives a chat's messages, or only the texts of one role."""

    def read(terminal, role=None):
        assert "[saved" in terminal.send(f"/save {tmp_path}/chat.json")
        messages = json.loads((tmp_path / "chat.json").read_text())["messages"]
        return [message["content"] for message in messages if message["role"] == role] if role else messages

    return read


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
    terminal.read_until(r"(?s)the\s+mill.")  # a reply that lengthens the last word may wrap it
    terminal.type("\x03")
    terminal.read_until(SPEEDS)
    assert terminal.process.wait(60) == 130
    terminal.close()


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


def test_a_line_may_be_longer_than_the_terminals_own_limit(chat, saved):
    terminal = chat("-c", 10_000)
    terminal.send("7" * 5000)
    assert saved(terminal, "user") == ["7" * 5000]


def test_both_ways_to_write_several_lines(chat, saved):
    for flags, lines in (((), ["7\\", "8\\", "9"]), (("-mli",), ["7", "8", "9\\"])):
        terminal = chat(*flags)
        for line in lines[:-1]:
            terminal.type(line + "\n")
            terminal.read_until(r"2004h  $")
        terminal.send(lines[-1])
        assert saved(terminal, "user") == ["7\n8\n9"]


@pytest.mark.parametrize("newline", ["\r", "\n", "\r\n"])
@pytest.mark.parametrize("wrap", [pasted, str])
def test_a_paste_is_one_message(chat, saved, wrap, newline):
    terminal = chat()
    terminal.send(wrap(newline.join(["one", "\ttwo é", "", "/exit"])))
    assert saved(terminal, "user") == ["one\n\ttwo é\n\n/exit"]


def test_unread_input_does_not_reach_the_shell(chat):
    terminal = chat("-st", "-n", -1, "-c", 1_000_000)
    terminal.type("the stone\n")
    terminal.read_until("aaa")
    terminal.type("echo unread\n\x03")
    terminal.read_until(r"\[stopped\]")
    assert terminal.process.wait(60) == 0
    assert select.select([terminal.slave], [], [], 0)[0] == []
    assert termios.tcgetattr(terminal.slave)[3] & termios.ICANON


def test_a_line_can_be_edited_recalled_and_abandoned(chat, saved):
    terminal = chat()
    terminal.send(f"mél{LEFT}{LEFT}x")
    terminal.send(f"{UP}s")
    terminal.type("half typed")
    terminal.read_until("typed")
    terminal.type("\x03")
    terminal.read_until(PROMPT)
    terminal.send("last")
    assert saved(terminal, "user") == ["mxél", "mxéls", "last"]


def test_editing_goes_on_after_a_suspension(chat, saved):
    terminal = chat()
    terminal.type("ac")
    terminal.read_until("ac")
    terminal.process.send_signal(signal.SIGSTOP)
    os.waitpid(terminal.process.pid, os.WUNTRACED)
    modes = termios.tcgetattr(terminal.slave)
    modes[3] |= termios.ICANON | termios.ECHO  # as a shell leaves them
    termios.tcsetattr(terminal.slave, termios.TCSANOW, modes)
    terminal.process.send_signal(signal.SIGCONT)
    terminal.read_until("> ac")
    assert not termios.tcgetattr(terminal.slave)[3] & (termios.ICANON | termios.ECHO)
    terminal.send(f"{LEFT}b")
    assert saved(terminal, "user") == ["abc"]


def test_history_outlasts_the_chat_and_is_private(chat, saved, tmp_path):
    path = tmp_path / "state/history"
    chat(env={"QUERN_HISTORY": str(path)}).send(pasted("the é\nstone"))
    assert path.stat().st_mode & 0o777 == 0o600
    terminal = chat(env={"QUERN_HISTORY": str(path)})
    terminal.send(UP)
    assert saved(terminal, "user") == ["the é\nstone"]


def test_neither_history_nor_save_replaces_a_file_of_another_kind(chat, tmp_path):
    notes = tmp_path / "notes.json"
    notes.write_text('{"messages": []}')
    terminal = chat(env={"QUERN_HISTORY": str(notes)})
    assert "not a history file" in terminal.greeting
    terminal.send("the stone")
    assert "not a saved chat" in terminal.send(f"/save {notes}")
    assert notes.read_text() == '{"messages": []}'


def test_commands_are_never_sent_to_the_model(chat, saved):
    terminal = chat()
    assert "/read FILE" in terminal.send("/?")
    assert "[new chat]" in terminal.send("/clear ")
    assert "/sing is not a command" in terminal.send("/sing a song")
    assert "nothing to answer" in terminal.send("/regen")
    assert "absent.txt" in terminal.send("/read absent.txt").split("2004l")[1]
    terminal.send("/usr/bin is where?")
    assert saved(terminal, "user") == ["/usr/bin is where?"]
    assert terminal.leave("/bye\n") == 0


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_read_and_load_take_files_as_editors_save_them(chat, saved, tmp_path, encoding):
    earlier = [user("é"), {"role": "assistant", "content": "b"}]
    (tmp_path / "my chat").write_text(json.dumps(earlier, indent=1, ensure_ascii=False), encoding, newline="\r\n")
    (tmp_path / "text").write_text("one\ntwo\n", encoding, newline="\r\n")
    terminal = chat()
    terminal.send(f"/load '{tmp_path}/my chat'")
    assert "not valid JSON" in terminal.send(f"/load {tmp_path}/text")
    terminal.send(f"/read {tmp_path}/text")
    terminal.send("Sum up.")
    messages = saved(terminal)
    assert messages == [*earlier, user("one\ntwo\n\nSum up."), {"role": "assistant", "content": "aaaaa"}]
    other = chat()
    other.send(f"/load {tmp_path}/chat.json")
    assert saved(other) == messages


def test_reasoning_is_dimmed_unless_color_is_off(reciting):
    shown = reciting("greeting").send("Hi")
    assert "".join(re.findall(r"(?s)\x1b\[2m(.*?)\x1b\[0m", shown)).strip() == "Let me think."
    assert "Hello there!!" in shown
    plain = reciting("greeting", env={"NO_COLOR": "1"}).send("Hi")
    assert DIM not in plain
    assert "[reasoning]\r\nLet me think.\r\n[end of reasoning]\r\nHello" in plain


def test_lines_break_between_words(reciting):
    shown = reciting("endless", "-rea", "off", "-n", 9, columns=22).send("Hi")
    assert "and on and on and on\r\n" * 3 in shown


def test_a_model_cannot_send_escape_codes(start, scripted_model):
    flags = ["-m", scripted_model, "--grammar", r'root ::= "a\x1b]0;b\x07\u009b2J\rc"', "-l", f"{token('a')}+1"]
    assert "a␛]0;b␇\ufffd2Jc" in start(*flags).send("Hi")
    assert quern("run", *flags, "-p", "Hi").stdout == "a\x1b]0;b\x07\x9b2J\rc\n"


def test_a_tool_call_is_shown_and_takes_its_result(reciting, saved):
    terminal = reciting("call", "--tools", json.dumps([{"type": "function", "function": WEATHER}]))
    assert "no tool call is waiting" in terminal.send("/tool Snow")
    assert '{"name":"weather","arguments":{"days":3,"city":"Oslo"}}' in terminal.send("Oslo?")
    terminal.send("/tool Snow")
    _, call, result, _ = saved(terminal)
    assert result == {"role": "tool", "tool_call_id": call["tool_calls"][0]["id"], "content": "Snow"}
