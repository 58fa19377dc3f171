"""Times tfxio_lite against its peers, prints a Markdown table and saves the runs as JSON."""

import argparse
import sys
from pathlib import Path

from . import report, scaling
from .comparisons import comparisons
from .harness import compare


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "--only",
        nargs="+",
        action="extend",
        metavar="SUBSTRING",
        help="run the comparisons whose names hold one of these, such as clicks/plain",
    )
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the number of rows")
    parser.add_argument("--repeats", type=int, default=3, help="timed runs of each contender")
    parser.add_argument("--json", type=Path, default="build/bench.json", help="where to save")
    arguments = parser.parse_args()
    if arguments.scale <= 0 or arguments.repeats <= 0:
        parser.error("--scale and --repeats must be above 0")

    table = comparisons(arguments.scale)
    wanted = arguments.only or [""]
    for part in wanted:
        if not any(part in name for name in ["scaling", *(c.name for c in table)]):
            parser.error(f"no name holds {part!r}; they are {', '.join(c.name for c in table)}")

    print(report.HEADER)
    results = []
    for comparison in table:
        if any(part in comparison.name for part in wanted):
            results.append(compare(comparison, arguments.repeats))
            print(*report.table_rows(results[-1]), sep="\n", flush=True)
            report.save(results, arguments.json)
    if sys.platform == "linux" and any(part in "scaling" for part in wanted):
        print(*scaling.table(arguments.scale, arguments.repeats), sep="\n")


if __name__ == "__main__":
    main()
