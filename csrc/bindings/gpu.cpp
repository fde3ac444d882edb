#include <pybind11/stl.h>

#include "bindings/arrays.h"
#include "bindings/module.h"
#include "fields/tail_field.h"

namespace turboloader::bindings {
namespace {

using namespace py::literals;

// Leaves large buffers to `allocate(bytes)`, which gives an array of uint8 and does the pooling.
class ForeignPool : public BufferPool {
 public:
  ForeignPool(size_t max_idle, py::object allocate, size_t least_bytes)
      : BufferPool(max_idle), allocate_(hold(std::move(allocate))), least_bytes_(least_bytes) {}

  std::shared_ptr<uint8_t> acquire(size_t bytes, bool may_grow) override {
    if (bytes < least_bytes_) return BufferPool::acquire(bytes, may_grow);
    const WithGil gil;
    auto memory = call(allocate_, py::make_tuple(bytes)).cast<py::array>();
    auto* data = static_cast<uint8_t*>(memory.mutable_data());
    return {hold(std::move(memory)), data};
  }

 private:
  Object allocate_;
  size_t least_bytes_;
};

py::tuple spec_to_python(const ArraySpec& spec) {
  return py::make_tuple(info_of(spec.dtype).name, py::tuple(py::cast(spec.shape)));
}

// Returns the upload's staging buffer, the size of its scratch memory, and its launches.
py::tuple describe(const gpu::Upload& upload) {
  py::list launches;
  for (const auto& [kernel, blocks, list] : upload.launches) {
    launches.append(py::make_tuple(kernel->file, kernel->name, blocks, kernel->threads, list));
  }
  return py::make_tuple(to_numpy({{DType::kUint8, {upload.bytes}}, upload.staging}),
                        upload.scratch_bytes, launches);
}

}  // namespace

void bind_gpu(py::module_& module) {
  py::classh<ForeignPool, BufferPool>(module, "ForeignPool")
      .def(py::init([](size_t max_idle, py::object allocate, size_t least_bytes) {
             return std::make_shared<ForeignPool>(max_idle, std::move(allocate), least_bytes);
           }),
           "max_idle"_a, "allocate"_a, "least_bytes"_a);

  // `between(image, key)` gives an H,W,C array, and whether its last channel is alpha.
  py::classh<TailField, Field>(module, "TailField")
      .def(py::init([](std::shared_ptr<Field> head, py::object between, Pipeline tail) {
             const auto in_python = [function = hold(std::move(between))](Array image, Key key) {
               const WithGil gil;
               const py::tuple result =
                   call(function, py::make_tuple(to_python(std::move(image)), key.value));
               return ForeignImage{view_of(result[0], result[1].cast<bool>(), kImageKind),
                                   hold(result)};
             };
             return TailField(std::move(head), in_python, std::move(tail));
           }),
           "head"_a, "between"_a, "tail"_a);

  py::class_<gpu::BatchUploads>(module, "BatchUploads")
      .def_property_readonly(
          "spec", [](const gpu::BatchUploads& batch) { return spec_to_python(batch.spec); })
      .def_property_readonly("unequal",
                             [](const gpu::BatchUploads& batch) {
                               py::list samples;
                               for (const auto& [offset, spec] : batch.unequal) {
                                 samples.append(py::make_tuple(offset, spec_to_python(spec)));
                               }
                               return samples;
                             })
      .def_property_readonly("uploads", [](const gpu::BatchUploads& batch) {
        py::list uploads;
        for (const gpu::Upload& upload : batch.uploads) uploads.append(describe(upload));
        return uploads;
      });
}

}  // namespace turboloader::bindings
