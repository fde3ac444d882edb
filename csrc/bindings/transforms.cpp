#include <pybind11/native_enum.h>
#include <pybind11/stl.h>

#include "bindings/arrays.h"
#include "bindings/module.h"
#include "fields/image_field.h"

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
      .value("lanczos", Interpolation::kLanczos)
      .value("box", Interpolation::kBox)
      .value("hamming", Interpolation::kHamming)
      .finalize();
  py::native_enum<MaskHandling>(module, "MaskHandling", "enum.Enum")
      .value("none", MaskHandling::kNone)
      .value("as_stored", MaskHandling::kAsStored)
      .value("widened", MaskHandling::kWidened)
      .value("instances", MaskHandling::kInstances)
      .finalize();
  using steps::Adjustment;
  py::native_enum<Adjustment>(module, "Adjustment", "enum.Enum")
      .value("brightness", Adjustment::kBrightness)
      .value("contrast", Adjustment::kContrast)
      .value("saturation", Adjustment::kSaturation)
      .value("sharpness", Adjustment::kSharpness)
      .value("hue", Adjustment::kHue)
      .value("solarize", Adjustment::kSolarize)
      .value("posterize", Adjustment::kPosterize)
      .value("autocontrast", Adjustment::kAutocontrast)
      .value("equalize", Adjustment::kEqualize)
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
  using Center = std::optional<Point>;
  bind_struct<Size, int, int>(module, "Size");
  bind_struct<Margins, int, int, int, int>(module, "Margins");
  bind_struct<PerChannel, std::vector<float>>(module, "PerChannel");
  bind_struct<Border, PadMode, PerChannel, double>(module, "Border");
  bind_struct<Normalization, PerChannel, PerChannel>(module, "Normalization");

  bind_struct<Resize, Size, Interpolation>(module, "Resize");
  bind_struct<ResizeRegion, Size, Interpolation, Bounds, std::optional<bool>>(module,
                                                                              "ResizeRegion");
  bind_struct<ResizeKeepingRatio, int, int, Interpolation>(module, "ResizeKeepingRatio");
  bind_struct<CenterCrop, Size>(module, "CenterCrop");
  bind_struct<RandomCrop, Size, Margins, bool, Border>(module, "RandomCrop");
  bind_struct<RandomResizedCrop, Size, Range, Range, Interpolation>(module, "RandomResizedCrop");
  bind_struct<RandomFlip, bool, double>(module, "RandomFlip");
  bind_struct<Pad, Margins, Border>(module, "Pad");
  bind_struct<RandomResize, int, int, Interpolation>(module, "RandomResize");
  bind_struct<RandomShortestSize, std::vector<int>, int, Interpolation>(module,
                                                                        "RandomShortestSize");
  bind_struct<ScaleJitter, Size, Range, Interpolation>(module, "ScaleJitter");
  bind_struct<LetterBox, Size, Size, Point, Interpolation, Border>(module, "LetterBox");
  bind_struct<RandomZoomOut, Range, Border>(module, "RandomZoomOut");

  bind_struct<RandomIoUCrop, Range, Range, std::vector<double>, int>(module, "RandomIoUCrop");
  bind_struct<SanitizeBoxes, double, double>(module, "SanitizeBoxes");
  bind_struct<ClampBoxes>(module, "ClampBoxes");

  bind_struct<RandomRotation, Range, bool, Center, Interpolation, Border>(module, "RandomRotation");
  bind_struct<RandomAffine, Range, Point, Range, Range, Range, Center, Interpolation, Border>(
      module, "RandomAffine");
  bind_struct<RandomPerspective, double, Interpolation, Border>(module, "RandomPerspective");
  bind_struct<ExactWarp, Homography, Size, Interpolation, Border>(module, "ExactWarp");
  bind_struct<Shear, Point, Interpolation, Border>(module, "Shear");
  bind_struct<Shift, Point, bool, Border>(module, "Shift");

  bind_struct<Adjust, Adjustment, Range>(module, "Adjust");
  bind_struct<MapLevels, LevelTable>(module, "MapLevels");
  bind_struct<Grayscale, int>(module, "Grayscale");
  bind_struct<PermuteColors, std::array<uint8_t, 3>>(module, "PermuteColors");
  bind_struct<GridMask, int, int, double, PerChannel>(module, "GridMask");
  bind_struct<GaussianBlur, Size, Range>(module, "GaussianBlur");
  bind_struct<GaussianNoise, float, float, bool>(module, "GaussianNoise");
  bind_struct<RandomErase, Range, Range, std::optional<PerChannel>>(module, "RandomErase");
  bind_struct<ToTensor>(module, "ToTensor");
  bind_struct<steps::Normalize, Normalization>(module, "Normalize");
}

void bind_containers(py::module_& module) {
  using namespace steps;
  using Each = std::vector<std::vector<Step>>;
  const auto share = [](Each each) {
    return std::make_shared<Branches>(Branches{std::move(each)});
  };
  py::class_<Choice>(module, "Choice")
      .def(py::init([=](Each branches, std::vector<double> weights) {
        if (branches.empty() || branches.size() != weights.size()) {
          throw py::value_error("expected a weight for each of one or more branches");
        }
        return Choice{share(std::move(branches)), std::move(weights)};
      }))
      .def("pick", [](const Choice& choice, uint64_t key) {
        const auto [branch, inner] = choice.pick(Draws({key}));
        return std::pair{branch, inner.value};
      });
  py::class_<Shuffle>(module, "Shuffle").def(py::init([=](Each branches) {
    return Shuffle{share(std::move(branches))};
  }));
  py::class_<BeginView>(module, "BeginView")
      .def(py::init<uint64_t>())
      .def("own", [](const BeginView& view, uint64_t key) { return view.own({key}).value; });
}

// pybind11 would try a conversion to each alternative in turn, at microseconds for each. Deferred
// images build a pipeline for every sample.
template <size_t kIndex = 0>
Step to_step(py::handle object) {
  if constexpr (kIndex == std::variant_size_v<Step>) {
    throw py::type_error("expected a step");
  } else {
    using Kind = std::variant_alternative_t<kIndex, Step>;
    return py::isinstance<Kind>(object) ? object.cast<Kind>() : to_step<kIndex + 1>(object);
  }
}

Pipeline make_pipeline(const py::iterable& steps, DType float_type, Layout layout,
                       uint64_t first_random_step, MaskHandling masks) {
  Pipeline pipeline{{}, float_type, layout, first_random_step, masks};
  for (const py::handle step : steps) pipeline.steps.push_back(to_step(step));
  return pipeline;
}

py::array apply(const Pipeline& pipeline, const py::array& image, bool has_alpha, uint64_t key) {
  const ImageView view = view_of(image, has_alpha, kind_of(pipeline.masks));
  Array result;
  {
    const WithoutGil released;
    thread_local Runner runner;
    const Rect region = runner.prepare(pipeline.plan(view, {Key{key}}, PTRDIFF_MAX));
    result = Array::allocate(runner.plan().output_spec());
    runner.run(view.crop(region), result.data.get());
  }
  return to_numpy(std::move(result));
}

}  // namespace

void bind_transforms(py::module_& module) {
  bind_enums(module);
  bind_steps(module);
  bind_containers(module);
  py::class_<Pipeline>(module, "Pipeline")
      .def(py::init(&make_pipeline), "steps"_a, "float_type"_a, "layout"_a, "first_random_step"_a,
           "masks"_a)
      .def_property_readonly("random_steps", &Pipeline::random_steps)
      .def("apply", apply, "image"_a, "has_alpha"_a, "key"_a);
}

}  // namespace turboloader::bindings
