#include "base/arrow_batch.h"

#include <algorithm>
#include <atomic>
#include <deque>

namespace tfxio {

// All the memory of one batch. It deletes itself when the last of its arrays is released.
struct BatchBuilder::Storage {
  struct Node {
    ArrowArray array;
    const void* buffers[3];
    ArrowArray* only_child;
  };

  Node& AddNode(size_t length, int64_t n_buffers) {
    Node& node = nodes.emplace_back();
    node.array.length = static_cast<int64_t>(length);
    node.array.n_buffers = n_buffers;
    node.array.buffers = node.buffers;
    node.array.release = Release;
    node.array.private_data = this;
    return node;
  }

  static void Release(ArrowArray* array) {
    for (int64_t i = 0; i < array->n_children; ++i) {
      ArrowArray* child = array->children[i];
      if (child->release) child->release(child);
    }
    if (array->dictionary && array->dictionary->release) {
      array->dictionary->release(array->dictionary);
    }
    array->release = nullptr;
    auto* storage = static_cast<Storage*>(array->private_data);
    if (--storage->unreleased == 0) delete storage;
  }

  std::deque<Node> nodes;
  std::deque<std::vector<ArrowArray*>> fields;
  std::vector<Buffer> large;
  Buffer block;  // holds all small buffers, so that a batch costs a few allocations
  std::shared_ptr<const void> owner;
  std::atomic<size_t> unreleased{0};
};

BatchBuilder::BatchBuilder() : storage_(std::make_unique<Storage>()) {}
BatchBuilder::~BatchBuilder() = default;

ArrowArray* BatchBuilder::AddNullArray(size_t length) {
  ArrowArray* array = &storage_->AddNode(length, 0).array;
  array->null_count = array->length;
  return array;
}

ArrowArray* BatchBuilder::AddValues(size_t length, Buffer* offsets, Buffer& data) {
  ArrowArray* array = AddBorrowedValues(length, offsets, nullptr);
  Keep(data, &array->buffers[array->n_buffers - 1]);
  return array;
}

ArrowArray* BatchBuilder::AddBorrowedValues(size_t length, Buffer* offsets, const void* data) {
  ArrowArray* array = &storage_->AddNode(length, offsets ? 3 : 2).array;
  if (offsets) Keep(*offsets, &array->buffers[1]);
  array->buffers[array->n_buffers - 1] = data;
  return array;
}

ArrowArray* BatchBuilder::AddLists(Lists& lists, ArrowArray* items) {
  Storage::Node& node = storage_->AddNode(lists.length, 2);
  node.only_child = items;
  node.array.children = &node.only_child;
  node.array.n_children = 1;
  SetNulls(&node.array, lists.nulls);
  if (lists.all_single) {
    longest_single_ = std::max(longest_single_, lists.length);
    single_offsets_.push_back(&node.buffers[1]);
  } else {
    Keep(lists.offsets, &node.buffers[1]);
  }
  return &node.array;
}

ArrowArray* BatchBuilder::AddStructs(size_t length, std::vector<ArrowArray*> fields) {
  ArrowArray* array = &storage_->AddNode(length, 1).array;
  array->n_children = static_cast<int64_t>(fields.size());
  array->children = storage_->fields.emplace_back(std::move(fields)).data();
  return array;
}

void BatchBuilder::SetNulls(ArrowArray* array, Nulls& nulls) {
  if (!nulls.count) return;
  array->null_count = static_cast<int64_t>(nulls.count);
  Buffer& bits = nulls.bits;
  bits.PadWithZeros(static_cast<size_t>(array->length) / 8 + 1);
  for (size_t i = 0; i < bits.size(); ++i) bits.data()[i] ^= 0xff;  // Arrow marks the valid ones
  Keep(bits, &array->buffers[0]);
}

void BatchBuilder::KeepAlive(std::shared_ptr<const void> owner) {
  storage_->owner = std::move(owner);
}

void BatchBuilder::Keep(Buffer& buffer, const void** slot) {
  if (buffer.size() >= kRecycledBytes) {
    *slot = storage_->large.emplace_back(buffer.Release()).data();
  } else {
    small_.emplace_back(&buffer, slot);
    small_bytes_ += Align(buffer.size());
  }
}

ExportedBatch BatchBuilder::Finish(size_t num_rows, std::vector<ArrowArray*> columns) {
  ArrowArray* root = AddStructs(num_rows, std::move(columns));
  uint8_t* next = storage_->block.Room(small_bytes_ + (longest_single_ + 1) * sizeof(int64_t));
  for (auto [buffer, slot] : small_) {
    if (buffer->size()) std::memcpy(next, buffer->data(), buffer->size());
    *slot = next;
    next += Align(buffer->size());
  }
  auto* counting = reinterpret_cast<int64_t*>(next);
  for (size_t i = 0; i <= longest_single_; ++i) counting[i] = static_cast<int64_t>(i);
  for (const void** slot : single_offsets_) *slot = counting;
  storage_->unreleased = storage_->nodes.size();
  static_cast<void>(storage_.release());  // the arrays own it from here on
  return ExportedBatch(*root);
}

}  // namespace tfxio
