"""Texts that bring out the differences between tokenizers: many scripts, code, and awkward white space."""

import random

PROSE = [
    "The ferry leaves at seven. If you miss it, the next one isn't until noon, and they'll charge you twice.",
    "I'm sure she'd say we've done it; YOU'RE the one who DOESN'T. O'Neill's dog, 'tis said, can’t swim.",
    "Größere Straßen führen über die Brücke. Où est l'hôtel ? Ça coûte 12,50 €. ¿Mañana? İstanbul'da ılık.",
    "Tiếng Việt có nhiều dấu. Příliš žluťoučký kůň. ǅungla and ǈubav start in title case; ʻokina is a modifier.",
    "Паром уходит в семь. ЩУКА и Ёжик плывут за ним. Το πλοίο φεύγει στις επτά, ΟΔΥΣΣΕΑΣ.",
    "渡轮七点出发。如果错过了，下一班要等到中午、或者明天。GPU加速和CPU推理，共２０２４个〇々。",
    "フェリーは七時に出ます。ｶﾀｶﾅとひらがなー。배는 일곱 시에 떠납니다.",
    "تغادر العبّارة في السابعة ٧:٣٠. הַמַּעְבֹּרֶת יוצאת בשבע.",
    "नौका सात बजे निकलती है। क़िला १२३४ படகு ஏழு மணிக்கு. เรือออกเจ็ดโมงเช้า",
    "Emoji: 🙂🚀 👩‍👩‍👧 👍🏽 🇳🇴 ❤️ 1️⃣, maths: 𝒳² ≤ ½ ∑ Ⅷ, and rare ideographs: 𠮷野家.",
]

CODE = [
    'def area(r: float) -> float:\n    """Of a circle."""\n    if r < 0:\n\t\traise Error\n\n    return 3.14 * r**2\n',
    "template <class T>\nstd::vector<T> twice(T&& x) { return {x, x}; }  // O(1)\r\n#include <sys/mman.h>\r\n\r\n",
    "const parseHTTPResponse = async (XMLDoc) => { await fetch(`https://example.com/a/b?q=${id}#top`); };\n// end\n",
    '{"id": 1234567890, "tags": ["a", "b"], "ratio": -0.5e-10, "path": "C:\\\\Users\\\\me", "none": null}',
    "| a | b |\n|---|---|\n| 1 | 22 |\n\n\n## Title\n* item\n\n    $ ls -la ~/src && echo $? >/dev/null 2>&1\n",
]

EDGES = [
    *["", " ", "  ", "   ", "\t", "\n", "\n\n", "\r\n", " \n ", "\n\n\n  \n\t x", "a", " a", "a ", "a  b   c    "],
    *["1", "12", "123", "1234", "1234567", "a1b22c333", "  1", " \n 1  2", "'", "''s", " 's", "'S", "'ſ", "it'll'd"],
    *["...\n\n", ";\n/\n", "e\u0301", "\u00e9", "\u0301", " \u0301a", "a\u0301\u0323", "\u212b\u2126", "\uf900"],
    *["\u1112\u1161\u11ab", "\uac00\u11a7", "a\u00a0\u00a0b", "a\u3000\u3000b", "a\u0085 b", "a \u180e b", "\u2028x"],
    *["\x00", "a\x1c\x1fb", "\x7f\u00ad", "\ufeffa", "\ufffd", "\U0010ffff", "a\u200bb", "\u2581a \u2581", "<0x41>"],
]

TEXTS = PROSE + CODE + EDGES


def shuffled_texts(count, seed=0):
    """Scraps of the samples joined at random, so that unlike characters become neighbours."""
    rng = random.Random(seed)

    def scrap():
        text = rng.choice(TEXTS)
        start = rng.randrange(len(text) + 1) if len(text) > 8 else 0
        return text[start : start + rng.randint(1, 8)]

    return ["".join(scrap() for _ in range(rng.randint(2, 20))) for _ in range(count)]
