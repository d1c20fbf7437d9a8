"""What bench/compare.py runs and prints. How fast is no concern here."""

import subprocess
import sys

from programs import QUERN, ROOT


def test_every_kind_of_test_gets_a_row_for_each_number_of_threads(model):
    tests = ["pp8", "tg2", "tg2@40", "b2", "start"]
    flags = ["--quern", QUERN, "--baseline", QUERN, "--threads", "1,2", "--rounds", "1"]
    command = [sys.executable, ROOT / "bench/compare.py", *flags, f"{model}:{','.join(tests)}"]
    heading, _, *lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    assert "| Threads | Quern | Baseline |" in heading
    rows = [line.strip("| ").split(" | ") for line in lines]
    assert [row[1:3] for row in rows] == [[test, threads] for threads in "12" for test in tests]
    assert all(float(row[3]) > 0 and float(row[4]) > 0 for row in rows)
