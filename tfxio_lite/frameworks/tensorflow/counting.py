"""An iterator of tf.data that counts its elements for a Loader, also inside a tf.function.

The count cannot be part of the dataset: a user's later transformations would read ahead of it.
"""

import weakref
from typing import Any

from tfxio_lite.errors import require
from tfxio_lite.frameworks.meter import Meter, TrainerInput
from tfxio_lite.frameworks.tensorflow.kernel import tf
from tfxio_lite.scan.read import Position

_iterators = require("tensorflow.python.data.ops.iterator_ops", "tensorflow")
_variables = require("tensorflow.python.ops.resource_variable_ops", "tensorflow")

# By their ids, since a TypeSpec holds only plain data.
_counters: "weakref.WeakValueDictionary[int, tf.Variable]" = weakref.WeakValueDictionary()


def make_counter() -> tf.Variable:
    """Returns a variable that no strategy mirrors, for the elements that graphs take."""
    with tf.init_scope(), tf.device("CPU"):
        counter = _variables.ResourceVariable(0, dtype=tf.int64, trainable=False)
    _counters[id(counter)] = counter
    return counter


class _GraphIterator(_iterators.OwnedIterator):  # type: ignore[misc, name-defined]
    """Adds each element that a graph takes to a variable."""

    def __init__(self, counter: tf.Variable, *arguments: object, **keywords: object) -> None:
        self._counter = counter
        super().__init__(*arguments, **keywords)

    @property
    def _type_spec(self) -> "_Spec":
        return _Spec(self.element_spec, id(self._counter))

    def _next_internal(self) -> object:
        element = super()._next_internal()
        self._add(1)
        return element

    def get_next_as_optional(self) -> tf.experimental.Optional:
        optional = super().get_next_as_optional()
        self._add(tf.cast(optional.has_value(), tf.int64))
        return optional

    def _add(self, count: Any) -> None:
        self._counter.assign_add(count, read_value=False)


class _Spec(tf.data.IteratorSpec):  # type: ignore[misc]
    """Has a tf.function see a _GraphIterator."""

    def __init__(self, element_spec: object, counter_id: int) -> None:
        super().__init__(element_spec)
        self._counter_id = counter_id

    def _serialize(self) -> tuple[object, ...]:
        return self._element_spec, self._counter_id

    def _from_components(self, components: object) -> _GraphIterator:
        counter = _counters[self._counter_id]
        return _GraphIterator(counter, components=components, element_spec=self._element_spec)


class _IteratorMeter(Meter):
    """Counts the elements that are taken eagerly, and by graphs."""

    def __init__(self, source: TrainerInput, counter: tf.Variable) -> None:
        super().__init__(source)
        self._counter = counter
        self._counted = int(counter)

    def find_reached(self) -> Position:
        counted, self._counted = self._counted, int(self._counter)
        self.count += self._counted - counted
        return super().find_reached()


class CountingIterator(_GraphIterator):
    """Is the Loader's consumer from its first use on. Taking only one element is a look."""

    def __init__(self, dataset: tf.data.Dataset, source: TrainerInput, counter: tf.Variable):
        self._source = source
        self._meter: _IteratorMeter | None = None
        self._is_look = False
        super().__init__(counter, dataset)

    @property
    def _type_spec(self) -> _Spec:
        self._commit()
        return super()._type_spec

    def _next_internal(self) -> object:
        if not tf.executing_eagerly():
            self._commit()
            return super()._next_internal()
        meter = self._attach()
        try:
            element = _iterators.OwnedIterator._next_internal(self)  # noqa: SLF001
        except tf.errors.OutOfRangeError:
            self._end()
            raise
        except tf.errors.InvalidArgumentError:
            meter.count += 1  # a batch that cannot be made is still an element
            raise
        meter.count += 1
        if meter.count > 1:
            self._commit()
        elif self._is_look and not self._source.repeats:
            self._source.progress.next = meter.start
        return element

    def get_next_as_optional(self) -> tf.experimental.Optional:
        self._commit()
        optional = super().get_next_as_optional()
        if tf.executing_eagerly() and not optional.has_value():
            self._end()
        return optional

    def _restore_from_tensors(self, restored_tensors: object) -> object:
        """The checkpoint holds prefetched elements, and does not tell how many."""
        with tf.init_scope():
            meter = self._attach()
        self._is_look = False
        meter.source = self._source._replace(is_exact=False)
        meter.count += 1  # so that it no longer seems to be at its start
        return super()._restore_from_tensors(restored_tensors)

    def _attach(self) -> _IteratorMeter:
        if self._meter is None:
            progress = self._source.progress
            self._consumer_before = progress.consumer
            self._meter = progress.consumer = _IteratorMeter(self._source, self._counter)
            self._is_look = True
        return self._meter

    def _commit(self) -> None:
        if self._meter is None:
            with tf.init_scope():
                self._attach()
        if self._is_look and self._meter:
            self._is_look = False
            self._source.progress.commit(self._meter.start)
            if not self._meter.count:  # its scan has yet to take that start
                self._source.progress.next = self._meter.start

    def _end(self) -> None:
        meter = self._attach()
        if meter.count == meter.count_left():
            self._commit()
        meter.is_running, meter.has_ended = False, True

    def __del__(self) -> None:
        if not (meter := self._meter):
            return
        self._iterator_resource = None  # which stops its reading ahead
        meter.is_running = False
        progress = self._source.progress
        if self._is_look and progress.consumer is meter:
            progress.next, progress.consumer = meter.start, self._consumer_before
