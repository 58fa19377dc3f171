"""Checks the sizes of a Parquet column's minimums and maximums, in the footer's Thrift bytes.

pyarrow aborts the process when it is asked for a statistic that is shorter than its type, and has
no call that gives the size. The footer is serialized again for the check, so that every file has
the layout that Arrow writes. A pattern finds one column in that without parsing all the others.

In Thrift's compact protocol, a field starts with a byte whose high half is the step from the
previous field's number, and whose low half is the type. A zero byte ends a struct.
"""

import re

import pyarrow as pa
import pyarrow.parquet as pq

_VALUE_BYTES = {"BOOLEAN": 1, "INT32": 4, "INT64": 8, "FLOAT": 4, "DOUBLE": 8}

# The fields of a ColumnMetaData from its path to its statistics.
_SOUND_CHUNK = rb"""
    \x19\x18 %(name)s                               # a path of one name
    \x15 %(varint)s                                 # the codec
    (?: \x16 %(varint)s ){3}                        # the number of values, and two sizes
    (?: [\x16\x26] %(varint)s )+                    # the pages' offsets
    (?: [\x1c\x2c\x3c]                              # the statistics:
        (?: [\x18\x28\x38\x48\x58\x68] %(value)s    #   a minimum or a maximum
          | [\x16\x26\x36\x46\x56\x66] %(varint)s   #   a count
          | [\x11\x12\x21\x22]                      #   whether those are exact
        )* \x00
      | [\x00\x29\x39\x49]                          # or none: the end, or the list of encodings
    )
"""


def has_sound_statistics(footer: pq.FileMetaData, number: int) -> bool:
    """Tells whether every minimum and maximum of a top-level leaf has the size of its type.

    A footer with a field that the pattern does not know gives False too.
    """
    leaf = pq.ParquetSchema(footer).column(number)
    if leaf.physical_type == "BYTE_ARRAY":  # which may have any size
        return True
    size = _VALUE_BYTES[leaf.physical_type]
    name = leaf.name.encode()
    pattern = _SOUND_CHUNK % {
        b"name": re.escape(_encode_varint(len(name)) + name),
        b"varint": rb"[\x80-\xff]*[\x00-\x7f]",
        b"value": re.escape(_encode_varint(size)) + b".{%d}" % size,
    }
    serialized = pa.BufferOutputStream()
    footer.write_metadata_file(serialized)
    found = re.findall(pattern, serialized.getvalue().to_pybytes(), re.VERBOSE | re.DOTALL)
    return bool(len(found) == footer.num_row_groups)


def _encode_varint(number: int) -> bytes:
    if number < 0x80:
        return bytes([number])
    return bytes([number & 0x7F | 0x80]) + _encode_varint(number >> 7)
