#include "bindings/arrays.h"

#include <climits>

namespace turboloader::bindings {
namespace {

py::dtype numpy_type(DType type) {
  if (type != DType::kBfloat16) return py::dtype(info_of(type).name);
  py::list members;
  members.append(py::make_tuple("bfloat16", "uint16"));
  return py::dtype::from_args(members);
}

// The type is not looked up by its name, since NumPy would run Python code to make that.
DType type_of(const py::dtype& given) {
  for (size_t number = 0; number < static_cast<size_t>(DType::kBytes); ++number) {
    const auto type = static_cast<DType>(number);
    if (type != DType::kBfloat16 && info_of(type).kind == given.kind() &&
        size_of(type) == static_cast<size_t>(given.itemsize()) && given.byteorder() != '>') {
      return type;
    }
  }
  throw py::value_error("the core lacks the type of this array");
}

}  // namespace

DType dtype_named(const std::string& name) {
  for (size_t number = 0; number < kDTypes.size(); ++number) {
    if (name == kDTypes[number].name) return static_cast<DType>(number);
  }
  throw py::value_error("the core has no type named " + name);
}

py::object to_python(Array array) {
  if (array.spec.dtype != DType::kBytes) return to_numpy(std::move(array));
  return to_bytes(ArrayView{array.spec, array.data.get()}.bytes());
}

ArrayView view_of_value(const py::handle& value) {
  if (py::isinstance<py::bytes>(value)) return ArrayView::of(value.cast<Bytes>());
  if (!py::isinstance<py::array>(value)) throw py::type_error("expected bytes or an array");
  const auto array = py::reinterpret_borrow<py::array>(value);
  const DType type = type_of(array.dtype());
  if ((array.flags() & py::array::c_style) == 0) throw py::value_error("expected C order");
  return {{type, Shape(array.shape(), array.shape() + array.ndim())},
          static_cast<const uint8_t*>(array.data())};
}

py::array to_numpy(Array array) {
  using Owner = std::shared_ptr<uint8_t>;
  auto owner = std::make_unique<Owner>(std::move(array.data));
  const py::capsule base(owner.get(), [](void* held) { delete static_cast<Owner*>(held); });
  return {numpy_type(array.spec.dtype), array.spec.shape, owner.release()->get(), base};
}

ImageView view_of(const py::array& image, bool has_alpha, const FieldKind& kind) {
  if (image.ndim() == 3 && (image.flags() & py::array::c_style) != 0 && image.size() > 0 &&
      image.size() <= INT_MAX) {
    const Size size{static_cast<int>(image.shape(1)), static_cast<int>(image.shape(0))};
    for (size_t number = 0; number < static_cast<size_t>(DType::kComplex64); ++number) {
      const auto type = static_cast<DType>(number);
      if (!kind.accepts(type, image.shape(2)) || !image.dtype().equal(numpy_type(type))) continue;
      return ImageView::packed({size, static_cast<int>(image.shape(2)), type, has_alpha},
                               static_cast<const uint8_t*>(image.data()));
    }
  }
  throw py::value_error(
      "expected a contiguous H,W,C image of uint8, uint16, int16 or float32, with at least one "
      "and under 2**31 values");
}

}  // namespace turboloader::bindings
