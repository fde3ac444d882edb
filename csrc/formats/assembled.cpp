#include "formats/assembled.h"

#include <array>
#include <numeric>

#include "base/strided_copy.h"
#include "codecs/numbers.h"

namespace turboloader {

OpenSample::OpenSample(const ColumnReader& reader, uint64_t index, ReadContext& context)
    : reader_(reader), index_(index), context_(context) {
  std::optional<ArraySpec> ahead = reader.spec_ahead(index);
  is_viewed_ = !ahead;
  whole_ = ahead ? ArrayView{std::move(*ahead), nullptr} : reader.view(index, context);
}

void OpenSample::read(const Box* part, uint8_t* out) const {
  if (!is_viewed_) {
    reader_.read(index_, part, out, context_);
    return;
  }
  const Box box = box_or_whole(part, spec().shape);
  const size_t item = size_of(spec().dtype);
  const Shape strides = c_strides(spec().shape, item);
  const uint64_t corner =
      std::inner_product(strides.begin(), strides.end(), box.start.begin(), uint64_t{0});
  copy_array(box.shape, item, whole_.data + corner, strides, out, c_strides(box.shape, item));
}

ArrayView Assembled::view(uint64_t index, ReadContext& context) const {
  BorrowedScratch memory(context);
  ArrayView value;
  const auto allocate = [&](const ArraySpec& spec) {
    uint8_t* out = memory->reserve(checked_size("sample", spec.bytes(), context.max_bytes));
    value = {spec, out};
    return out;
  };
  assemble(index, nullptr, allocate, context);
  memory.keep_as(context.converted);
  return value;
}

void Assembled::read(uint64_t index, const Box* part, uint8_t* out, ReadContext& context) const {
  assemble(index, part, [out](const ArraySpec& /*spec*/) { return out; }, context);
}

void Pad::fill(const ArraySpec& spec, uint8_t* out) const {
  std::array<uint8_t, 16> item{};
  cast(dtype_, data_of(bytes_), 1, spec.dtype, item.data());
  const size_t size = size_of(spec.dtype);
  copy_array({product(spec.shape)}, size, item.data(), {0}, out, {size});
}

double Pad::value() const {
  double number = 0;
  cast(dtype_, data_of(bytes_), 1, DType::kFloat64, reinterpret_cast<uint8_t*>(&number));
  return number;
}

}  // namespace turboloader
