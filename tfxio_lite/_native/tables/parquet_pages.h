// Decodes a Parquet column of single strings, all of whose pages index its dictionary.
//
// It takes only what writers give by default. For anything else, damage included, it returns
// nothing, and the caller leaves the column to Arrow.
#pragma once

#include <optional>

#include "base/arrow_batch.h"

namespace tfxio {

struct ParquetPage {
  size_t start = 0, stop = 0;  // of its stored body, in the column's bytes
  size_t inflated_bytes = 0;
  size_t num_values = 0;        // with the nulls
  std::optional<uint32_t> crc;  // of the stored body

  // Only a data page of version 2 sets these. Its body starts with uncompressed definition levels.
  bool is_version_2 = false;
  size_t num_nulls = 0;
  size_t level_bytes = 0;
  bool is_compressed = true;  // whether the column's codec applies to the values after the levels
};

// Returns a column's dictionary page and then its data pages.
std::optional<std::vector<ParquetPage>> FindParquetPages(Span column);

// Returns a batch whose one column has int32 indices into strings with int32 offsets. `bodies` has
// each page's inflated bytes. The caller must bound `num_rows`, as a few bytes can hold any number.
std::optional<ExportedBatch> DecodeParquetStrings(const std::vector<ParquetPage>& pages,
                                                  const std::vector<Span>& bodies, size_t num_rows,
                                                  bool is_nullable);

}  // namespace tfxio
