#include <pybind11/native_enum.h>
#include <pybind11/stl.h>

#include "bindings/arrays.h"
#include "bindings/module.h"
#include "engine/image_field.h"

namespace turboloader::bindings {
namespace {

using namespace py::literals;

void bind_enums(py::module_& module) {
  py::native_enum<DType>(module, "FloatType", "enum.Enum")
      .value("float32", DType::kFloat32)
      .value("float16", DType::kFloat16)
      .value("bfloat16", DType::kBfloat16)
      .finalize();
  py::native_enum<Layout>(module, "Layout", "enum.Enum")
      .value("planar", Layout::kPlanar)
      .value("interleaved", Layout::kInterleaved)
      .finalize();
  py::native_enum<Interpolation>(module, "Interpolation", "enum.Enum")
      .value("nearest", Interpolation::kNearest)
      .value("bilinear", Interpolation::kBilinear)
      .value("bicubic", Interpolation::kBicubic)
      .finalize();
  py::native_enum<PadMode>(module, "PadMode", "enum.Enum")
      .value("constant", PadMode::kConstant)
      .value("edge", PadMode::kEdge)
      .value("reflect", PadMode::kReflect)
      .value("symmetric", PadMode::kSymmetric)
      .finalize();
}

// Binds a struct that Python builds from its members, in order.
template <class T, class... Members>
void bind_struct(py::module_& module, const char* name) {
  py::class_<T>(module, name).def(py::init<Members...>());
}

void bind_steps(py::module_& module) {
  using namespace steps;
  using Range = std::pair<double, double>;
  bind_struct<Size, int, int>(module, "Size");
  bind_struct<Margins, int, int, int, int>(module, "Margins");
  bind_struct<PerChannel, std::vector<float>>(module, "PerChannel");
  bind_struct<Border, PadMode, PerChannel>(module, "Border");
  bind_struct<Normalization, PerChannel, PerChannel>(module, "Normalization");

  bind_struct<Resize, Size, Interpolation>(module, "Resize");
  bind_struct<ResizeKeepingRatio, int, int, Interpolation>(module, "ResizeKeepingRatio");
  bind_struct<CenterCrop, Size>(module, "CenterCrop");
  bind_struct<RandomCrop, Size, Margins, bool, Border>(module, "RandomCrop");
  bind_struct<RandomResizedCrop, Size, Range, Range, Interpolation>(module, "RandomResizedCrop");
  bind_struct<RandomFlip, bool, double>(module, "RandomFlip");
  bind_struct<Pad, Margins, Border>(module, "Pad");
  bind_struct<ToTensor>(module, "ToTensor");
  bind_struct<steps::Normalize, Normalization>(module, "Normalize");
}

py::array apply(const Pipeline& pipeline, const py::array& image, bool has_alpha, uint64_t key) {
  const ImageView view = view_of(image, has_alpha);
  Array result;
  {
    const WithoutGil released;
    thread_local Runner runner;
    const Rect region = runner.prepare(pipeline.plan(view, {key}, PTRDIFF_MAX));
    result = Array::allocate(output_spec(runner.plan()));
    runner.run(view.crop(region), result.data.get());
  }
  return to_numpy(std::move(result));
}

}  // namespace

void bind_transforms(py::module_& module) {
  bind_enums(module);
  bind_steps(module);
  py::class_<Pipeline>(module, "Pipeline")
      .def(py::init<std::vector<Step>, DType, Layout, uint64_t>(), "steps"_a, "float_type"_a,
           "layout"_a, "first_random_step"_a)
      .def_property_readonly("random_steps", &Pipeline::random_steps)
      .def("apply", apply, "image"_a, "has_alpha"_a, "key"_a);
}

}  // namespace turboloader::bindings
