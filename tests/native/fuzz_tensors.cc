// Decodes records, views the batch as a table's chunk, gathers its rows, and makes tensors of them.
#include <algorithm>
#include <numeric>
#include <random>

#include "check.h"
#include "records/decoder.h"
#include "tables/gather.h"
#include "tensors/plan.h"

namespace tfxio {
namespace {

using Layout = TensorPlan::Layout;
using Fill = std::vector<std::string>;

// The features, and then a struct of sequences with the same names.
enum Feature { kStrings, kFloats, kInts, kMoreInts, kSequences };
const FeatureSpecs kSpecs = {{"b", Kind::kBytes},
                             {"f", Kind::kFloat},
                             {"i", Kind::kInt},
                             {"a_name_of_more_than_16_bytes", Kind::kInt}};
const char* const kFormats[] = {"Z", "f", "l", "l"};
const Dtype kDtypes[] = {{'O', 8}, {'f', 4}, {'i', 8}, {'i', 8}};

// The type of a decoded array. `feature` says what its values are.
struct Schema : ArrowSchema {
  Schema(const ArrowArray& array, int64_t feature) : ArrowSchema{} {
    const bool is_struct = array.n_buffers == 1;
    format = is_struct ? "+s" : array.n_children ? "+L" : kFormats[feature];
    for (int64_t i = 0; i < array.n_children; ++i) {
      owned.push_back(std::make_unique<Schema>(*array.children[i], is_struct ? i : feature));
      pointers.push_back(owned.back().get());
    }
    n_children = array.n_children;
    children = pointers.data();
  }

  std::vector<std::unique_ptr<Schema>> owned;
  std::vector<ArrowSchema*> pointers;
};

// One item of a compact array, as text that is equal for equal items.
std::string Describe(const ArrowSchema& type, const ArrowArray& array, int64_t i) {
  if (array.null_count && !GetBit(array.buffers[0], i)) return "null";
  const std::string format = type.format;
  const auto* offsets = static_cast<const int64_t*>(array.buffers[array.n_buffers > 1]);
  const auto* data = static_cast<const char*>(array.buffers[array.n_buffers - 1]);
  if (format == "Z") return {data + offsets[i], data + offsets[i + 1]};
  if (format == "f") return {data + 4 * i, 4};
  if (format == "l") return {data + 8 * i, 8};
  std::string text = "[";
  for (int64_t field = 0; field < array.n_children; ++field) {
    const int64_t start = format == "+s" ? i : offsets[i];
    const int64_t stop = format == "+s" ? i + 1 : offsets[i + 1];
    for (int64_t item = start; item < stop; ++item) {
      text += Describe(*type.children[field], *array.children[field], item) + ",";
    }
  }
  return text + "]";
}

ColumnPlan PlanFeature(int feature) {
  return {{feature, ColumnPlan::kIntoLists}, kDtypes[feature]};
}

ColumnPlan PlanSequence(int feature) {
  return {{kSequences, feature, ColumnPlan::kIntoLists, ColumnPlan::kIntoLists}, kDtypes[feature]};
}

// The steps of a sequence as one level, as for the field of a struct.
ColumnPlan PlanJoined(int feature) {
  ColumnPlan plan = PlanSequence(feature);
  plan.path.back() = ColumnPlan::kIntoJoinedLists;
  return plan;
}

using Code = Instruction::Code;

template <typename T>
std::string ToBytes(const std::vector<T>& numbers) {
  return {reinterpret_cast<const char*>(numbers.data()), numbers.size() * sizeof(T)};
}

TensorPlan WithCast(TensorPlan plan, Dtype dtype) {
  plan.cast = dtype;
  const bool is_hashed = plan.columns[0].dtype.is_string() && !plan.decode;
  if (is_hashed) plan.instructions = {{Code::kHash, 'O', "", 100}};
  for (std::string& value : plan.fill) value.resize(dtype.bytes);
  return plan;
}

// Makes ids by every instruction that the column's type takes.
TensorPlan WithOps(TensorPlan plan) {
  static const auto vocabulary = [] {
    const std::string words = "a" + ToBytes<int64_t>({1}) + "more than eight bytes";
    const int64_t offsets[] = {0, 0, 1, 9, 30};
    Counter counter;
    counter.Add({reinterpret_cast<const uint8_t*>(words.data()), offsets, 4}, nullptr);
    return std::make_shared<Vocabulary>(std::move(counter.distinct));
  }();
  plan = WithCast(plan, {'i', 4});
  plan.instructions.clear();
  if (const char kind = plan.columns[0].dtype.kind; kind != 'f') {
    plan.instructions = {{Code::kLookUp, kind, "", 3, vocabulary},
                         {Code::kHash, 'i', "", 9},
                         {Code::kToFloat, 'i', ""}};
  }
  for (const Code code : {Code::kRoundIfFits, Code::kLog1p, Code::kClip, Code::kNormalize,
                          Code::kRound, Code::kBucketize}) {
    plan.instructions.push_back({code, 'f', ToBytes<double>({-1, 2})});
  }
  return plan;
}

TensorPlan Join(Layout layout, std::vector<TensorPlan> members) {
  TensorPlan plan{layout, {}, {}};
  plan.members = std::move(members);
  plan.cross_buckets = 7;
  plan.max_crossed = 1000;
  return plan;
}

void AddFeaturePlans(int feature, const Fill& fill, std::vector<TensorPlan>& plans) {
  const ColumnPlan values = PlanFeature(feature);
  const TensorPlan dense{Layout::kDense, {values}, {1}, fill, 100};
  const TensorPlan ragged{Layout::kRagged, {values}, {}};
  TensorPlan padded{Layout::kPadded, {PlanJoined(feature)}, {-1}, fill, 10000};
  padded.pad_left = true;
  padded.max_length = 3;
  TensorPlan grouped{Layout::kPadded, {values}, {2, 2}, fill, 10000, false, {2}};
  plans.insert(plans.end(), {WithOps(dense), WithOps(ragged), WithOps(padded), padded, grouped});
  plans.push_back({Layout::kDense, {values}, {2}, {fill[0], fill[0]}, 100});
  plans.push_back({Layout::kValues, {PlanJoined(feature)}, {}});
  plans.push_back(WithOps(plans.back()));
  plans.push_back(Join(Layout::kStack, {dense, grouped, dense}));
  plans.push_back(Join(Layout::kStack, {ragged, ragged}));
  plans.push_back(Join(Layout::kVarLenSparse, {WithOps(dense), WithOps(ragged)}));
  if (feature != kFloats) plans.push_back(Join(Layout::kRagged, {ragged, dense, ragged}));
}

void AddShapingPlans(int feature, const Fill& fill, std::vector<TensorPlan>& plans) {
  const ColumnPlan values = PlanFeature(feature), steps = PlanSequence(feature);
  for (const Layout layout : {Layout::kPadded, Layout::kMask}) {
    for (const int64_t length : {-1, 2}) {
      plans.push_back({layout, {values}, {length}, fill, 10000});
      plans.push_back({layout, {steps}, {2, length}, fill, 100});
      plans.push_back({layout, {steps}, {-1, length}, fill, 10000});
      plans.back().keep_last = true;
    }
  }
  plans.push_back({Layout::kPadded, {PlanJoined(feature)}, {3}, fill, 10000});
  plans.push_back({Layout::kDense, {PlanJoined(feature)}, {1}, fill, 100});
  plans.push_back({Layout::kVarLenSparse, {values}, {2}});
  plans.push_back({Layout::kSparse, {values}});
  for (const Dtype dtype : {Dtype{'b', 1}, {'i', 1}, {'u', 8}, {'i', 4}, {'f', 2}, {'f', 8}}) {
    plans.push_back(WithCast({Layout::kRagged, {steps}}, dtype));
    plans.push_back(WithCast({Layout::kDense, {values}, {1}, fill, 100}, dtype));
    plans.push_back(WithCast({Layout::kPadded, {values}, {3}, fill, 10000}, dtype));
  }
  if (feature == kStrings) {
    TensorPlan raw{Layout::kDense, {values}, {1}, {"xx"}, 100};
    raw.decode = Dtype{'f', 2};
    plans.push_back(raw);
    plans.push_back(WithCast(raw, {'i', 4}));
    raw.layout = Layout::kPadded;
    plans.push_back(raw);
    return;
  }
  const ColumnPlan ints = PlanFeature(kInts), more_ints = PlanFeature(kMoreInts);
  for (const Layout layout : {Layout::kDense, Layout::kSparse}) {
    plans.push_back({layout, {values, PlanJoined(kInts), more_ints, ints}, {1}, fill, 100});
    plans.back().is_vector = true;
    plans.back().zero = fill[0];
  }
}

std::vector<TensorPlan> MakePlans() {
  std::vector<TensorPlan> plans;
  for (const int feature : {kStrings, kFloats, kInts}) {
    const ColumnPlan values = PlanFeature(feature), steps = PlanSequence(feature);
    const Fill fill = {std::string(feature == kStrings ? 3 : kDtypes[feature].bytes, 'x')};
    plans.push_back({Layout::kDense, {values}, {1}});
    plans.push_back({Layout::kDense, {values}, {1}, fill, 10});
    plans.push_back({Layout::kDense, {values}, {2, 1}, fill, 100});
    plans.push_back({Layout::kDense, {steps}, {2, 1}, fill, 100});
    plans.push_back({Layout::kVarLenSparse, {values}});
    plans.push_back({Layout::kSparse, {values, PlanFeature(kInts)}, {-1}});
    plans.push_back(
        {Layout::kSparse, {values, PlanFeature(kInts), PlanFeature(kMoreInts)}, {9, 9}});
    plans.push_back({Layout::kRagged, {values}, {2}});
    plans.push_back({Layout::kRagged, {steps}, {}, {}, 0, false, {}, true});
    plans.push_back({Layout::kRagged, {values, PlanFeature(kMoreInts)}, {}, {}, 0, false, {1, 0}});
    plans.push_back({Layout::kRagged, {steps, PlanSequence(kMoreInts)}, {}, {}, 0, false, {0}});
    AddShapingPlans(feature, fill, plans);
    AddFeaturePlans(feature, fill, plans);
  }
  return plans;
}

void ReadPart(const Part& part) {
  const int64_t count =
      std::accumulate(part.shape.begin(), part.shape.end(), int64_t{1}, std::multiplies<>());
  CHECK(part.data && static_cast<size_t>(count) == part.count);
  CHECK(part.dtype.is_string() == (part.offsets != nullptr));
  if (part.offsets) {
    CHECK(part.offsets[0] == 0 && std::is_sorted(part.offsets, part.offsets + count + 1));
  }
  Buffer copy;  // the sanitizers check every byte that is copied
  copy.Append(part.data, part.CountDataBytes());
}

// Each plan runs by itself, so that one refusal does not keep the rows from the others. An input
// takes only one plan in thirteen, which keeps it quick.
void CheckPlans(const std::vector<Span>& rows, unsigned seed) {
  static const std::vector<TensorPlan> plans = MakePlans();
  const bool may_borrow = seed % 3;
  for (size_t i = seed % 13; i < plans.size(); i += 13) {
    const TensorPlan& plan = plans[i];
    try {
      const auto packet = RunPlan({plan}, Gather(rows.data(), rows.size(), may_borrow));
      for (const Part& part : packet->parts) ReadPart(part);
    } catch (const TensorError& error) {
      CHECK(error.row >= 0 && static_cast<size_t>(error.row) < rows.size());
      CHECK(error.column < std::max<size_t>(plan.columns.size(), 1));
    }
  }
}

// Decodes the records before the first that is malformed.
Decoded DecodeValid(const Records& input) {
  Decoder decoder({true, kSpecs, kSpecs, 20});
  for (size_t count = input.spans.size();;) {
    try {
      return decoder.Decode(input.spans.data(), count);
    } catch (const DecodeError& error) {
      count = error.row;
    }
  }
}

void CheckTensors(const Records& input, unsigned seed) {
  Decoded decoded = DecodeValid(input);
  const Schema schema(*decoded.root(), 0);
  std::vector<std::string> expected;
  for (int64_t i = 0; i < decoded.root()->length; ++i) {
    expected.push_back(Describe(schema, *decoded.root(), i));
  }
  if (expected.size() > 1 && seed % 2) {  // a slice
    decoded.root()->offset = 1;
    decoded.root()->length -= 1;
    expected.erase(expected.begin());
  }
  auto chunk = std::make_shared<TableChunk>(schema, std::move(decoded));
  const Buffer spans = chunk->MakeSpans();
  std::vector<Span> rows(spans.as<Span>(), spans.as<Span>() + expected.size());
  std::mt19937 random(seed);
  for (int round = 0; round < 2 && !rows.empty(); ++round) {
    if (round) std::shuffle(rows.begin(), rows.end(), random);
    const ExportedBatch batch = Gather(rows.data(), rows.size(), true);
    for (size_t i = 0; i < rows.size(); ++i) {
      const auto row = static_cast<size_t>(TableChunk::Resolve(rows[i]).second);
      CHECK(Describe(schema, *batch.root(), static_cast<int64_t>(i)) == expected[row]);
    }
    CheckPlans(rows, seed);
  }
  const ExportedBatch borrowed = GatherAll(*chunk, true);
  chunk.reset();  // the batch must keep it alive
  for (size_t i = 0; i < expected.size(); ++i) {
    CHECK(Describe(schema, *borrowed.root(), static_cast<int64_t>(i)) == expected[i]);
  }
}

}  // namespace
}  // namespace tfxio

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  tfxio::CheckTensors(Records(data, size), std::accumulate(data, data + size, 0u));
  return 0;
}
