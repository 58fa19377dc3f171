"""FileTFXIO, the public methods of every source of files. The packages below do their work."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import pyarrow as pa
from typing_extensions import Self, Unpack

from tfxio_lite.analysis.class_names import find_class_names
from tfxio_lite.api.built_in import BuiltInTFXIO
from tfxio_lite.api.file_listing import read_on_beam
from tfxio_lite.api.reprs import summarize
from tfxio_lite.api.row_identity import SourceIdentity
from tfxio_lite.api.single_pass import SinglePass
from tfxio_lite.encoding.selecting import select_batch
from tfxio_lite.formats.records.skipping import Skipped, add_up
from tfxio_lite.frameworks.engine_rows import narrow_rows, prepare_rows
from tfxio_lite.frameworks.seeds import with_drawn_seed
from tfxio_lite.loading.indexed_rows import IndexedRows
from tfxio_lite.loading.loader import Loader
from tfxio_lite.options import (
    AnyOptions,
    BatchKeywords,
    RecordBatchesOptions,
    TensorKeywords,
    check_options,
)
from tfxio_lite.scan.catalog import Catalog
from tfxio_lite.scan.read import scan
from tfxio_lite.sources.selection import Columns, check_paths, find_in_source, to_paths
from tfxio_lite.sources.source import Source
from tfxio_lite.storage import sidecar
from tfxio_lite.storage.listing import PathLike
from tfxio_lite.tensors.adapter import check_tensor_names
from tfxio_lite.tensors.labels import Labels, TensorBatch
from tfxio_lite.tensors.mapping import RowFunction, RowMap
from tfxio_lite.transforms import filtering
from tfxio_lite.transforms.caching.row_cache import add_cache
from tfxio_lite.transforms.damage import get_skips, skip_damage
from tfxio_lite.transforms.fit import fit_source
from tfxio_lite.transforms.splits.splitting import split_source
from tfxio_lite.transforms.windows.window_source import StepNames, get_episodes, make_windows

if TYPE_CHECKING:
    import apache_beam as beam
    import ray.data
    import tensorflow as tf
    from pyspark.sql import DataFrame, SparkSession

    from tfxio_lite.frameworks.torch.torch_dataset import TorchDataset


class FileTFXIO(BuiltInTFXIO):
    """A source of files, as `open` returns it. Threads may share one, and it pickles.

    Its files are listed on first use, and that list then stays. To add a format, write a `Format`
    rather than subclass this.

    Each output takes an options object, keywords, or both. Keywords alone default to one pass in
    order; the options classes default to shuffled and endless.

    Example:
        io = tfxio_lite.open("trips.parquet").Filter(pc.field("fare") > 0)
        loader = io.Project(["fare", "tips"]).Loader(batch_size=256, label_key="tips")
    """

    _min_bundle_size = 0

    # The outputs.

    def RecordBatches(
        self,
        options: AnyOptions | None = None,
        *,
        columns: Columns | None = None,
        **keywords: Unpack[BatchKeywords],
    ) -> Iterator[pa.RecordBatch]:
        """Returns the rows as Arrow batches, in which every column holds lists.

        Args:
            options: A RecordBatchesOptions, ours or tfx-bsl's.
            columns: Read only these, in this order: names, or paths into structs.
            **keywords: The options of `TFDataset` from `batch_size` to `num_threads`.

        Returns:
            A generator. A loop over it after its end is an error.

        Raises:
            DataError: While iterating, if the data is damaged or does not fit the schema.
            SchemaError: If a column is unknown.
            TypeError, ValueError: If an option is not valid.

        Example:
            for batch in io.RecordBatches(batch_size=1024):
                print(batch["fare"])
        """
        checked = check_options(options, keywords, RecordBatchesOptions)
        paths = None if columns is None else find_in_source(self._source, check_paths(columns))
        source = self._source if paths is None else self._source.select(paths)
        batches: Generator[pa.RecordBatch, None, None]
        batches = scan(source.scannable, with_drawn_seed(checked))
        if paths is not None:
            batches = (select_batch(batch, paths) for batch in batches)
        return SinglePass(batches, "RecordBatches")

    def NumpyBatches(
        self, options: AnyOptions | None = None, **keywords: Unpack[TensorKeywords]
    ) -> Iterator[TensorBatch]:
        """Returns a generator of batches of tensors, as `TensorAdapter.ToNumpy` gives them.

        A loop over it after its end is an error. For several epochs, use `Loader`.

        Args:
            options: A TensorFlowDatasetOptions, ours or tfx-bsl's.
            **keywords: The options of `TFDataset`.

        Raises:
            SchemaError: If the tensors are not known, or a label is not one of them.
            TypeError, ValueError: If an option is not valid.
            DataError: While iterating, if the data is damaged or does not fit a tensor.

        Example:
            for features, label in io.NumpyBatches(batch_size=256, label_key="tips"):
                print(features["fare"].shape)
        """
        checked = check_options(options, keywords)
        plan = self._make_plan()
        labels = Labels(checked, plan.specs)
        rows = self._source.scannable
        packets = scan(rows, with_drawn_seed(checked), plan.after(rows.decoder.decode_natively))
        batches = (labels.split(plan.assembler.assemble(each.to_arrays())) for each in packets)
        return SinglePass(batches, "NumpyBatches")

    def Loader(
        self,
        options: AnyOptions | None = None,
        *,
        framework: str = "numpy",
        device: object = None,
        **keywords: Unpack[TensorKeywords],
    ) -> Loader:
        """Returns shuffled epochs of tensors for a trainer, the same on any number of ranks.

        Each iteration is the next epoch. The rows are counted before the first batch.

        Args:
            options: A TensorFlowDatasetOptions, ours or tfx-bsl's.
            framework: "numpy", "torch" or "jax".
            device: Where PyTorch's or JAX's tensors are put, such as "cuda".
            **keywords: The options of `TFDataset`, but `shuffle` is on by default, `batch_size` is
                for one rank, and `start_batch` applies once. Without `num_shards`, the ranks are
                those of torch.distributed, JAX or tf.distribute.

        Raises:
            SchemaError: If the tensors are not known, or a label is not one of them.
            TypeError, ValueError: If an option is not valid.

        Example:
            loader = io.Loader(batch_size=256, framework="torch", label_key="tips")
        """
        rows, plan = self._source.scannable, self._make_plan()
        identity = SourceIdentity(self._source)
        return Loader(rows, plan, identity, options, keywords, framework, device)

    def TFDataset(
        self,
        options: AnyOptions | None = None,
        *,
        input_context: tf.distribute.InputContext | None = None,
        **keywords: Unpack[TensorKeywords],
    ) -> tf.data.Dataset:
        """Returns a dataset of batches of tensors. If shuffled, each iteration has a new order.

        Args:
            options: A TensorFlowDatasetOptions, ours or tfx-bsl's. Keywords override it.
            input_context: What `distribute_datasets_from_function` passes. It chooses the shard.

        Keyword Args:
            batch_size: Rows in a batch; 1024 by default. Only the last batch may be short.
            drop_final_batch: Leaves out a short last batch, and gives all shards as many batches.
            num_epochs: Passes over the rows; 1 by default. None or -1 is endless.
            shuffle: Whether each epoch has a new, random order.
            shuffle_buffer_bytes: The memory for shuffling; 256 MiB by default. Rows that fit in it
                get a uniform permutation.
            shuffle_buffer_size: The least rows to shuffle together, as far as that memory allows.
            shuffle_seed: Fixes the shuffled order. Without one, each call draws a seed, which
                follows `tf.random.set_seed` or `torch.manual_seed`.
            num_shards: How many readers share the rows.
            shard_index: Which of them this is, from 0.
            start_batch: Batches to pass over, to resume a read with the same options and seed.
            num_threads: By default, one for each core. 1 does all work on the calling thread.
            label_key: The tensor to give as the label, or a list of them for a dict of labels.
            weight_key: The tensor to give as the weight.
            prefetch_buffer_size: Batches that `TFDataset` prefetches; 0 leaves that to tf.data.
            reader_num_threads: Threads that read and inflate, in place of `num_threads`.
            parser_num_threads: Threads that decode, in place of `num_threads`.
            sloppy_ordering: Permits any order. It changes nothing, as the fixed one is as fast.

        Returns:
            A dataset of dicts of tensors, or of `(features, label)` or `(features, label, weight)`.
            Bad data raises `tf.errors.InvalidArgumentError` from it, with a DataError's message.

        Raises:
            SchemaError: If the tensors are not known, or a label is not one of them.
            TypeError, ValueError: If an option is not valid.

        Example:
            model.fit(io.TFDataset(batch_size=256, shuffle=True, label_key="tips"), epochs=3)
        """
        from tfxio_lite.frameworks.tensorflow import tf_dataset

        checked = tf_dataset.with_shard_of(check_options(options, keywords), input_context)
        source = self._source
        plan = self._make_plan()
        skipping = partial(skip_damage, source)
        return tf_dataset.make_dataset(
            source.scannable, plan, checked, SourceIdentity(source), skipping
        )

    def TensorFlowDataset(
        self, options: AnyOptions | None = None, **keywords: Unpack[TensorKeywords]
    ) -> tf.data.Dataset:
        """Returns `TFDataset(options, **keywords)`. This is tfx-bsl's name for it.

        Args:
            options: A TensorFlowDatasetOptions, ours or tfx-bsl's.
            **keywords: The options of `TFDataset`.
        """
        return self.TFDataset(options, **keywords)

    def TorchDataset(
        self, options: AnyOptions | None = None, **keywords: Unpack[TensorKeywords]
    ) -> TorchDataset:
        """Returns an IterableDataset of batches, which splits itself over ranks and workers.

        If shuffled, each iteration has a new order. It has `set_epoch`, `len()` where the rows need
        no counting, and `state_dict` for torchdata's StatefulDataLoader. With the keyword
        `num_shards=1`, each rank has every row.

        Args:
            options: A TensorFlowDatasetOptions, ours or tfx-bsl's.
            **keywords: The options of `TFDataset`.

        Raises:
            SchemaError: If the tensors are not known, or a label is not one of them.
            TypeError, ValueError: If an option is not valid.

        Example:
            loader = DataLoader(io.TorchDataset(batch_size=256, shuffle=True), batch_size=None)
        """
        from tfxio_lite.frameworks.torch.torch_dataset import TorchDataset

        checked = check_options(options, keywords)
        source = self._source
        plan = self._make_plan()
        follows_ranks = checked.num_shards == 1 and "num_shards" not in keywords
        return TorchDataset(source.scannable, plan, checked, SourceIdentity(source), follows_ranks)

    def Rows(
        self,
        *,
        seed: int = 0,
        label_key: str | Sequence[str] | None = None,
        weight_key: str | None = None,
    ) -> IndexedRows:
        """Returns the rows as a sequence, for DataLoader's samplers, Trainer and Grain.

        Rows are numbered in file order, after filters. This call counts them. Where a format cannot
        seek, a row costs its whole block; `Cache` mends that.

        Args:
            seed: With the epoch and a row's origin, decides its randomness, as `shuffle_seed` does.
            label_key: As for `TFDataset`. With one, each row is a tuple.
            weight_key: As for `TFDataset`.

        Raises:
            SchemaError: If the tensors are not known, or a label is not one of them.
            TypeError: If the source is a mix.

        Example:
            loader = DataLoader(io.Cache().Rows(), batch_size=256, sampler=sampler)
        """
        keywords = {"shuffle_seed": seed, "label_key": label_key, "weight_key": weight_key}
        options = check_options(None, keywords)
        plan, source = self._make_plan(), self._source
        if source.files is None:
            raise TypeError("a mix's rows have no numbers; use the Rows of each of its sources")
        return IndexedRows(source.catalog, plan, options, source.fingerprint.files)

    def BeamSource(
        self, batch_size: int | None = None, *, projections: Sequence[str] | None = None
    ) -> beam.PTransform:
        """Returns a PTransform that reads RecordBatches on the workers.

        Args:
            batch_size: The most rows in a batch. By default, 1,024 rows or 16 MiB.
            projections: The names of the columns to read; by default, all.

        Raises:
            SchemaError: If a column is unknown.

        Example:
            batches = pipeline | io.BeamSource(batch_size=1024)
        """
        from tfxio_lite.frameworks.beam.read_transforms import ReadBatches

        def make_read(source: Source) -> ReadBatches:
            selected = source.plan_columns(to_paths(projections))
            files, descriptors = source.without_cache().catalog.files, self.telemetry_descriptors
            return ReadBatches(files, selected, batch_size, descriptors, self._min_bundle_size)

        return read_on_beam(self._source, make_read)

    def RayDataset(
        self, columns: Columns | None = None, *, plain: bool = False, **read_options: Any
    ) -> ray.data.Dataset:
        """Returns one pass over the rows as a Ray dataset, which the cluster's workers read.

        All blocks have one schema. Records without a schema are read once here to find it.

        Args:
            columns: Read only these, in this order: names, or paths into structs.
            plain: Whether to give the columns of `Plain`, rather than those of `RecordBatches`.
            **read_options: For `ray.data.read_datasource`, such as `override_num_blocks`.

        Raises:
            DataError: If the data is damaged. From a worker, Ray raises it when rows are asked for.
            SchemaError: If a column is unknown.

        Example:
            io.RayDataset(["fare", "tips"], plain=True).mean("fare")
        """
        from tfxio_lite.frameworks.ray import make_dataset

        rows = prepare_rows(self, columns, plain)
        narrow = partial(narrow_rows, self, columns, plain, rows.schema)
        return make_dataset(rows, narrow, read_options)

    def SparkDataFrame(
        self, spark: SparkSession, columns: Columns | None = None, *, plain: bool = False
    ) -> DataFrame:
        """Returns a DataFrame whose rows Spark's workers read. It needs the `spark` extra.

        Args:
            spark: A session of PySpark 4.
            columns: Read only these, in this order: names, or paths into structs.
            plain: Whether the columns are those of `Plain`, or else the lists of `RecordBatches`.

        Raises:
            DataError: If records that are read here, to find their columns, are damaged.
            SchemaError: If a column is unknown, or has a type that Spark cannot hold.

        Example:
            io.SparkDataFrame(spark, plain=True).groupBy("company").avg("fare").show()
        """
        from tfxio_lite.frameworks.spark_source import make_data_frame

        return make_data_frame(spark, prepare_rows(self, columns, plain))

    # Sources that are made of this one.

    def Filter(
        self, predicate: filtering.Computation, *, version: filtering.Version = None
    ) -> Self:
        """Returns a source that behaves as if its files held only the rows that pass a test.

        Args:
            predicate: A pyarrow.compute expression, in which a column of single values is a scalar
                and text compares with str. Or a function from a batch, as `RecordBatches` gives
                it, to a mask; it is called on many threads, and must depend on the rows alone.
                Rows for which the result is null are dropped.
            version: Stands for a function's behaviour; change it whenever that changes. With one,
                a `Cache` outlasts the process, and a resumed `write` skips its finished files.

        Raises:
            SchemaError: If a column is unknown, or the expression is not true or false.
            TypeError, ValueError: If a function gives no mask for the first rows.

        Example:
            io.Filter((pc.field("fare") > 10) & (pc.field("payment") == "Cash"))
        """
        return self._change(lambda source: filtering.add_filter(source, predicate, version))

    def Split(
        self, shares: Mapping[str, float], key: str | Sequence[str] | None = None, seed: int = 0
    ) -> dict[str, Self]:
        """Returns disjoint sources that together have every row. A row's hash decides its split.

        Args:
            shares: Each split's name and its expected share. Only the shares' ratios matter.
            key: A column, or several. Rows with equal values are in one split, whatever the files
                and their types. Without a key, the values of all columns that are read decide.
            seed: Another seed gives other splits.

        Raises:
            SchemaError: If the key is not a column.
            ValueError: If a share is not positive, the rows are one side of a split that had this
                key and seed, or they are windows and there is no key.

        Example:
            splits = io.Split({"train": 0.8, "eval": 0.2}, key="user_id")
        """
        splits = split_source(self._source, shares, key, seed)
        return {name: self._with_source(source) for name, source in splits.items()}

    def WithColumns(
        self, columns: Mapping[str, filtering.Computation], *, version: filtering.Version = None
    ) -> Self:
        """Returns a source with derived columns, which tensors and filters can use.

        Args:
            columns: By name, an expression or a function as for `Filter`, which gives one value or
                list for each row. Each sees those before it. A name that exists is replaced.
            version: Stands for the functions' behaviour, as for `Filter`.

        Raises:
            SchemaError: If a column is unknown, or has a type that an expression does not take.
            TypeError, ValueError: If a function gives no array of the first rows' length.

        Example:
            io.WithColumns({"big_tip": pc.field("tips") > pc.field("fare") * 0.2})
        """
        return self._change(lambda source: filtering.add_columns(source, columns, version))

    def WithOrigin(self) -> Self:
        """Returns a source with the columns and tensors `origin_file` and `origin_record`.

        They hold the path of each row's file and its number there, from 0, as errors give them.

        Raises:
            SchemaError: If the files have a column of either name.
        """
        return self._change(filtering.add_origin)

    def Windows(
        self,
        name: StepNames,
        size: int | Mapping[str, int],
        *,
        stride: int = 1,
        pad: bool = False,
    ) -> Self:
        """Returns a source in which each window of consecutive steps is a row.

        The columns with steps get a leading dimension of `size`, and the others repeat. No window
        crosses from one row to the next. Neighbouring windows share their memory until they are
        decoded, so images are shuffled while they are still encoded.

        Args:
            name: What holds the steps: a prefix such as "steps", a struct, "##SEQUENCE##", or a
                list of columns of lists.
            size: The steps in a window. Or a dict of sizes by column or prefix: all columns start
                at the same step, and those that it lacks take the largest size.
            stride: The steps from the start of one window to that of the next.
            pad: Whether windows go on to start at an episode's last steps. The last step then
                repeats, and the tensor "window_mask" is true where a step is real.

        Raises:
            SchemaError: If no column of lists has this name, or this follows `Windows` or `Map`.
            TypeError, ValueError: If a size or the stride is not a positive integer.
            DataError: While reading, if an episode's columns differ in their number of steps.

        Example:
            io.Windows("steps", {"steps/observation": 2, "steps/action": 16}, pad=True)
        """
        self._refuse_map("Windows")
        projection = self._source.projection  # which the parts of a mix do not have yet

        def change(part: Source) -> Source:
            return make_windows(part.project(projection), name, size, stride=stride, pad=pad)

        return self._with_source(self._source.project(None).map_parts(change))

    def Cache(self, folder: PathLike | None = None) -> Self:
        """Returns the same source, whose rows come from a local file that its first read builds.

        The file holds the projected columns, after filters and derived columns. It is mapped into
        memory, shuffled uniformly whatever its size, and shared by the machine's processes. It is
        built again if the data changes. After a function without a `version`, it lasts only for
        this process.

        Args:
            folder: A local folder. By default, one in the user's private cache.

        Raises:
            ValueError: If the folder is a URL or a file.

        Example:
            loader = io.WithColumns({"ids": tokenize}, version=1).Cache().Loader(batch_size=256)
        """
        projection = self._source.projection  # which the parts of a mix do not have yet
        return self._change(lambda part: add_cache(part, folder, projection))

    def Fit(self) -> Self:
        """Returns a source whose open ops are filled in from these rows, the same every time.

        It reads only the columns of those ops, once; and once more for an open op that comes after
        another. Missing values, defaults, padding and NaN are not counted.

        Raises:
            DataError: If there are no rows, the data is damaged, or a vocabulary is too large.
            SchemaError: If columns of different types share a vocabulary.

        Example:
            train = io.WithTensors({"city": dense("city", ops=[ops.vocabulary()])}).Fit()
            test = test.WithTensors(train.TensorRepresentations())
        """
        return self._with_source(fit_source(self._source))

    def Map(self, function: RowFunction) -> Self:
        """Returns a source whose tensors are what a function makes of each row's tensors.

        The Loader, `TFDataset`, `NumpyBatches`, `TorchDataset` and `Rows` give the results, stacked
        in their own dtypes. Every row must give the dtypes and shapes that the first gives. To find
        those, the function is first tried on a few rows. RecordBatches stay as they are.

        Args:
            function: Takes a dict of one row's NumPy tensors, and a `numpy.random.Generator` that
                depends only on the seed, the epoch and the row. It returns a dict of numbers,
                strings or arrays, and is called on many threads.

        Raises:
            TypeError: If it is not callable.

        Example:
            io.Map(lambda row, rng: {**row, "image": row["image"] * rng.uniform(0.8, 1.2)})
        """
        if not callable(function):
            raise TypeError(f"Map takes a function of a row and a Generator, not {function!r}")
        earlier = self._source.row_map
        row_map = RowMap((function,)) if earlier is None else earlier.then(function)
        return self._with_source(replace(self._source, row_map=row_map))

    def Project(self, tensor_names: Sequence[str]) -> Self:
        """Returns the same source with only some tensors. It reads only their columns.

        Args:
            tensor_names: Keys of `TensorRepresentations()`. After `Map`, names of its results, for
                which all of its input is still read.

        Raises:
            SchemaError: If a name is not a tensor's.

        Example:
            io.Project(["fare", "tips"]).TFDataset(batch_size=256)
        """
        if (row_map := self._source.row_map) is None:
            return super().Project(tensor_names)
        kept = tuple(check_tensor_names(tensor_names, self._make_plan().specs))
        source = replace(self._source, row_map=replace(row_map, kept=kept))
        assert self._map_trial is not None  # making the plan has set it
        return self._with_source(source, self._map_trial.project(kept))

    def _change(self, change: Callable[[Source], Source]) -> Self:
        return self._with_source(self._source.map_parts(change))

    # What is known of the rows.

    def NumRows(self) -> int:
        """Returns the number of rows, from footers, framing or running filters, and caches it.

        Raises:
            DataError: If a file is too damaged to count.
        """
        return self._source.scannable.count_rows()

    def SaveRowCounts(self) -> None:
        """Counts the rows, and stores the counts with the files for later programs to use.

        Raises:
            ValueError: If the source skips damaged records, or is a table in memory.
        """
        parts = self._source.list_parts()
        if any(map(get_skips, parts)):
            raise ValueError('counts with on_corrupt="skip" would not hold for other readers')
        for part in parts:
            source = (get_episodes(part) or part).without_clauses()
            try:
                catalog = source.catalog
            except sidecar.LostRows:  # which this call accepts
                assert source.files is not None
                catalog = Catalog.of(source.files.files, source.shaping)
            sidecar.save_counts(dict(zip(catalog.files, catalog.counts(), strict=True)))

    def Skipped(self) -> Skipped:
        """Returns what `on_corrupt="skip"` has left out in this process, projections included."""
        return add_up(filter(None, map(get_skips, self._source.list_parts())))

    def ClassNames(self, name: str) -> list[str]:
        """Returns the names of a label's classes, in the order of their numbers.

        Args:
            name: The label's column, in a folder of TensorFlow Datasets, a folder of images, or
                files that Hugging Face wrote.

        Raises:
            SchemaError: If the files do not state that this column is a label.

        Example:
            io.ClassNames("label")[row["label"]]
        """
        return find_class_names(self._source, name)

    def __repr__(self) -> str:
        return summarize(type(self).__name__, self._source)


def with_source(io: FileTFXIO, source: Source) -> FileTFXIO:
    """Returns a copy of a source of files, with another Source."""
    return io._with_source(source)  # noqa: SLF001
