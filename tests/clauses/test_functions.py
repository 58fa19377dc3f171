"""What stands for a user's function. These need no framework, so they run on every Python."""

import pytest

from tfxio_lite.clauses.functions import Function


def take(part):
    return lambda text: text[part]


def documented(x):
    """Text."""
    return x * 7


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (lambda x: x < 4, lambda x: x < 5),
        (lambda x: x * 1j, lambda x: x * 2j),
        (lambda text: text[0:4], lambda text: text[5:7]),
        (lambda rows: rows[1:, 0], lambda rows: rows[2:, 0]),
        (take(slice(0, 4)), take(slice(5, 7))),
    ],
)
def test_functions_of_one_version_differ_by_any_constant(one, other):
    assert Function(one).with_version(1).describe() != Function(other).with_version(1).describe()
    assert Function(one).find_outline() != Function(other).find_outline()


@pytest.mark.parametrize(
    ("function", "constants"),
    [
        (lambda x: x < 20, ["20"]),
        (lambda x: x != -1, ["-1"]),
        (lambda x: x < 60 * 60, ["3600"]),
        (lambda x: x == "a" + "b", ["'ab'"]),
        (lambda x: x[1:3], ["1", "3"]),
        (lambda x: x in {1, 2}, ["1", "2"]),
        (lambda x: x(0.5, key=True), ["'key'", "0.5", "True"]),
        (documented, ["'Text.'", "7"]),
    ],
)
def test_a_saved_position_holds_the_same_constants_on_every_python(function, constants):
    assert Function(function).describe()[2] == constants
