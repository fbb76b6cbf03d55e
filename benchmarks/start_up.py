"""Time to start ÷ that of a Python that imports three standard modules."""

import statistics
import subprocess
import sys

from timing import seconds

TURNS = 21
BASELINE = ["-c", "import json, argparse, dataclasses"]
COMMANDS = {"import tapekit": ["-c", "import tapekit"], "tapekit --help": ["-m", "tapekit", "--help"]}


def run(arguments: list[str]) -> float:
    return seconds(lambda: subprocess.run([sys.executable, *arguments], check=True, stdout=subprocess.DEVNULL))


def main() -> None:
    for name, arguments in COMMANDS.items():
        pairs = [(run(arguments), run(BASELINE)) for _ in range(TURNS)]
        ratio = statistics.median(own / baseline for own, baseline in pairs)
        print(f"{name}: {ratio:.2f} ({statistics.median(own for own, _ in pairs):.3f} s)")


if __name__ == "__main__":
    main()
