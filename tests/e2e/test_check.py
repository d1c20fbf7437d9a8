"""The commands that look at the machine rather than at a model's answers."""

import re

from programs import quern


def test_check_covers_every_type_on_every_level():
    lines = quern("check").stdout.splitlines()
    best = re.search(r"CPU, (\S+) kernels", lines[0])[1]
    rows = [line.split() for line in lines[1:-1]]
    assert all(row[-1] == "ok" for row in rows)
    for level in ("portable", best):
        assert {"Q4_0", "IQ1_M", "F16", "gelu", "delta"} <= {row[1] for row in rows if row[0] == level}
    assert lines[-1] == f"All {len(rows)} kernels give the portable bits."


def test_a_profile_accounts_for_all_the_time(model):
    table = quern("bench", "-m", model, "-p", 0, "-n", 4, "-r", 1, "--profile").stderr
    assert "GB/s from memory" in table
    shares = {name.strip(): float(share) for name, share in re.findall(r"^(.{28}) *[\d.]+ +([\d.]+)%", table, re.M)}
    assert shares.pop("all") == 100
    assert "attention" in shares and abs(sum(shares.values()) - 100) < 1
