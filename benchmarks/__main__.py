"""Times tfxio_lite against its peers and saves the results, or writes the manual's page of them."""

import argparse
import gc
import importlib
import importlib.util
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from . import ROOT, page
from .harness import Measurement


class _Suite(NamedTuple):
    module: str
    function: str  # takes the scale, and yields the measurements
    needs: tuple[str, ...] = ()
    is_default: bool = True
    is_isolated: bool = False  # its peer looks for a cloud, or listens on every address


_SUITES = {
    "training": _Suite("training", "list_training", ("tensorflow", "PIL")),
    "first-batch": _Suite("training", "list_first_batches", ("tensorflow", "PIL")),
    "shuffling": _Suite("shuffling", "list_shuffles"),
    "formats": _Suite("formats", "list_formats", ("tensorflow",)),
    "analysis": _Suite("analysis", "list_analyses", ("tensorflow", "PIL")),
    "threads": _Suite("hardware", "list_threads"),
    "gpu": _Suite("hardware", "list_gpu", ("torch",), is_default=False),
    "tfds": _Suite(
        "tfds", "list_tfds", ("tensorflow_datasets",), is_default=False, is_isolated=True
    ),
    "ray": _Suite("engines", "list_ray", ("ray", "tensorflow"), is_default=False, is_isolated=True),
    "tfx": _Suite("engines", "list_tfx", ("tfx",), is_default=False),
}
_DEFAULT_SUITES = [name for name, suite in _SUITES.items() if suite.is_default]


def main() -> None:
    parser = _make_parser()
    arguments = parser.parse_args()
    if arguments.scale <= 0 or (arguments.repeats is not None and arguments.repeats <= 0):
        parser.error("--scale and --repeats must be above 0")
    if arguments.page:
        if arguments.names:
            parser.error("--page measures nothing, so it takes no names")
        page.write_page(arguments.page, arguments.scale)
        return

    names = arguments.names or _DEFAULT_SUITES
    chosen = [each for name in names for each in _find(name, arguments.scale)]
    gc.freeze()  # or each collection would walk all of TensorFlow's objects
    for position, measurement in chosen:
        if arguments.list:
            print(measurement.name)
        elif _is_installed(measurement.name, measurement.needs):
            table = measurement.measure(arguments.repeats)
            page.save_result(measurement.name, position, table, arguments.scale)
            print(f"{measurement.name}\n\n{page.format_table(table)}\n", flush=True)


def _make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "names",
        nargs="*",
        metavar="NAME",
        help=f"a suite ({', '.join(_SUITES)}), or a part of one, such as formats/tables or "
        f"formats/tables/csv; by default {', '.join(_DEFAULT_SUITES)}",
    )
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the numbers of rows")
    parser.add_argument(
        "--repeats", type=int, help="rounds, or seeds of a shuffle; by default 2, or 1 if slow"
    )
    parser.add_argument("--list", action="store_true", help="print the names, and measure nothing")
    parser.add_argument(
        "--page",
        nargs="?",
        type=Path,
        const=ROOT / "docs",
        metavar="FOLDER",
        help="write performance.md and its chart from the saved results, by default into docs/",
    )
    return parser


def _find(name: str, scale: float) -> list[tuple[int, Measurement]]:
    """Returns the measurements that a name stands for, with their places in their suite."""
    suite = _SUITES.get(name.partition("/")[0])
    if suite is None:
        raise SystemExit(f"{name} starts with no suite. They are {', '.join(_SUITES)}.")
    if not _is_installed(name, suite.needs):
        return []
    if suite.is_isolated and _has_network():
        raise SystemExit(f"{name} runs only in a network namespace. See benchmarks/README.md.")
    module = importlib.import_module(f"{__package__}.{suite.module}")
    measurements: Iterable[Measurement] = getattr(module, suite.function)(scale)
    found = [
        (position, measurement)
        for position, measurement in enumerate(measurements)
        if Path(measurement.name).is_relative_to(name)
    ]
    if not found:
        raise SystemExit(f"Nothing is named {name}. --list prints the names of a suite.")
    return found


def _has_network() -> bool:
    routes = Path("/proc/self/net/route").read_text().splitlines()[1:]
    return any(not route.startswith("lo\t") for route in routes)


def _is_installed(name: str, modules: Sequence[str]) -> bool:
    missing = [module for module in modules if importlib.util.find_spec(module) is None]
    if missing:
        print(f"{name} is left out, as it needs {' and '.join(missing)}.\n", flush=True)
    return not missing


if __name__ == "__main__":
    main()
