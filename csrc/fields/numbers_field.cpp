#include "fields/numbers_field.h"

#include <string>

#include "codecs/numbers.h"
#include "formats/assembled.h"

namespace turboloader {

void NumbersField::load(uint64_t index, Key /*key*/, Workspace& workspace,
                        const Allocate& allocate) const {
  const OpenSample sample(*reader_, index, workspace);
  const Shape& shape = sample.spec().shape;
  DType type = sample.spec().dtype;
  const size_t count =
      checked_size("sample", sample.spec().bytes(), workspace.max_bytes) / size_of(type);
  uint8_t* const out = allocate({float_type_, shape});
  // Floats are read into their place, and stay there.
  uint8_t* const floats =
      float_type_ == DType::kFloat32 ? out : workspace.planes.reserve(count * sizeof(float));
  uint8_t* values =
      type == DType::kFloat32 ? floats : workspace.pixels.reserve(count * size_of(type));
  sample.read(nullptr, values);
  workspace.charge(kDecode);

  const auto normalize = active_kernels().normalize_wide;
  if (type == DType::kUint8 || !is_pixel_type(type)) {
    cast(type, std::exchange(values, floats), count, DType::kFloat32, floats);
    if (std::exchange(type, DType::kFloat32) == DType::kUint8)
      normalize(type, floats, count, 0, 255, type, floats);
  }
  const auto channels = static_cast<size_t>(axis_ < shape.size() ? shape[axis_] : 1);
  const auto inner = static_cast<ptrdiff_t>(std::min(axis_ + 1, shape.size()));
  const auto run = static_cast<size_t>(product({shape.begin() + inner, shape.end()}));
  for (const auto& [mean, deviation] : steps_) {
    if (!mean.fits(channels) || !deviation.fits(channels)) {
      throw DataError("Normalize needs one value, or one for each of the " +
                      std::to_string(channels) +
                      " items along the first axis of a row; the shape is " + to_string(shape));
    }
    const bool is_last = &mean == &steps_.back().mean;
    const DType made = is_last ? float_type_ : DType::kFloat32;
    uint8_t* const to = is_last ? out : floats;
    const size_t step = mean.fits(1) && deviation.fits(1) ? count : run;
    for (size_t at = 0, channel = 0; at < count; at += step, channel = (channel + 1) % channels) {
      normalize(type, values + at * size_of(type), step, mean[channel], deviation[channel], made,
                to + at * size_of(made));
    }
    values = to;
    type = made;
  }
  workspace.charge(kTransform);
}

}  // namespace turboloader
