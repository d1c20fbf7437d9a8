"""How much of a sample of JSONSchemaBench is enforced in full, and whether what can then be written is valid.

Needs the packages of tests/e2e/requirements.txt. With `jsonschema[format-nongpl]`, more formats are checked.
"""

import argparse
import collections
import json
import random
import re
import statistics
import subprocess
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any

import jsonschema
import referencing


def exact_multiple(validator: Any, step: float, value: Any, _schema: Any) -> Iterator[Exception]:
    """jsonschema divides doubles, by which 0.07 is no multiple of 0.01."""
    if validator.is_type(value, "number") and Fraction(str(value)) % Fraction(str(step)):
        yield jsonschema.ValidationError(f"{value} is not a multiple of {step}")


def validator_for(schema: Any) -> Any:
    draft = jsonschema.validators.validator_for(schema, default=jsonschema.Draft202012Validator)
    exact = jsonschema.validators.extend(draft, {"multipleOf": exact_multiple})
    # An empty registry keeps it from fetching references.
    return exact(schema, format_checker=draft.FORMAT_CHECKER, registry=referencing.Registry())


def labelled_instances(checkout: Path, path: Path, schema: Any) -> list[Any]:
    """The instances that the set's MaskBench folder has for a schema, each with whether it is valid."""
    labelled = checkout / "maskbench" / "data" / f"{path.parent.name}---{path.name}"
    entry = json.loads(labelled.read_text()) if labelled.exists() else {}
    return entry.get("tests", []) if entry.get("schema") == schema else []


def judge(name: str, schema: Any, tests: list[Any], result: Any, counts: collections.Counter[str]) -> None:
    validator = validator_for(schema)
    for text in result["walks"]:
        if text is None:
            counts["walks that did not end"] += 1
            continue
        counts["walks"] += 1
        if error := jsonschema.exceptions.best_match(validator.iter_errors(json.loads(text))):
            counts["invalid walks"] += 1
            print(f"{name}: invalid at {error.json_path}: {error.validator}: {error.message[:200]}")
    verdicts = list(zip(tests, result["accepted"], strict=True))
    for test, accepted in verdicts:
        label = "valid" if test["valid"] else "invalid"
        counts[f"{label} instances"] += 1
        counts[f"{label} instances that match"] += accepted
        if accepted and not test["valid"]:
            print(f"{name}: an invalid instance matches")
    counts["schemas that get every instance right"] += all(test["valid"] == accepted for test, accepted in verdicts)


def spread(values: list[float]) -> str:
    high = statistics.quantiles(values, n=100, method="inclusive")[-1]
    return f"median {statistics.median(values):.2f}, 99th percentile {high:.0f}, most {max(values):.0f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path, help="of github.com/guidance-ai/jsonschemabench")
    parser.add_argument("model", help="a GGUF file, for its vocabulary; a small one is quickest")
    parser.add_argument("--tool", default="build/tests/walk_schema")
    parser.add_argument("--seed", type=int, default=17)
    parser.add_argument("--skip", type=int, default=3000, help="of the shuffled schemas")
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--walks", type=int, default=10, help="for each schema")
    parser.add_argument("--any-order", action="store_true", help="let members come in any order")
    parser.add_argument("--time-masks", action="store_true", help="over the tokens of the valid instances")
    args = parser.parse_args()

    paths = sorted(args.checkout.glob("data/*/*.json"), key=str)
    random.Random(args.seed).shuffle(paths)
    counts: collections.Counter[str] = collections.Counter()
    keywords: collections.Counter[str] = collections.Counter()
    seconds, masks = [], []
    with subprocess.Popen([args.tool, args.model], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as walker:
        assert walker.stdin and walker.stdout
        for path in paths[args.skip : args.skip + args.count]:
            name, schema = f"{path.parent.name}/{path.name}", json.loads(path.read_text())
            tests = labelled_instances(args.checkout, path, schema)
            tests = [test for test in tests if test["valid"] or not args.time_masks]
            texts = [json.dumps(test["data"], ensure_ascii=False) for test in tests]
            request = {"schema": schema, "walks": args.walks, "texts": texts, "any_order": args.any_order}
            walker.stdin.write(json.dumps(request | {"time_masks": args.time_masks}).encode() + b"\n")
            walker.stdin.flush()
            if not (line := walker.stdout.readline()):
                raise SystemExit(f"{args.tool} stopped at {name}")
            result = json.loads(line)
            seconds.append(result["compile_seconds"])
            if result["masks"]:
                masks.append((result["mask_seconds"], result["masks"]))
            counts["schemas"] += 1
            if result["unenforced"]:
                print(f"{name}: {result['unenforced'][0][:300]}")
                keywords.update({re.sub(r" at .*|:.*", "", message) for message in result["unenforced"]})
            else:
                counts["schemas enforced in full"] += 1
                judge(name, schema, tests, result, counts)

    for what, count in [*sorted(counts.items()), *keywords.most_common()]:
        print(f"{count:7} {what}")
    print("compiling, ms:", spread([time * 1e3 for time in seconds]))
    if masks:
        time, tokens = map(sum, zip(*masks, strict=True))
        print(f"masks, µs for a token: mean {time / tokens * 1e6:.0f} over {tokens} tokens")
        print("the same by schema:", spread([time / tokens * 1e6 for time, tokens in masks]))


if __name__ == "__main__":
    main()
