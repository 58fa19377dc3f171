"""Statistics and comparisons of times, which are large integers in some unit."""

import datetime
import json
import statistics

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tfxio_lite as tl

START = 1_700_000_000


@pytest.mark.parametrize(
    ("start", "type_"),
    [
        (START * 10**9, pa.timestamp("ns")),
        (-(2**63), pa.int64()),
        (2**64 - 1000, pa.uint64()),
        (2.0**52, pa.float64()),
    ],
)
def test_the_spread_of_large_numbers_is_exact(start, type_):
    values = [start + step for step in (300, 129, 127, 0, 255, 1)]
    table = pa.table({"t": pa.array(values, type_)})
    merged = tl.Statistics(table.slice(0, 2))
    merged.merge(tl.Statistics(table.slice(2)))
    for found in tl.Statistics(table), merged:
        numbers = found.features["t"].numbers
        assert numbers.std == pytest.approx(statistics.stdev(values), rel=1e-12)
        assert numbers.mean == pytest.approx(statistics.mean(values), rel=1e-15)


def make_times(seconds, unit):
    return pa.array(seconds, pa.timestamp("s")).cast(pa.timestamp(unit))


@pytest.mark.parametrize(("count", "repeats"), [(5, 10), (1000, 1), (50_000, 1)])
def test_equal_times_in_two_units_do_not_drift(tmp_path, count, repeats):
    seconds = list(range(START, START + count)) * repeats
    for unit in "ms", "us":
        times = make_times(seconds, unit)
        nested = pa.StructArray.from_arrays([times], ["at"])
        pq.write_table(pa.table({"t": times, "event": nested}), tmp_path / unit)
    data = {unit: tl.open(tmp_path / unit) for unit in ("ms", "us")}
    comparison = tl.compare(data | {"ns": pa.table({"t": make_times(seconds, "ns")})})
    for name in "t", "event.at":
        feature = comparison.features[name]
        assert feature.drift <= (0.002 if feature.approximate else 0)
        assert feature.only_in == {}
    assert json.dumps(comparison.to_dict()) and comparison.to_html()


def test_other_times_still_drift_and_the_statistics_keep_their_unit():
    coarse = tl.Statistics(pa.table({"t": make_times([1, 1, 2, 2], "s")}))
    fine = pa.table({"t": make_times([1, 1, 3, 3], "ms")})
    feature = tl.compare({"coarse": coarse, "fine": fine}).features["t"]
    assert (feature.drift, feature.only_in["coarse"][0].value) == (0.5, 2000)
    assert tl.compare({"a": coarse, "b": coarse}).features["t"].drift == 0
    assert coarse.features["t"].numbers.max == 2


def test_dates_are_instants_even_beyond_the_range_of_nanoseconds():
    days = pa.table({"t": [datetime.date(1970, 1, 2), datetime.date(9999, 12, 31)] * 2})
    times = pa.table({"t": make_times([86400] * 4, "ns")})
    comparison = tl.compare({"days": days, "times": times})
    assert comparison.features["t"].drift == 0.5
    assert comparison.features["t"].only_in["days"][0].value == 253402214400 * 10**9
    assert comparison.to_html()


def test_instants_and_durations_are_a_mismatch():
    data = {"a": pa.table({"t": make_times([1], "s")})}
    data["b"] = pa.table({"t": pa.array([1], pa.duration("s"))})
    assert tl.compare(data).features["t"].mismatch == "instants in a, durations in b"


def test_one_statistics_takes_one_unit():
    sources = [tl.open(pa.table({"t": make_times([1], unit)})) for unit in ("ms", "us")]
    with pytest.raises(tl.DataError, match="instants in ms in one batch, but instants in us"):
        tl.Statistics(batch for io in sources for batch in io.RecordBatches()).to_dict()
    with pytest.raises(tl.DataError, match="instants in us"):
        sources[0].Statistics().merge(sources[1].Statistics())
    numbers = tl.mix(sources, [1, 1]).Statistics().features["t"].numbers
    assert (numbers.min, numbers.max) == (10**6, 10**6)
