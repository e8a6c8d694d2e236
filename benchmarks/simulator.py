"""Replaying the KTH trace, and one ten times as long."""

import tempfile
from pathlib import Path

from benchmarks.harness import TUIPLAN, measure, report, shared


def main() -> None:
    if not (trace := shared("reference/traces/KTH-SP2-1996.swf")):
        return
    once = min(measure(TUIPLAN, "simulate", trace, "--json").cpu for _ in range(3))
    report("KTH under easy, CPU seconds", once, at_most=2)
    lines = trace.read_text().splitlines()
    records = [line.split() for line in lines if line.strip() and not line.startswith(";")]
    span = int(records[-1][1]) + 1
    longer = [
        " ".join([str(turn * len(records) + at), str(turn * span + int(record[1])), *record[2:]])
        for turn in range(10)
        for at, record in enumerate(records, 1)
    ]
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "longer.swf")
        path.write_text("\n".join(longer))
        tenfold = measure(TUIPLAN, "simulate", path, "--nodes", 100, "--json").cpu
    report("ten times as long, over that", tenfold / once, at_most=12, detail=f"{tenfold:.1f} s")
