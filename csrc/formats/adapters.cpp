#include "formats/adapters.h"

#include <algorithm>
#include <array>

#include "codecs/npy.h"
#include "codecs/numbers.h"

namespace turboloader {
namespace {

Shape reshape(const Shape& stored, const std::vector<int64_t>& wanted) {
  const uint64_t count = product(stored);
  Shape shape(wanted.begin(), wanted.end());
  if (const auto open = std::find(shape.begin(), shape.end(), UINT64_MAX); open != shape.end()) {
    *open = 1;
    *open = count / std::max<uint64_t>(product(shape), 1);
  }
  if (product(shape) != count) {
    throw DataError("it has " + std::to_string(count) + " values, which do not make the shape " +
                    to_string(wanted));
  }
  return shape;
}

}  // namespace

ArrayView Redirected::view(uint64_t index, ReadContext& context) const {
  const auto [reader, at] = target(index);
  return reader.view(at, context);
}

StoredBytes Redirected::open_bytes(uint64_t index, ReadContext& context) const {
  const auto [reader, at] = target(index);
  return reader.open_bytes(at, context);
}

std::optional<ArraySpec> Redirected::spec_ahead(uint64_t index) const {
  const auto [reader, at] = target(index);
  return reader.spec_ahead(at);
}

void Redirected::read(uint64_t index, const Box* part, uint8_t* out, ReadContext& context) const {
  const auto [reader, at] = target(index);
  reader.read(at, part, out, context);
}

void Redirected::read_ahead(uint64_t index, ReadContext& context) const {
  const auto [reader, at] = target(index);
  reader.read_ahead(at, context);
}

uint64_t Redirected::count_frames(uint64_t index) const {
  const auto [reader, at] = target(index);
  return reader.count_frames(at);
}

Frame Redirected::view_frame(uint64_t index, uint64_t number, ReadContext& context) const {
  const auto [reader, at] = target(index);
  return reader.view_frame(at, number, context);
}

void Redirected::read_part_ahead(uint64_t index, const Box& part, ReadContext& context) const {
  const auto [reader, at] = target(index);
  reader.read_part_ahead(at, part, context);
}

void Redirected::prefetch(uint64_t index, ReadContext& context) const {
  const auto [reader, at] = target(index);
  reader.prefetch(at, context);
}

Chained::Chained(std::vector<ColumnReaderPtr> parts) : parts_(std::move(parts)) {
  for (const ColumnReaderPtr& part : parts_) partition_.add(part->size());
}

std::pair<const ColumnReader&, uint64_t> Chained::target(uint64_t index) const {
  const Partition::Position place = partition_.find(index);
  return {*parts_.at(place.part), place.offset};
}

std::optional<ArraySpec> Chained::gather_spec() const {
  std::optional<ArraySpec> spec = parts_.empty() ? std::nullopt : parts_[0]->gather_spec();
  const auto agrees = [&](const ColumnReaderPtr& part) { return part->gather_spec() == spec; };
  return std::all_of(parts_.begin(), parts_.end(), agrees) ? spec : std::nullopt;
}

void Chained::gather(SampleList samples, size_t bytes, uint8_t* out, ReadContext& context) const {
  std::array<uint64_t, SampleList::kMaxCount> own;  // NOLINT: only `count` items are used
  size_t count = 0;
  size_t part = 0;
  const auto flush = [&] {
    if (count > 0) parts_.at(part)->gather({own.data(), count}, bytes, out, context);
    out += std::exchange(count, 0) * bytes;
  };
  for (const uint64_t index : samples) {
    const Partition::Position place = partition_.find(index);
    if (place.part != part) flush();
    part = place.part;
    own[count++] = place.offset;
  }
  flush();
}

Selected::Selected(ColumnReaderPtr reader, std::shared_ptr<const Selection> selection)
    : reader_(std::move(reader)), selection_(std::move(selection)) {}

std::pair<const ColumnReader&, uint64_t> Selected::target(uint64_t index) const {
  const std::vector<uint64_t>& table = selection_->table;
  const uint64_t at = table.empty() ? selection_->first + index : table.at(index);
  if (at >= reader_->size()) throw std::out_of_range("a subset's index is out of range");
  return {*reader_, at};
}

void Selected::gather(SampleList samples, size_t bytes, uint8_t* out, ReadContext& context) const {
  std::array<uint64_t, SampleList::kMaxCount> own;  // NOLINT: only `count` items are used
  std::transform(samples.begin(), samples.end(), own.begin(),
                 [this](uint64_t index) { return Selected::target(index).second; });
  reader_->gather({own.data(), samples.count}, bytes, out, context);
}

const WithBadSamples::BadSample* WithBadSamples::find(uint64_t index) const {
  const auto found = std::partition_point(
      bad_.begin(), bad_.end(), [&](const BadSample& each) { return each.index < index; });
  return found != bad_.end() && found->index == index ? &*found : nullptr;
}

void WithBadSamples::check(uint64_t index) const {
  if (const BadSample* bad = find(index)) throw DataError(causes_.at(bad->cause));
}

ArrayView WithBadSamples::view(uint64_t index, ReadContext& context) const {
  check(index);
  return reader_->view(index, context);
}

void WithBadSamples::read(uint64_t index, const Box* part, uint8_t* out,
                          ReadContext& context) const {
  check(index);
  reader_->read(index, part, out, context);
}

void WithBadSamples::gather(SampleList samples, size_t bytes, uint8_t* out,
                            ReadContext& context) const {
  for (const uint64_t index : samples) check(index);
  reader_->gather(samples, bytes, out, context);
}

ArrayView NpyReader::view(uint64_t index, ReadContext& context) const {
  return decode_npy(files_->view(index, context).bytes(), context.value);
}

ArrayView Converted::view(uint64_t index, ReadContext& context) const {
  ArrayView value = reader_->view(index, context);
  if (conversion_.dtype) value = retype(std::move(value), *conversion_.dtype, context);
  if (conversion_.shape) value.spec.shape = reshape(value.spec.shape, *conversion_.shape);
  return value;
}

ArrayView Converted::retype(ArrayView value, DType dtype, ReadContext& context) const {
  const Bytes stored = value.bytes();
  if (value.spec.dtype != DType::kBytes) {
    const DType from = std::exchange(value.spec.dtype, dtype);
    BorrowedScratch memory(context);
    uint8_t* out = memory->reserve(checked_size("value", value.spec.bytes(), context.max_bytes));
    cast(from, value.data, stored.size() / size_of(from), dtype, out);
    memory.keep_as(context.converted);
    value.data = out;
    return value;
  }
  if (stored.size() % size_of(dtype) != 0) {
    throw DataError("its " + std::to_string(stored.size()) + " bytes are no whole number of " +
                    info_of(dtype).name + " values");
  }
  value.spec = {dtype, {stored.size() / size_of(dtype)}};
  if (conversion_.big_endian) {
    uint8_t* out = context.converted.reserve(stored.size());
    copy_bytes(stored.data(), stored.size(), out);
    swap_byte_order(dtype, out, stored.size());
    value.data = out;
  }
  return value;
}

std::optional<ArraySpec> Converted::spec_ahead(uint64_t index) const {
  return retyped(reader_->spec_ahead(index));
}

std::optional<ArraySpec> Converted::retyped(std::optional<ArraySpec> spec) const {
  if (!spec || spec->dtype == DType::kBytes || conversion_.shape) return std::nullopt;
  spec->dtype = conversion_.dtype.value_or(spec->dtype);
  return spec;
}

void Converted::read(uint64_t index, const Box* part, uint8_t* out, ReadContext& context) const {
  ArraySpec spec = reader_->spec_ahead(index).value();  // NOLINT: the caller has seen to it
  if (part != nullptr) spec.shape = part->shape;
  const size_t bytes = checked_size("value", spec.bytes(), context.max_stored_bytes());
  BorrowedScratch memory(context);
  uint8_t* stored = memory->reserve(bytes);
  reader_->read(index, part, stored, context);
  cast(spec.dtype, stored, bytes / size_of(spec.dtype), conversion_.dtype.value_or(spec.dtype),
       out);
}

void Converted::gather(SampleList samples, size_t /*bytes*/, uint8_t* out,
                       ReadContext& context) const {
  const ArraySpec& spec = stored_spec_.value();  // NOLINT: the caller has seen to it
  const size_t bytes = checked_size("value", spec.bytes(), context.max_stored_bytes());
  BorrowedScratch memory(context);
  uint8_t* stored = memory->reserve(bytes * samples.count);
  reader_->gather(samples, bytes, stored, context);
  cast(spec.dtype, stored, bytes / size_of(spec.dtype) * samples.count,
       conversion_.dtype.value_or(spec.dtype), out);
}

ArrayView CodePoints::view(uint64_t index, ReadContext& context) const {
  ArrayView value = reader_->view(index, context);
  const Bytes bytes = value.bytes();
  for (size_t at = 0; at < bytes.size(); at += 4) {
    if (read_integer(bytes.substr(at, 4), big_endian_) > 0x10ffff) {
      throw DataError("expected text, but its character " + std::to_string(at / 4) + " is none");
    }
  }
  return value;
}

ArrayView Indices::view(uint64_t index, ReadContext& context) const {
  context.marks.set(kFallback);
  uint8_t* out = context.value.reserve(sizeof(index));
  std::memcpy(out, &index, sizeof(index));
  return {{DType::kInt64, {}}, out};
}

}  // namespace turboloader
