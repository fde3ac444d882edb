#include "bindings/arrays.h"

#include <climits>

namespace turboloader::bindings {
namespace {

py::dtype numpy_type(DType type) {
  switch (type) {
    case DType::kUint8:
      return py::dtype::of<uint8_t>();
    case DType::kUint16:
      return py::dtype::of<uint16_t>();
    case DType::kInt16:
      return py::dtype::of<int16_t>();
    case DType::kFloat16:
      return py::dtype("float16");
    case DType::kFloat32:
      return py::dtype::of<float>();
    case DType::kBfloat16:
      break;
  }
  py::list members;
  members.append(py::make_tuple("bfloat16", "uint16"));
  return py::dtype::from_args(members);
}

}  // namespace

py::array to_numpy(Array array) {
  using Owner = std::shared_ptr<uint8_t>;
  auto owner = std::make_unique<Owner>(std::move(array.data));
  const py::capsule base(owner.get(), [](void* held) { delete static_cast<Owner*>(held); });
  return {numpy_type(array.spec.dtype), array.spec.shape, owner.release()->get(), base};
}

ImageView view_of(const py::array& image, bool has_alpha) {
  if (image.ndim() == 3 && (image.flags() & py::array::c_style) != 0 && image.size() > 0 &&
      image.size() <= INT_MAX) {
    const Size size{static_cast<int>(image.shape(1)), static_cast<int>(image.shape(0))};
    for (const DType type : {DType::kUint8, DType::kUint16, DType::kInt16, DType::kFloat32}) {
      if (!image.dtype().equal(numpy_type(type))) continue;
      return ImageView::packed({size, static_cast<int>(image.shape(2)), type, has_alpha},
                               static_cast<const uint8_t*>(image.data()));
    }
  }
  throw py::value_error(
      "expected a contiguous H,W,C image of uint8, uint16, int16 or float32, with at least one "
      "and under 2**31 values");
}

}  // namespace turboloader::bindings
