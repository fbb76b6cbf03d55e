"""Time and peak memory to record, diagnose and draw 100,000 ops ÷ 10,000. The chain is cut at its far end."""

import gc
import statistics
import tracemalloc

import workloads
from timing import seconds

import tapekit

TURNS = 3
COUNTS = (10_000, 100_000)


def everything(count: int) -> None:
    with tapekit.record() as recording:
        workloads.scalar_ops(count, cut=True)()
    if [finding.cause for finding in recording.findings] != ["stop-gradient"] or recording.limits:
        raise SystemExit(f"The cut was not found:\n{recording.explain()}")
    recording.to_svg()


def peak_bytes(count: int) -> int:
    """Python's own allocations, which is where a recording lives."""
    gc.collect()
    tracemalloc.start()
    try:
        everything(count)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def duration(count: int) -> float:
    """Freeing the turn before is not part of this one."""
    gc.collect()
    return seconds(lambda: everything(count))


def main() -> None:
    everything(1_000)
    turns = [[duration(count) for count in COUNTS] for _ in range(TURNS)]
    small, large = map(statistics.median, zip(*turns, strict=True))
    print(f"time: {small:.1f} s → {large:.1f} s, {large / small:.1f}×", flush=True)
    small, large = (peak_bytes(count) / 2**20 for count in COUNTS)
    print(f"memory: {small:.0f} MiB → {large:.0f} MiB, {large / small:.1f}×")


if __name__ == "__main__":
    main()
