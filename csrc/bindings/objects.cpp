#include <pybind11/native_enum.h>
#include <pybind11/stl.h>

#include "bindings/module.h"
#include "bindings/python.h"
#include "codecs/polygons.h"
#include "codecs/segmentation.h"
#include "fields/image_field.h"
#include "fields/object_fields.h"

namespace turboloader::bindings {

using namespace py::literals;

void bind_objects(py::module_& module) {
  py::native_enum<BoxFormat>(module, "BoxFormat", "enum.Enum")
      .value("xyxy", BoxFormat::kXyxy)
      .value("xywh", BoxFormat::kXywh)
      .value("cxcywh", BoxFormat::kCxcywh)
      .value("yxyx", BoxFormat::kYxyx)
      .finalize();
  py::native_enum<SegmentationRecord>(module, "SegmentationRecord", "enum.IntEnum")
      .value("object", SegmentationRecord::kObject)
      .value("polygon", SegmentationRecord::kPolygon)
      .value("runs", SegmentationRecord::kRuns)
      .value("coded_runs", SegmentationRecord::kCodedRuns)
      .finalize();
  module.def(
      "polygon_records",
      [](Bytes json) {
        const std::vector<int32_t> words = polygon_records(json);
        return py::bytes(reinterpret_cast<const char*>(words.data()),
                         words.size() * sizeof(int32_t));
      },
      "json"_a);

  py::class_<Coordinates>(module, "Coordinates")
      .def(py::init<std::vector<ColumnReaderPtr>, bool>(), "readers"_a, "is_normalized"_a);
  py::class_<StoredBoxes>(module, "StoredBoxes")
      .def(py::init<Coordinates, BoxFormat>(), "coordinates"_a, "format"_a);
  py::class_<Mosaic>(module, "Mosaic")
      .def(py::init<double, double, steps::LetterBox, uint64_t>(), "probability"_a, "scale"_a,
           "whole"_a, "dataset_size"_a);
  py::classh<JointPipeline>(module, "JointPipeline")
      .def(py::init<Pipeline, std::optional<Mosaic>, Pipeline, std::optional<StoredBoxes>,
                    std::shared_ptr<const Field>, ColumnReaderPtr>(),
           "steps"_a, "mosaic"_a, "after"_a, "boxes"_a, "image"_a, "expected_sizes"_a);

  py::classh<JointPixelField, Field>(module, "JointPixelField")
      .def(py::init<std::shared_ptr<const PixelField>, JointPipelinePtr, Pipelines>(), "pixels"_a,
           "joint"_a, "after"_a);
  py::classh<BoxesField, Field>(module, "BoxesField")
      .def(py::init<JointPipelinePtr, BoxFormat>(), "joint"_a, "format"_a);
  py::classh<KeypointsField, Field>(module, "KeypointsField")
      .def(py::init([](JointPipelinePtr joint, Coordinates stored, std::vector<size_t> flip_order,
                       Shape shape, bool is_point_per_box) {
             return KeypointsField(std::move(joint), std::move(stored),
                                   {std::move(flip_order), std::move(shape), is_point_per_box});
           }),
           "joint"_a, "stored"_a, "flip_order"_a, "shape"_a, "is_point_per_box"_a);
  py::classh<LabelsField, Field>(module, "LabelsField")
      .def(py::init<JointPipelinePtr, ColumnReaderPtr>(), "joint"_a, "reader"_a);
  py::classh<ObjectIdsField, Field>(module, "ObjectIdsField")
      .def(py::init<JointPipelinePtr>(), "joint"_a);
  py::classh<InstanceMasksField, Field>(module, "InstanceMasksField")
      .def(py::init<JointPipelinePtr, ColumnReaderPtr>(), "joint"_a, "reader"_a);
}

}  // namespace turboloader::bindings
