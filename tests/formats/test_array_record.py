"""ArrayRecord, the indexed container of records."""

import fsspec
import pytest

import tfxio_lite as tl
from tfxio_lite.testing import check_tfxio

from support.processes import run_python
from support.records import example, flipped, ids, schema_of, sequence_example

package = pytest.importorskip("array_record.python.array_record_module")

SCHEMA = schema_of({"id": "INT"})


def write(path, records, options="group_size:1"):
    writer = package.ArrayRecordWriter(str(path), options)
    for record in records:
        writer.write(record)
    writer.close()
    return path


def make_records(numbers, size=0):
    return [example(id=number, pad=bytes(size)) for number in numbers]


def test_a_real_file(data_dir):
    path = data_dir / "layouts/array_record/digits.array_record-00000-of-00002"
    batch = next(tl.RawTfRecordTFXIO(path, "digit").NumpyBatches())
    assert batch["digit"].tolist() == [b"0", b"1", b"2", b"3", b"4"]
    with pytest.raises(tl.DataError, match=r"not a valid tf\.Example"):
        tl.open(path).ToTable()


@pytest.mark.parametrize("options", ["group_size:1", "group_size:16,brotli", "uncompressed"])
def test_every_output_has_the_rows_whatever_the_files_are_called(tmp_path, options):
    for name, numbers in {"a": range(40), "b": [], "c": range(40, 53)}.items():
        write(tmp_path / name, make_records(numbers), options)
    assert ids(tl.open(tmp_path)) == ids(tl.TFExampleRecord(tmp_path)) == list(range(53))
    check_tfxio(tl.open(tmp_path, SCHEMA), frameworks=None if "1" in options[-1] else [])


def test_sequences_are_detected(tmp_path):
    write(tmp_path / "a", [sequence_example({"id": 1}, {"s": [[1], [2]]})])
    assert tl.open(tmp_path).ToTable().to_pylist() == [
        {"id": [1], "##SEQUENCE##": {"s": [[1], [2]]}}
    ]


def test_it_counts_and_seeks_without_reading_other_records(tmp_path):
    path = write(tmp_path / "a", make_records(range(100), 5000), "group_size:1,uncompressed")
    path.write_bytes(flipped(path.read_bytes(), 50 * 5100 + 2500, 1))
    io = tl.open(path, SCHEMA).WithTensors({"id": tl.dense("id", [])})
    assert io.NumRows() == len(io.TFDataset(batch_size=1)) == 100
    assert [io.Rows()[at]["id"] for at in (49, 51)] == [49, 51]
    with pytest.raises(tl.DataError, match=r"record 50: the record is damaged"):
        io.ToTable()


def test_a_large_file_is_shuffled_in_small_blocks(tmp_path):
    io = tl.open(write(tmp_path / "a", make_records(range(4000), 1000)), SCHEMA)
    found = ids(io, shuffle=True, shuffle_seed=0, shuffle_buffer_bytes=2**20)
    assert sorted(found) == list(range(4000))
    assert len({number // 400 for number in found[:100]}) == 10


@pytest.mark.parametrize("size", [0, 100, 2**16])
def test_a_cut_file_is_named(tmp_path, size):
    write(tmp_path / "a", make_records(range(5)))
    (tmp_path / "b").write_bytes((tmp_path / "a").read_bytes()[:size])
    with pytest.raises(tl.DataError, match=r"/b: .*cut"):
        tl.open(tmp_path).ToTable()


def test_a_large_record_is_refused(tmp_path):
    write(tmp_path / "a", make_records([0]) + make_records([1], 2000))
    with pytest.raises(tl.DataError, match=r"record 1: .*max_record_bytes"):
        tl.open(tmp_path, limits=tl.Limits(max_record_bytes=1000)).ToTable()


def test_a_remote_file_is_refused_with_the_remedy(tmp_path):
    store = fsspec.filesystem("memory")
    store.pipe(f"{tmp_path}/b.array_record", write(tmp_path / "a", make_records([0])).read_bytes())
    with pytest.raises(tl.DataError, match=r"only from this machine's files.*copy"):
        tl.open(f"{tmp_path}/b.array_record", filesystem=store).ToTable()


def test_a_missing_package_names_its_extra(tmp_path):
    program = """
        import sys, tfxio_lite as tl
        sys.modules["array_record"] = None
        try:
            tl.open(sys.argv[1]).NumRows()
        except ImportError as error:
            print(error)
    """
    output = run_python(program, write(tmp_path / "a", make_records(range(300))))
    assert "tfxio-lite[array-record]" in output


IN_A_CHILD = """
        import os, sys, traceback, tfxio_lite as tl
        from support.records import ids

        def in_a_child(check):
            if not (child := os.fork()):
                try:
                    check()
                except BaseException:
                    traceback.print_exc()
                    os._exit(1)
                os._exit(0)
            assert os.waitpid(child, 0)[1] == 0
"""


@pytest.mark.parametrize(
    "first_use",
    [
        "ids(tl.open(path))",
        "from array_record.python import array_record_module as m; "
        "m.ArrayRecordReader(path).read_all()",
    ],
)
def test_forked_children_and_their_children_read_on_threads(tmp_path, first_use):
    program = f"""
        path = sys.argv[1]
        {first_use}

        def read():
            assert sorted(ids(tl.open(path), shuffle=True, num_threads=8)) == list(range(3000))

        def read_and_fork():
            read()
            in_a_child(read)
            read()

        for _ in range(3):
            in_a_child(read_and_fork)
        read()
        print("read")
    """
    path = write(tmp_path / "a", make_records(range(3000)))
    assert run_python(IN_A_CHILD + program, path).strip() == "read"


def test_a_forked_child_names_damage_and_reads_the_mended_file(tmp_path):
    program = """
        import pytest, shutil
        sound, damaged = sys.argv[1:]
        ids(tl.open(sound))

        def check():
            with pytest.raises(tl.DataError, match="record 50: the record is damaged"):
                ids(tl.open(damaged))
            shutil.copyfile(sound, damaged)
            assert ids(tl.open(damaged)) == list(range(100))

        in_a_child(check)
        print("checked")
    """
    sound = write(tmp_path / "a", make_records(range(100), 5000), "group_size:1,uncompressed")
    (tmp_path / "b").write_bytes(flipped(sound.read_bytes(), 50 * 5100 + 2500, 1))
    assert run_python(IN_A_CHILD + program, sound, tmp_path / "b").strip() == "checked"


def test_a_childs_reader_process_is_replaced_if_it_dies_and_ends_with_the_child(tmp_path):
    program = """
        import psutil
        io = tl.open(sys.argv[1])

        def check():
            assert ids(io) == list(range(100))
            (reader,) = psutil.Process().children()
            reader.kill()
            assert ids(io) == list(range(100))
            print(len(psutil.Process().children()), flush=True)

        in_a_child(check)
    """
    # The reader shares the program's output, so this returns only when the reader has ended.
    output = run_python(IN_A_CHILD + program, write(tmp_path / "a", make_records(range(100))))
    assert output.strip() == "1"


def test_a_worker_that_imports_the_library_after_its_fork_reads_in_a_process(tmp_path):
    program = """
        import multiprocessing, psutil, sys
        from array_record.python import array_record_module
        array_record_module.ArrayRecordReader(sys.argv[1]).read_all()

        def read():
            import tfxio_lite as tl
            return len(tl.open(sys.argv[1]).ToTable()), len(psutil.Process().children())

        with multiprocessing.get_context("fork").Pool(1) as pool:
            print(*pool.apply(read))
    """
    assert run_python(program, write(tmp_path / "a", make_records(range(100)))).strip() == "100 1"


@pytest.mark.slow
def test_a_data_loaders_workers_read_each_row_once(tmp_path):
    torch = pytest.importorskip("torch")
    io = tl.open(write(tmp_path / "a", make_records(range(3000))), SCHEMA)
    dataset = io.WithTensors({"id": tl.dense("id", [])}).TorchDataset(batch_size=64, shuffle=True)
    batches = torch.utils.data.DataLoader(
        dataset, batch_size=None, num_workers=2, multiprocessing_context="fork", timeout=60
    )
    for _ in range(3):
        assert sorted(torch.cat([batch["id"] for batch in batches]).tolist()) == list(range(3000))
