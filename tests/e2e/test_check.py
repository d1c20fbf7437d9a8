"""The commands that look at the machine rather than at a model's answers."""

import json
import re

import pytest
from programs import quern


def test_check_covers_every_type_on_every_isa():
    lines = quern("check").stdout.splitlines()
    best = re.search(r"CPU, (\S+) kernels", lines[0])[1]
    rows = [line.split() for line in lines[1:-1]]
    assert all(row[-1] == "ok" for row in rows)
    for isa in ("portable", best):
        assert {"Q4_0", "IQ1_M", "F16", "gelu", "delta"} <= {row[1] for row in rows if row[0] == isa}
    assert lines[-1] == f"All {len(rows)} kernels give the portable bits."


def test_a_profile_accounts_for_all_the_time(model):
    """Against the benchmark's own stopwatch. In a long prompt, little time is spent outside the ops."""
    done = quern("bench", "-m", model, "-p", 1024, "-n", 0, "-r", 5, "-t", 1, "--profile", "-o", "json")
    fastest_ms = min(json.loads(done.stdout)[0]["samples_ns"]) / 1e6
    assert "GB/s from memory" in done.stderr
    ms = {name.strip(): float(time) for name, time in re.findall(r"^(.{28}) *([\d.]+) +[\d.]+%", done.stderr, re.M)}
    total = ms.pop("all")
    assert ms["attention"] > 0
    assert sum(ms.values()) == pytest.approx(total, abs=0.01 * len(ms))
    assert 0.8 * fastest_ms < total < fastest_ms + 0.01
