"""Constrained output, judged by Python's `jsonschema`, `re` and other standard parsers."""

import base64
import datetime
import ipaddress
import itertools
import json
import random
import re
import uuid

import jsonschema
import pytest
from programs import quern, quern_error, tool


def record(required=(), **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


def pet(kind, **more):
    return record(["kind"], kind={"const": kind}, **more)


INTEGER, STRING = {"type": "integer"}, {"type": "string"}
TREE = record(["n"], n=INTEGER, kids={"type": "array", "items": {"$ref": "#"}, "maxItems": 2})
PETS = {
    "$defs": {"Cat": pet("cat", lives=INTEGER), "a/Dog": pet("dog", name=STRING)},
    "oneOf": [{"$ref": "#/$defs/Cat"}, {"$ref": "#/$defs/a~1Dog"}],
    "discriminator": {"propertyName": "kind"},
}

# Each schema comes with valid values, whose members are in the schema's order.
CASES = {
    "anything": (True, [None, -1.5e-7, 'a"\\\n\x01😀', [[], {}], {"a": {"b": [True]}}]),
    "optional": (record(["b"], a=INTEGER, b=STRING, c={"type": "null"}), [{"b": ""}, {"a": 1, "b": "x", "c": None}]),
    "all optional": (record(a=INTEGER, b=INTEGER, c=False) | {"minProperties": 1}, [{"b": 1}, {"a": 1, "b": 2}]),
    "undeclared": ({"required": ["x"], "additionalProperties": INTEGER}, [{"x": 1}, {"x": 1, "xy": 2}]),
    "open": (record(**{"": STRING, "a": STRING}) | {"additionalProperties": INTEGER}, [{"a": "s", "ab": 1}]),
    "few members": ({"type": "object", "minProperties": 1, "maxProperties": 2}, [{"a": 1, "b": 2}]),
    "named keys": ({"type": "object", "propertyNames": {"enum": ["a", "b"]}}, [{"b": 1}]),
    "short keys": ({"type": "object", "propertyNames": {"maxLength": 2, "pattern": "^x"}}, [{"xy": 1}]),
    "pattern keys": (record(n1={}) | {"patternProperties": {"^n[0-9]$": INTEGER}}, [{"n1": 1, "n2": 2}]),
    "tuple": ({"prefixItems": [INTEGER, STRING, {"const": 1}], "items": False, "minItems": 2}, [[1, ""], [1, "", 1]]),
    "counted": ({"prefixItems": [STRING], "items": INTEGER, "minItems": 3, "maxItems": 4}, [["", 1, 2, 3]]),
    "lengths": ({"type": "string", "minLength": 2, "maxLength": 5}, ["é\n", "😀" * 5]),
    "huge bound": ({"type": "string", "maxLength": 500000}, ["x" * 3000]),
    "pattern and length": ({"pattern": "^(ab)+c?$", "minLength": 3, "maxLength": 6}, ["abc", "ababab"]),
    "pattern to escape": ({"pattern": '^["\\\\\\n\\x01]+$'}, ['"\\\n\x01']),
    "enum": ({"enum": [1, "a\n", None, [1, {"b": 2}], 2.5]}, [1, "a\n", None, [1, {"b": 2}], 2.5]),
    "narrowed enum": ({"enum": [1, 5, "a", "abc", []], "minimum": 2, "maxLength": 1, "minItems": 1}, [5, "a"]),
    "types": ({"type": ["string", "null", "integer"], "maxLength": 1, "maximum": 0}, ["a", None, -7]),
    "multiples": ({"type": "integer", "multipleOf": 7, "minimum": -30}, [-28, 0, 7007]),
    "allOf": ({"allOf": [record(["a"], a={"minimum": 3}), record(a=INTEGER, b=STRING)]}, [{"a": 3, "b": ""}]),
    "closed allOf": ({"allOf": [record(a={}) | {"additionalProperties": False}, record(b={})]}, [{"a": 1}]),
    "anyOf beside": (record(a=INTEGER, b=INTEGER) | {"anyOf": [{"required": ["a"]}, {"required": ["b"]}]}, [{"b": 1}]),
    "oneOf values": ({"oneOf": [{"enum": [1, 2]}, {"enum": [2, 3]}, STRING]}, [1, 3, "s"]),
    "oneOf ranges": ({"type": "number", "oneOf": [{"exclusiveMaximum": 0}, {"minimum": 0}]}, [-0.5, 0]),
    "oneOf keys": ({"oneOf": [record(["a"], a=INTEGER), record(["b"], b=INTEGER)]}, [{"a": 1}, {"b": 1}]),
    "tagged union": (PETS, [{"kind": "cat", "lives": 9}, {"kind": "dog"}]),
    "recursive": (TREE, [{"n": 1, "kids": [{"n": 2, "kids": [{"n": 3}]}, {"n": 4}]}]),
    "not": ({"type": ["string", "integer"], "not": {"enum": ["", "a", 0, 7]}}, ["ab", -1, 6, 8]),
    "dependent": (record(a={}, b={}) | {"dependentRequired": {"a": ["c"]}}, [{"b": 1}, {"a": 1, "c": 1}]),
    "dependent schema": (record(a={}) | {"dependentSchemas": {"a": record(["b"], b=STRING)}}, [{}, {"a": 1, "b": ""}]),
    "condition": (
        record(["kind"], kind=STRING, lives=INTEGER) | {"if": pet("cat"), "then": {"required": ["lives"]}},
        [{"kind": "cat", "lives": 9}, {"kind": "ca"}],
    ),
    "contains": ({"items": INTEGER, "contains": {"minimum": 5}, "maxItems": 3}, [[5], [1, 2, 9]]),
    "set": ({"items": {"anyOf": [{"const": "a"}, {"type": "boolean"}]}, "uniqueItems": True}, [[True, "a", False]]),
    "two patterns": ({"patternProperties": {"^a": INTEGER, "b$": {"minimum": 0}}}, [{"a": -1, "ab": 1, "b": 0.5}]),
    "some members": (record(a={}, b={}, c={}) | {"minProperties": 2, "maxProperties": 2}, [{"a": 1, "c": 1}]),
    "unevaluated": (
        {"allOf": [record(a=STRING)], "anyOf": [record(["b"], b=STRING)], "unevaluatedProperties": INTEGER},
        [{"a": "", "b": "", "c": 1}],
    ),
    "quarters": ({"multipleOf": 0.25, "not": {"type": "integer"}}, [-0.25, 10.5]),
}


def explore_all(model, requests):
    lines = "".join(json.dumps({"walks": 0, "texts": []} | request) + "\n" for request in requests)
    return [json.loads(line) for line in tool("walk_schema", model, stdin=lines).stdout.split("\n")[:-1]]


def explore(model, schema, walks=0, texts=()):
    (result,) = explore_all(model, [{"schema": schema, "walks": walks, "texts": list(texts)}])
    assert len(result["walks"]) == walks and not result["unenforced"]
    return result["walks"], result["accepted"]


def dumps(value, **options):
    return json.dumps(value, ensure_ascii=False, **options)


@pytest.mark.parametrize("name", CASES)
def test_walks_are_valid_and_valid_values_match(model, name):
    schema, values = CASES[name]
    validator = jsonschema.Draft202012Validator(schema)
    texts = [dumps(value, **style) for value in values for style in ({}, {"indent": 2}, {"separators": (",", ":")})]
    walks, accepted = explore(model, schema, 100, texts)
    for text in walks + texts:
        validator.validate(json.loads(text))
    assert all(accepted), list(zip(texts, accepted, strict=True))


def random_schema(rng, depth):
    """Its few names, numbers and patterns make keywords meet."""

    def inner():
        return random_schema(rng, depth - 1) if rng.random() < 0.9 else rng.random() < 0.5

    def several():
        return [inner() for _ in range(rng.randint(1, 3))]

    def names():
        return rng.sample("abc", rng.randint(1, 2))

    def patterns():
        return rng.sample(["^a", "b", "^[ab]{0,2}1"], rng.randint(1, 2))

    counts = [f"{end}{what}" for end in ("min", "max") for what in ("Length", "Items", "Properties")]
    makers = dict.fromkeys([*counts, "minimum", "exclusiveMaximum"], lambda: rng.randint(0, 3)) | {
        "type": lambda: rng.sample(["null", "integer", "number", "string", "array", "object"], rng.randint(1, 3)),
        "enum": lambda: rng.sample([None, True, 0, 1, 2.5, "", "a", "ab", [], [1, 1], {}, {"a": 1}], 3),
        "multipleOf": lambda: rng.choice([0.5, 2, 3]),
        "pattern": lambda: patterns()[0],
        "required": names,
        "dependentRequired": lambda: {name: names() for name in names()},
        "uniqueItems": lambda: True,
    }
    nested = dict.fromkeys(["allOf", "anyOf", "oneOf", "prefixItems"], several) | {
        **dict.fromkeys(["not", "items", "contains", "additionalProperties", "propertyNames"], inner),
        **dict.fromkeys(["if", "unevaluatedProperties", "unevaluatedItems"], inner),
        **dict.fromkeys(["properties", "dependentSchemas"], lambda: {name: inner() for name in names()}),
        "patternProperties": lambda: {pattern: inner() for pattern in patterns()},
    }
    keywords = rng.sample(list(makers), rng.randint(0 if depth else 1, 2))
    if depth:
        keywords += [*rng.sample(list(nested), rng.randint(0, 2)), rng.choice(["not", "oneOf", "properties", "items"])]
    schema = {keyword: (makers | nested)[keyword]() for keyword in keywords}
    return schema | ({"then": inner(), "else": inner()} if "if" in schema else {})


@pytest.mark.parametrize("seed", range(4))
def test_walks_through_random_schemas_are_valid(model, seed):
    rng = random.Random(seed)
    schemas = [random_schema(rng, rng.randint(1, 2)) for _ in range(50)]
    requests = [{"schema": schema, "walks": 8, "longest": 400, "any_order": seed % 2 == 1} for schema in schemas]
    results = zip(schemas, explore_all(model, requests), strict=True)
    walks = [
        (schema, text) for schema, result in results if not result["unenforced"] for text in result["walks"] if text
    ]
    assert len(walks) >= 100
    for schema, text in walks:
        assert jsonschema.Draft202012Validator(schema).is_valid(json.loads(text)), (dumps(schema), text)


@pytest.mark.parametrize("seed", range(30))
def test_a_range_matches_exactly_its_numbers(model, seed):
    rng = random.Random(seed)
    low = round(rng.uniform(-1, 1) * rng.choice([0, 0.1, 3, 120]), rng.randrange(4))
    high = round(low + rng.choice([2, 11, 1000]) + rng.random(), rng.randrange(4))
    limits = [(rng.choice(["minimum", "exclusiveMinimum"]), low), (rng.choice(["maximum", "exclusiveMaximum"]), high)]
    schema = {"type": rng.choice(["integer", "number"]), **dict(rng.sample(limits, rng.choice([1, 2, 2])))}
    near = [edge * scale + step for edge in (low, high, 0) for scale in (1, -1, 10) for step in (-1, -1e-3, 0, 1e-3, 1)]
    values = [round(x) for x in near] + [round(x, 3) for x in near if round(x, 3) % 1]
    validator = jsonschema.Draft202012Validator(schema)
    walks, accepted = explore(model, schema, 50, map(dumps, values))
    assert accepted == [validator.is_valid(value) for value in values]
    for text in walks:
        validator.validate(json.loads(text))


@pytest.mark.parametrize(
    "pattern",
    ["ab", "^a|b$", "^(a|b1)*$", "^a{2,3}?-?$", r"^[^a\d]\w+$", r"(?:^|-)1{2}", r"^(a*)*[\d-]{,2}$", "^$", r"^\S\D.$"]
    + ["^(?!a|b-).+", r"^(?=.*\d)(?=.*a)(?!^-*1).{3}$"],
)
def test_a_pattern_matches_what_re_finds(model, pattern):
    values = ["".join(letters) for length in range(5) for letters in itertools.product("ab1-", repeat=length)]
    _, accepted = explore(model, {"type": "string", "pattern": pattern}, texts=map(dumps, values))
    assert accepted == [re.search(pattern, value) is not None for value in values]
    _, others = explore(model, {"not": {"pattern": pattern, "type": "string"}}, texts=map(dumps, values))
    assert others == [not taken for taken in accepted]


FORMATS = {
    "date": (datetime.date.fromisoformat, "2024-02-29"),
    "time": (datetime.time.fromisoformat, "23:59:59.5+02:00"),
    "date-time": (datetime.datetime.fromisoformat, "2000-02-29T00:00:00Z"),
    "duration": (re.compile(r"P(?!$)(\d+[YMWD])*(T(\d+[HMS])+)?").fullmatch, "P1DT2H30M"),
    "uuid": (uuid.UUID, "123e4567-e89b-12d3-a456-426614174000"),
    "uuid4": (lambda text: uuid.UUID(text).version == 4, "123e4567-e89b-42d3-a456-426614174000"),
    "ipv4": (ipaddress.IPv4Address, "192.0.2.255"),
    "ipv6": (ipaddress.IPv6Address, "2001:db8::1"),
    "email": (re.compile(r"[^@\s]+@[^@\s]+\.\w+").fullmatch, "ann.lee+x@mail.example.org"),
    "uri": (re.compile(r"[a-z][\w+.-]*://[!-~]+").fullmatch, "https://example.org:8080/a%20b?c=d#e"),
    "base64": (lambda text: base64.b64decode(text, validate=True) is not None, "cXVlcm4="),
    "regex": (re.compile, r"^(?:[a-z_]+|\d{2,10})\.?$"),
    "relative-json-pointer": (re.compile(r"\d+(#|(/([^~]|~[01])*)?)").fullmatch, "1/a~0b"),
    "uri-template": (re.compile(r"([^{} ]|\{[^{} ]+\})*").fullmatch, "/pets/{id}{?kind,tags*}"),
}


@pytest.mark.parametrize("name", FORMATS)
def test_formats(model, name):
    read, example = FORMATS[name]
    walks, accepted = explore(model, {"type": "string", "format": name}, 100, [dumps(example), '"? {("'])
    assert accepted == [True, False]
    for text in walks:
        assert read(json.loads(text)), text


def answer(model, *flags, **options):
    return quern("run", "-m", model, "-n", 400, *flags, **options).stdout


@pytest.mark.parametrize("sampling", [("--temp", 0), ("--temp", 2, "--seed", 1), ("--top-k", 1, "--ignore-eos")])
def test_run_follows_a_schema(model, tmp_path, sampling):
    schema = record(["name", "age"], name=STRING | {"maxLength": 8}, age=INTEGER | {"minimum": 0, "maximum": 120})
    text = answer(model, "-p", "Who?", "-j", dumps(schema), *sampling)
    jsonschema.validate(json.loads(text), schema)
    (tmp_path / "schema.json").write_text(dumps(schema))
    assert answer(model, "-p", "Who?", "--json-schema-file", tmp_path / "schema.json", *sampling) == text


def test_run_follows_a_grammar_in_every_turn(model, tmp_path):
    grammar = 'root ::= " " [α-ω]{3} "\\n" ("yes" | "no")'
    (tmp_path / "answer.gbnf").write_text(grammar)
    one = r" [α-ω]{3}\n(yes|no)\n"
    assert re.fullmatch(one, answer(model, "-p", "Well?", "--grammar", grammar))
    assert re.fullmatch(one * 2, answer(model, "-i", "--grammar-file", tmp_path / "answer.gbnf", stdin="a\nb\n"))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--grammar", "root ::= a"], "line 1: the rule 'a' is not defined"),
        (["--grammar", 'root ::= "a" ("b"?){2000000000}'], "too ambiguous"),
        (["--grammar", "root ::= <[97]>", "-l", "97-inf"], "ban every token"),
        (["--grammar-file", "missing.gbnf"], "missing.gbnf"),
        (["-j", "{"], "not valid JSON"),
        (["-j", '{"items": {"uniqueItems": true}}'], "'uniqueItems' at #/items"),
        (["-j", "{}", "--grammar", "root ::= ."], "not both"),
    ],
)
def test_run_refuses(model, flags, message):
    assert message in quern_error("run", "-m", model, "-p", "Hi", *flags)
