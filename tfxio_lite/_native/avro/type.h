// How the values of an Avro schema lie in a block, and which of them are wanted.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace tfxio {

// Each comment gives the bytes in a block, and then the Arrow layout that they are decoded to.
// Python describes the other Avro types in these terms: a float is a kFixed of four bytes, and a
// map a kArray of records.
enum class AvroKind : uint8_t {
  kNull,         // none; null
  kBoolean,      // a byte; a bit
  kInt,          // a zigzag varint; int32
  kLong,         // a zigzag varint; int64
  kFixed,        // `size` bytes; the same
  kBytes,        // a run; large_binary
  kString,       // a run; large_string
  kDecimal,      // a run with a big-endian integer; decimal128, or decimal256 above 38 digits
  kDecimalText,  // the same; large_string
  kEnum,         // the index of a symbol; large_string
  kArray,        // counted groups of its one child; large_list
  kRecord,       // its children in turn; struct
  kOptional,     // the index of a branch, and its value; that of its one child, with nulls
  kUnion,        // the same; a struct, in which all children but one are null
  kTooDeep,      // a record nested in itself more often than is read; null. A value is an error.
};

struct AvroType {
  static constexpr int64_t kCounted = -1;  // a `size`: each run of bytes starts with its length
  static constexpr int kNullBranch = -1;

  AvroKind kind = AvroKind::kNull;
  bool is_wanted = true;  // if not, its values are passed over, and its parent lacks the field
  int64_t size = kCounted;
  int precision = 0;
  int scale = 0;
  std::vector<std::string> symbols;  // of an enum. kTooDeep has the record's name here.
  std::vector<int> branches;         // for each index of a union, a child's or kNullBranch
  std::vector<AvroType> children;
};

}  // namespace tfxio
