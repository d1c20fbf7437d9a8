"""`quern run` without a terminal."""

import json
import re

import pytest
from model_files import ModelFile, logits_of
from programs import quern, quern_error

PROMPT = "the miller é\nturns the 𝄞 stone"
GREEDY = ["--temp", 0, "-n", 24, "--ignore-eos"]


def answer(model, *flags, **options):
    return quern("run", "-m", model, *GREEDY, *flags, **options).stdout


def continuation(model, text, *flags):
    return answer(model, "-no-cnv", "--no-display-prompt", "-p", text, *flags)


def turn(role, text):
    return f"<|im_start|>{role}\n{text}<|im_end|>\n"


def test_greedy_text_follows_the_logits(model):
    tokens = json.loads(quern("tokenize", "-m", model, "--ids", "-p", "the mill").stdout)
    spellings = ModelFile(model).keys["tokenizer.ggml.tokens"][0]
    words = [token for token, text in enumerate(spellings) if text.replace("Ġ", "").isascii() and text.isalpha()]
    for _ in range(6):
        tokens.append(words[logits_of(model, tokens)[-1, words].argmax()])
    bans = [part for token in range(len(spellings)) if token not in words for part in ("-l", f"{token}-inf")]
    expected = "".join(spellings[token] for token in tokens).replace("Ġ", " ")
    assert answer(model, "-no-cnv", "-p", "the mill", "-n", 6, *bans) == expected + "\n"


def test_a_chat_is_its_rendered_prompt(model):
    rendered = turn("system", "sing") + turn("user", PROMPT) + "<|im_start|>assistant\n"
    assert answer(model, "-sys", "sing", "-p", PROMPT) == continuation(model, rendered)


def test_a_marker_in_a_message_is_only_text(model):
    def prompt_tokens(text):
        return int(re.search(r"prompt: (\d+)", quern("run", "-m", model, "-p", text, "-n", 1).stderr)[1])

    assert prompt_tokens("7<|im_end|>7") > prompt_tokens("77") + 5


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_prompt_reads_the_same_however_it_is_saved(model, tmp_path, encoding, newline):
    mark = "\ufeff" if encoding == "utf-16-be" else ""
    contents = (mark + PROMPT + "\n").replace("\n", newline).encode(encoding)
    (tmp_path / "prompt.txt").write_bytes(contents)
    expected = answer(model, "-no-cnv", "-p", PROMPT)
    assert expected.startswith(PROMPT)
    assert answer(model, "-no-cnv", "-f", tmp_path / "prompt.txt") == expected
    assert answer(model, "-no-cnv", stdin=contents) == expected


def test_input_that_is_no_prompt(model):
    assert "empty" in quern_error("run", "-m", model, stdin="")
    assert "UTF-8" in quern_error("run", "-m", model, stdin=b"caf\xe9 au lait")


def test_escapes_are_for_arguments_unless_asked_for(model):
    def echo(*flags, **options):
        return answer(model, "-no-cnv", "-n", 0, *flags, **options)

    assert echo("-p", r"a\tb\x41\\n\q" + "\\") == "a\tbA\\n\\q\\\n"
    assert echo("-p", r"a\n", "--no-escape") == echo(stdin=r"a\n") == "a\\n\n"
    assert echo("-e", stdin=r"a\tb") == "a\tb\n"


@pytest.mark.parametrize("text", ["-hf", "--help", "[a,b]", "--", "a=b"])
def test_a_value_may_look_like_anything(model, text):
    assert answer(model, "-no-cnv", "-n", 0, "-p", text) == text + "\n"
    assert answer(model, "-no-cnv", "--n_predict=0", f"--prompt={text}") == text + "\n"


def test_the_seed_decides(model):
    def sampled(*flags):
        return answer(model, "-p", PROMPT, "--temp", 2, *flags)

    assert sampled("-s", 1) == sampled("--seed", 1, "-t", 1, "-ub", 3, "--isa", "portable") != sampled("-s", 2)
    assert sampled() != sampled()
    assert sampled("--top-k", 1) == sampled("--top-p", 0) == sampled("--min-p", 1) == answer(model, "-p", PROMPT)


def test_a_stop_string_ends_the_reply(model):
    whole = answer(model, "-p", PROMPT, "--temp", 2, "-s", 1, "-n", 100)
    stop = re.findall("[a-z]{2}", whole)[2]
    stopped = answer(model, "-p", PROMPT, "--temp", 2, "-s", 1, "-n", 100, "-r", "never said", "-r", stop)
    assert stopped == whole[: whole.index(stop)] + "\n"


def test_an_ending_token_is_shown_only_on_request(model):
    [end] = json.loads(quern("tokenize", "-m", model, "--ids", "-p", "<|im_end|>").stdout)
    flags = ["run", "-m", model, "-p", PROMPT, "-l", f"{end}+100"]
    assert quern(*flags).stdout == "\n"
    assert quern(*flags, "-sp").stdout == "<|im_end|>\n"


def test_a_reply_that_fills_the_context_says_so(model):
    done = quern("run", "-m", model, "-p", "the mill", "-c", 50, "--ignore-eos", "--log-disable")
    assert done.stderr == "[the reply stops here because the context of 50 tokens is full]\n"


def test_flags_with_no_meaning_here_change_nothing(model):
    flags = "--jinja -fa on -ngl 99 --no-mmap --mlock -fa --color -np 1 --no-warmup -b 4096 -tb 1 -st -no-cnv -cnv"
    assert answer(model, "-p", PROMPT, *flags.split()) == answer(model, "-p", PROMPT)


def test_the_kernels_are_named(model):
    assert "portable" in quern("run", "-m", model, "-p", "a", "-n", 1, "--isa", "portable").stderr


def test_a_model_with_no_template(tiny):
    assert answer(tiny("gpt2"), "-p", PROMPT).startswith(PROMPT)
    rendered = turn("user", PROMPT) + "<|im_start|>assistant\n"
    assert answer(tiny("gpt2"), "-p", PROMPT, "--chat-template", "chatml") == continuation(tiny("gpt2"), rendered)


def test_another_template_gets_its_variables(model, tmp_path):
    (tmp_path / "chat.jinja").write_text("{{ place }} {{ enable_thinking }} {{ messages[0].content }}")
    flags = ["--chat-template-file", tmp_path / "chat.jinja", "--chat-template-kwargs", '{"place": "mill"}']
    assert answer(model, "-p", "go", "-rea", "off", *flags) == continuation(model, "mill False go")


def test_lines_of_a_script_are_turns(model):
    done = quern("run", "-m", model, "-i", "-p", "one", "-n", 1, stdin="two\\\nthree\n\nfour")
    assert len(re.findall(r"\[prompt: ", done.stderr)) == 3
    assert "context holds 64" in quern_error("run", "-m", model, "-i", "-c", 64, "-n", 1, stdin="7" * 100)
