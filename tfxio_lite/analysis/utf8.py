"""Tells which bytes values are UTF-8."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tfxio_lite.encoding.columns import get_offsets

# The well-formed byte sequences of the Unicode standard's table 3-7.
_UTF8 = (
    r"\A(?:[\x00-\x7f]|(?:[\xc2-\xdf]|\xe0[\xa0-\xbf]|\xed[\x80-\x9f]|(?:[\xe1-\xec\xee\xef]"
    r"|\xf0[\x90-\xbf]|[\xf1-\xf3][\x80-\xbf]|\xf4[\x80-\x8f])[\x80-\xbf])[\x80-\xbf])*\z"
)


def find_invalid_utf8(values: pa.Array) -> NDArray[np.bool_]:
    """Returns a boolean for each large_binary value, none of them null: true if it is no text."""
    offsets = get_offsets(values)
    data = np.frombuffer(values.buffers()[2] or b"", np.uint8)[offsets[0] : offsets[-1]]
    try:
        if data.max(initial=0) > 0x7F:
            values.cast(pa.large_string())  # much quicker, but it stops at the first
    except pa.ArrowInvalid:
        return ~np.asarray(pc.match_substring_regex(values, _UTF8))
    return np.zeros(len(values), np.bool_)
