"""The steps by which each family's own tokenizer splits a text, in the form that tokenizer.json gives them."""

from typing import Any

Step = dict[str, Any]

CONTRACTION = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
LEAD = r"[^\r\n\p{L}\p{N}]?"
SIGNS = r" ?[^\s\p{L}\p{N}]+[\r\n]*"
SIGNS_AND_SLASHES = r" ?[^\s\p{L}\p{N}]+[\r\n/]*"
SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
UPPER, LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
UPPER_NOT_HAN, LOWER_NOT_HAN = (letters[:-1] + r"&&[^\p{Han}]]" for letters in (UPPER, LOWER))
HAN_AND_KANA = "[\u4e00-\u9fa5\u3040-\u309f\u30a0-\u30ff]+"
DEEPSEEK_LETTERS = (
    "A-Za-z\u00b5\u00c0-\u00d6\u00d8-\u00f6\u00f8-\u01ba\u01bc-\u01bf\u01c4-\u0293\u0295-\u02af\u0370-\u0373\u0376"
    "\u0377\u037b-\u037d\u037f\u0386\u0388-\u038a\u038c\u038e-\u03a1\u03a3-\u03f5\u03f7-\u0481\u048a-\u052f"
    "\u0531-\u0556\u10a0-\u10c5\u13a0-\u13f5\u13f8-\u13fd\u1c90-\u1cba\u1cbd-\u1cbf\u1d00-\u1d2b\u1d6b-\u1d77"
    "\u1d79-\u1d9a\u1e00-\u1f15\u1f18-\u1f1d\u1f20-\u1f45\u1f48-\u1f4d\u1f50-\u1f57\u1f59\u1f5b\u1f5d\u1f5f-\u1f7d"
    "\u1f80-\u1fb4\u1fb6-\u1fbc\u1fbe\u1fc2-\u1fc4\u1fc6-\u1fcc\u1fd0-\u1fd3\u1fd6-\u1fdb\u1fe0-\u1fec\u1ff2-\u1ff4"
    "\u1ff6-\u1ffc\u2102\u2107\u210a-\u2113\u2115\u2119-\u211d\u2124\u2126\u2128\u212a-\u212d\u212f-\u2134\u2139"
    "\u213c-\u213f\u2145-\u2149\u214e\u2183\u2184\u2c00-\u2c7b\u2c7e-\u2ce4\u2ceb-\u2cee\u2cf2\u2cf3\ua640-\ua66d"
    "\ua680-\ua69b\ua722-\ua76f\ua771-\ua787\ua78b-\ua78e\uab70-\uabbf\ufb00-\ufb06\ufb13-\ufb17\uff21-\uff3a"
    "\uff41-\uff5a\U00010400-\U0001044f\U000104b0-\U000104d3\U000104d8-\U000104fb\U00010c80-\U00010cb2"
    "\U00010cc0-\U00010cf2\U000118a0-\U000118df\U0001e900-\U0001e943"
)


def split(*choices: str, behavior: str = "Isolated") -> Step:
    return {"type": "Split", "pattern": {"Regex": "|".join(choices)}, "behavior": behavior, "invert": False}


def byte_level(use_regex: bool) -> Step:
    return {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": use_regex}


def cased(ending: str, upper: str = UPPER, lower: str = LOWER) -> str:
    return f"{LEAD}{upper}*{lower}+{ending}|{LEAD}{upper}+{lower}*{ending}"


WORDS = LEAD + r"\p{L}+"
DIGITS = {"type": "Digits", "individual_digits": True}
THREES = split(r"\p{N}{1,3}")
LLAMA3 = split(CONTRACTION, WORDS, r"\p{N}{1,3}", SIGNS, SPACES)
QWEN2 = split(CONTRACTION, WORDS, r"\p{N}", SIGNS, SPACES)
TEKKEN = split(cased(""), r"\p{N}", SIGNS_AND_SLASHES, SPACES)
GPT4O = split(cased(CONTRACTION + "?"), r"\p{N}{1,3}", SIGNS_AND_SLASHES, SPACES)
POWERS_OF_TWO = [rf"\s{{{count}}}(?!\S)" for count in (512, 256, 128, 64, 32, 16, 8, 4, "1,2")]
PHRASES = LEAD + r"(?:\p{L}\p{M}*(?: \p{L}\p{M}*)*)+"

STEPS: dict[str, list[Step]] = {
    "gpt-2": [],
    "smollm": [DIGITS],
    "llama-bpe": [LLAMA3],
    "dbrx": [LLAMA3 | {"behavior": "Removed", "invert": True}],
    "glm4": [LLAMA3],
    "qwen2": [QWEN2],
    "qwen35": [split(CONTRACTION, LEAD + r"[\p{L}\p{M}]+", r"\p{N}", r" ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*", SPACES)],
    "laguna": [split(r"(?:\r?\n)+(?!\r?\n)", behavior="MergedWithNext"), QWEN2],
    "tekken": [TEKKEN],
    "pixtral": [TEKKEN],
    "gpt-4o": [GPT4O],
    "minimax-m2": [GPT4O],
    "kimi-k2": [
        split(r"[\p{Han}]+", cased(CONTRACTION + "?", UPPER_NOT_HAN, LOWER_NOT_HAN), r"\p{N}{1,3}", SIGNS, SPACES)
    ],
    # DeepSeek's files hold line ends themselves, and not their escapes.
    "deepseek-v3": [
        THREES,
        split(HAN_AND_KANA),
        split(
            r"""[!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+""",
            "[^\r\n\\p{L}\\p{P}\\p{S}]?[\\p{L}\\p{M}]+| ?[\\p{P}\\p{S}]+[\r\n]*|\\s*[\r\n]+|\\s+(?!\\S)|\\s+",
        ),
    ],
    "deepseek-llm": [
        split("[\r\n]"),
        split(rf"\s?[{DEEPSEEK_LETTERS}]+"),
        split("\\s?[!-/:-~\uff01-\uff0f\uff1a-\uff5e\u2018-\u201f\u3000-\u3002]+"),
        split(r"\s+$"),
        split("[\u4e00-\u9fa5\u0800-\u4e00\uac00-\ud7ff]+"),
        DIGITS,
    ],
    # Quern has rewritten each of the rest, to take linear time.
    "jais-2": [split(CONTRACTION, WORDS, r"\p{N}{1,3}", SIGNS, r"\s*[\r\n]+", *POWERS_OF_TWO, r"\s{1}")],
    "exaone-moe": [split(CONTRACTION, PHRASES, r"\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]?|\s*[\r\n]|\s+(?!\S)|\s+")],
    "tiny_aya": [split(r"\d{1,3}(?=(?:\d{3})*\b)"), GPT4O],
    "tekken-num3": [split(cased(""), r"\p{N}{1,3}(?=(?:\p{N}{3})*(?!\p{N}))|\p{N}{1,2}", SIGNS_AND_SLASHES, SPACES)],
}
WHOLE_WORDS = ["llama-bpe", "tekken", "pixtral", "tekken-num3", "glm4", "gpt-4o", "kimi-k2"]


def pre_tokenizer(name: str) -> Step:
    """GPT-2's pattern is built into the ByteLevel step."""
    return {"type": "Sequence", "pretokenizers": [*STEPS[name], byte_level(name in ("gpt-2", "smollm"))]}
