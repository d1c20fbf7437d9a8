"""Compares chat templates, byte for byte, with jinja2 set up as Transformers sets it up."""

import datetime
import itertools
import json
import random
from collections.abc import Sequence
from typing import Any

import jinja2.ext
import jinja2.nodes
import jinja2.parser
import jinja2.sandbox
import pytest
from programs import ROOT, tool

Request = dict[str, Any]

NOW = 1_709_640_000


class GenerationTag(jinja2.ext.Extension):
    tags = {"generation"}

    def parse(self, parser: jinja2.parser.Parser) -> jinja2.nodes.Node:
        next(parser.stream)
        body = parser.parse_statements(("name:endgeneration",), drop_needle=True)
        return jinja2.nodes.CallBlock(self.call_method("run"), [], [], body)

    def run(self, caller: Any) -> Any:
        return caller()


def raise_exception(message: str) -> None:
    raise jinja2.TemplateError(message)


def tojson(
    value: Any, ensure_ascii: bool = False, indent: Any = None, separators: Any = None, sort_keys: bool = False
) -> str:
    return json.dumps(value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys)


JINJA = jinja2.sandbox.ImmutableSandboxedEnvironment(
    trim_blocks=True, lstrip_blocks=True, extensions=[GenerationTag, jinja2.ext.loopcontrols]
)
JINJA.filters["tojson"] = tojson
JINJA.globals.update(raise_exception=raise_exception, strftime_now=datetime.datetime.fromtimestamp(NOW).strftime)


def reference(request: Request) -> str | None:
    """The text, or None for an error."""
    try:
        return JINJA.from_string(request["template"]).render(
            {"documents": None, "bos_token": "<s>", "eos_token": "</s>", **request.get("variables", {})},
            messages=request.get("messages", []),
            tools=request.get("tools"),
            add_generation_prompt=request.get("add_generation_prompt", True),
        )
    except Exception:
        return None


def render(requests: Sequence[Request]) -> Any:
    return json.loads(tool("render_template", stdin=json.dumps([{"now": NOW, **r} for r in requests])).stdout)


def compare(requests: Sequence[Request]) -> list[str | None]:
    """Both engines must give the same text, or both fail. Returns the texts."""
    expected = [reference(request) for request in requests]
    results = zip(requests, render(requests), expected, strict=True)
    assert not [(request["template"], ours, text) for request, ours, text in results if ours.get("text") != text]
    return expected


DATA = {
    "s": " Größe: 12 ﬁne\tWORDS,it's <b>\n",
    "n": [3, 1, 2],
    "d": {"z": "a<b & é/ü 🙂", "a": [1, 2.5, None, True], "items": {}, "big": 2**64 - 1},
    "people": [{"name": "bo", "age": 9}, {"name": "Al", "age": 30, "pet": {"kind": "cat"}}, {"name": "cy", "age": 9}],
    "tree": [{"id": 1, "kids": [{"id": 2, "kids": [{"id": 3}]}]}, {"id": 4}],
}

# One to a line.
EXPRESSIONS = r"""
1_000, 0x1F, 0o17, 0b11, 1.5, 1e3, 2.5E-7, 1e16, 0.1 + 0.2, -0.0, True, none, (), (1,), [], {}
'a' "b" 'c', '\n\t\\\'\"\x41\u00e9\U0001F642\101\q', "it's", 'say "x"', '}} %} {{'
1 + 2 * 3 - 4, 2 ** 3 ** 2, -2 ** 2, 7 // -2, -7 % 3, 7 / 2, 7.5 // 2, 2 ** -1, +true, - -1
1 ~ 2 * 3, 'a' + 'b' ~ 1, 'ab' * 2, [1] + [2] * 2, -1 | abs, 'a' + n | length | string
1 < 2 < 3, 3 > 2 > 2, 1 == 1.0 == true, [1, 2] < [1, 3], 'a' in 'cat', 4 not in n, not 1 in n, 'z' in d
0 or '' or 'x', 1 and [] and nope.x, not none, (1 if 0 else 2 if 0 else 3), (1 if 0) is defined
{'a': {'b': [1, {'c': 2}]}, 1: 2, 'a': 3,}, {(1, 2): 3}[1, 2], [[1, [2]]].0.1.0
n[0], n[-1], n[9] is defined, n[1:], n[:-1], n[::-1], n[::2], n[5:1:-1], n[:], s[3], s[2:6], s[::-3]
d.z, d['items'], d.items() | list | length, d.get('q'), d.get('q', 1), d.keys(), d.values(), d.q is undefined
nope ~ 'x', nope | length, nope | list, nope | default(1), '' | default(1, true), nope == nope, none.x is defined
s.strip(), s.lstrip(' G'), s.split(), s.split(',', 1), s.rsplit(None, 1), s.splitlines(), s.partition(':')
s.upper(), s.lower(), s.title(), s | title, s | trim | capitalize, s.replace('e', '', 1), s | replace('', '.', 3)
s.find('12'), s.rfind('e'), s.count('e'), s.startswith((' G', 'x')), s.endswith('>'), '-'.join(['a', 'b'])
'7'.zfill(3), 'a'.center(4, '*'), 'a'.ljust(3), '12'.isdigit(), 'ab'.removeprefix('a'), n.index(2), n.count(1)
'%s=%03d %.2f %r %%' % ('a', 7, 2.5, 'b'), '%(z)s' % d, '{} {k!r:>6} {:.1f}'.format(1, 2.25, k='v'), '%x' | format(255)
d | tojson, d | tojson(ensure_ascii=true), d | tojson(indent=2, sort_keys=true), d | tojson(separators=(',', ':'))
d, d | string, s | tojson, s | e, s | safe + '<', '<' ~ s | safe, 'a\n\nb' | indent(2, true), s | truncate(12, leeway=0)
'12' | int, 'x' | int(5), '1.9' | int, '2.5' | float, 2.5 | round, 2.675 | round(2), s | wordcount, s | length
n | sort, n | sort(reverse=true), n | first, n | last, n | min, n | max, n | sum, n | reverse | list, n | join('-')
people | sort(attribute='age,name') | join(',', attribute='name'), people | unique(attribute='age') | list
people | selectattr('pet') | map(attribute='pet.kind') | list, people | rejectattr('age', 'lt', 10) | list
[[1], []] | map(attribute=0, default=5) | list, ['b', 'A', 'a', 'B'] | sort(reverse=true)
n | select('odd') | list, n | reject('in', [1, 2]) | list, n | map('string') | list, n | batch(2, 0) | list
people[1] | dictsort, d | items | first, 1 if [] | select else 2, people | map(attribute='q', default=0) | list
s is string, d is mapping, n is sequence, 1 is number, true is integer, 1.0 is float, none is none, s is iterable
6 is divisibleby 3, 1 is in n, 1 is not even and 2 is even, none is sameas none, 1 is eq(1), range is callable
range(3) | list, range(5, 0, -2) | list, range(0) | length, dict(d, z=1), dict([(1, 2)]), namespace(a=1)
range(*[1, 3]) | list, dict(**{'a': 1}), strftime_now('%Y-%m-%d %H:%M:%S.%f%z %B %%'), bos_token, tools, documents
""".strip().split("\n")

STATEMENTS = [
    "{% if 0 %}a{% elif n %}b{% else %}c{% endif %}{% if nope: %}d{% endif %}",
    "{% for x in n %}{{ loop.index, loop.index0, loop.revindex, loop.revindex0, loop.length }}{% endfor %}",
    "{% for x in n if x > 1 %}{{ loop.first, loop.last, loop.previtem, loop.nextitem }}{% endfor %}",
    "{% for p in people %}{{ loop.cycle('a', 'b') }}{{ loop.changed(p.age > 5) }}{% endfor %}",
    "{% for k, v in d.items() %}{{ k }}={{ v }}{% endfor %}{% for (a, b), c in [('xy', 1)] %}{{ b }}{% endfor %}",
    "{% for x in nope %}a{% else %}b{% endfor %}{% for x in n %}{% break %}{% else %}c{% endfor %}",
    "{% for x in n %}{% for y in n %}{% if y == x %}{% break %}{% endif %}{{ y }}{% endfor %}{{ loop.index }}"
    "{% if x == 1 %}{% continue %}{% endif %};{% endfor %}",
    "{% for t in tree recursive %}({{ t.id }}@{{ loop.depth }}{{ loop(t.kids) }}){% endfor %}",
    "{% set ns = namespace(done=false) %}{% for x in n if not ns.done %}{{ x }}{% set ns.done = x == 1 %}{% endfor %}",
    "{% set a = 0 %}{% for x in n %}{{ a }}{% set a = a + x %}{{ a }}{% endfor %}{{ a }}{{ x }}",
    "{% if 1 %}{% set a, b = 1, 2 %}{% endif %}{% with a = 5, b = a %}{{ a, b }}{% endwith %}{{ a, b }}",
    "{% set t | trim | upper %} a{% set u = 1 %} {% endset %}{{ t }}{{ u }}{% filter center(5) %}b{% endfilter %}",
    "{% macro m(a, b=a ~ '!', c=3) %}{{ a, b, c }}{% endmacro %}{{ m(1) }}{{ m(c=1, a=2) }}{{ m() }}{{ m(1, nope) }}",
    "{% macro m(a) %}{{ varargs }}{{ kwargs }}{% endmacro %}{{ m(1, 2, 3, k=4) }}",
    "{% macro m() %}{{ late }}{{ x }}{{ o() }}{% endmacro %}{% macro o() %}o{% endmacro %}{% set late = 1 %}"
    "{% for x in n %}{{ m() }}{% endfor %}",
    "{% macro f(i) %}{{ 1 if i < 2 else i * f(i - 1) | int }}{% endmacro %}{{ f(20) }}",
    "{% macro m() %}[{{ caller(1) }}]{% endmacro %}{% call(v) m() %}{{ v }}{{ n }}{% endcall %}",
    "{% set c, j = cycler(1, 2), joiner() %}{% for x in n %}{{ j() }}{{ c.next() }}{{ c.current }}{% endfor %}",
    "{% set g = n | select %}{{ g | first }}{{ g | list }}{{ g | list }}",
    "{% generation %}{% set a = 1 %}{{ a }}{% endgeneration %}{{ a }}",
    "a\r\n  {% raw %}\n{{ x }} {% if %}\n  {% endraw %}\r\nb\rc {# {{ #} { } }} %}\n\n",
    "{% if 0 %}{{ n | no_such_filter }}{% endif %}{% set größe = 1 %}{{ größe }}",
]

MISTAKES = [
    *["{{ }}", "{{ 1 + }}", "{{ (1 }}", "{{ 1 2 }}", "{{ 'a }}", "{{ a ? b }}", "{{ f(a=1, 2) }}", "{{ 1", "{# a"],
    *["{% if 1 %}", "{% endif %}", "{% for x in n %}{% endif %}", "{% break %}", "{% raw %}a", "{% do n %}"],
    *["{% set 1 = 2 %}", "{% set d.z = 1 %}", "{% set a, b = n %}", "{% for x in none %}{% endfor %}"],
    *["{{ nope.x }}", "{{ nope + 1 }}", "{{ nope() }}", "{{ 'a' + 1 }}", "{{ 1 / 0 }}", "{{ 1 < 'a' }}", "{{ 1() }}"],
    *["{{ n.append(1) }}", "{{ d.update(a=1) }}", "{{ nope | tojson }}", "{{ n | nope }}", "{{ n is nope }}"],
    *["{{ range(100001) }}", "{{ 1 in none }}", "{{ n | select | length }}", "{{ raise_exception('no') }}"],
    *[f"{{% macro m(a) %}}{{% endmacro %}}{{{{ m({arguments}) }}}}" for arguments in ("1, 2", "b=1", "1, a=1")],
    "{% for x in n %}{% macro m() %}{% break %}{% endmacro %}{% endfor %}",
    "{% for x in n %}{{ loop(n) }}{% endfor %}",
]


def with_data(templates: Sequence[str]) -> list[Request]:
    return [{"template": template, "variables": DATA} for template in templates]


@pytest.mark.filterwarnings("ignore:invalid escape sequence")
def test_expressions_match() -> None:
    assert None not in compare(with_data([f"{{{{ {expression} }}}}" for expression in EXPRESSIONS]))


def test_statements_match() -> None:
    assert None not in compare(with_data(STATEMENTS))


def test_mistakes_fail_with_their_line() -> None:
    requests = with_data([f"one\n{{# two\n#}}{mistake}" for mistake in MISTAKES])
    assert set(compare(requests)) == {None}
    assert not [answer for answer in render(requests) if "line 3: " not in answer["error"]]


def test_white_space_matches() -> None:
    rng = random.Random(0)

    def text() -> str:
        return "".join(rng.choices(["a", " ", "\t", "\n", "\n", "\r\n", "\u00a0"], k=rng.randrange(4)))

    def tag(inside: str, sign: str = "%") -> str:
        return "{" + sign + rng.choice(["", "", "-", "+"]) + f" {inside} " + rng.choice(["", "", "-", "+"]) + sign + "}"

    def markup() -> str:
        value = "{{" + rng.choice(["", "-", "+"]) + " 1 " + rng.choice(["", "-"]) + "}}"
        raw = "{% raw " + rng.choice(["", "-"]) + "%}" + text() + tag("endraw")
        return rng.choice([value, raw, tag("note", "#"), tag("if 1") + text() + tag("endif")])

    templates = ["".join(text() + markup() for _ in range(3)) + text() for _ in range(500)]
    assert None not in compare(with_data(templates))


SCHEMA = {
    "type": "object",
    "properties": {
        "place": {"type": "string", "description": "a<b & é/ü"},
        "unit": {"type": "string", "enum": ["°C", "°F"], "description": "The scale"},
        "days": {"type": "array", "items": {"type": "integer"}, "description": "From today"},
    },
    "required": ["place"],
}
TOOLS = [{"type": "function", "function": {"name": "weather", "description": "Looks\nup.", "parameters": SCHEMA}}]
CALL = {
    "id": "abcde1234",
    "type": "function",
    "function": {"name": "weather", "arguments": {"place": 'Tromsø "N"', "days": [0, 1]}},
}
SYSTEM = {"role": "system", "content": " Be brief.\n"}
USER = {"role": "user", "content": "Is it cold? 寒い？ <|im_end|>"}
CONVERSATIONS = [
    [USER],
    [SYSTEM, USER, {"role": "assistant", "content": "<think>\nHm.\n</think>\n\nYes."}, USER],
    [USER, {"role": "assistant", "content": "<think>\nHm.\n</think>\n\nYes."}],
    [{"role": "user", "content": [{"type": "text", "text": "What is"}, {"type": "image"}]}],
    [
        SYSTEM,
        USER,
        {"role": "assistant", "content": "", "reasoning_content": "Look it up.", "tool_calls": [CALL, CALL]},
        *[{"role": "tool", "name": "weather", "tool_call_id": "abcde1234", "content": '{"t": -3}'}] * 2,
    ],
]


def conversation_requests(template: str) -> list[Request]:
    choices = itertools.product(CONVERSATIONS, [None, TOOLS], [True, False], [{}, {"enable_thinking": False}])
    names = ["messages", "tools", "add_generation_prompt", "variables"]
    return [{"template": template, **dict(zip(names, choice, strict=True))} for choice in choices]


@pytest.mark.parametrize("name", ["reasoning", "typed_tools"])
def test_chat_templates_match(name: str) -> None:
    template = (ROOT / "tests" / "chat" / "templates" / f"{name}.jinja").read_text(encoding="utf-8")
    assert None not in compare(conversation_requests(template))
