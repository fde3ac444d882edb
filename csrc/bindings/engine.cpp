#include "engine/engine.h"

#include <pybind11/native_enum.h>
#include <pybind11/stl.h>

#include "base/platform.h"
#include "bindings/arrays.h"
#include "bindings/module.h"

namespace turboloader::bindings {
namespace {

using namespace py::literals;

// Stopping waits for workers, which may be waiting for the GIL.
struct StopWithoutGil {
  void operator()(Engine* engine) const {
    const std::unique_ptr<Engine> owner(engine);
    const WithoutGil released;
    engine->stop();
  }
};
using EngineHolder = std::unique_ptr<Engine, StopWithoutGil>;

OutputSpec make_output(std::shared_ptr<Field> field, uint64_t rng_id,
                       std::shared_ptr<BufferPool> pool, py::object callback, const py::object& pad,
                       bool is_aligned, bool is_on_gpu, std::shared_ptr<BufferPool> sample_pool) {
  OutputSpec spec{std::move(field), rng_id,     std::move(pool), nullptr,
                  std::nullopt,     is_aligned, nullptr,         std::move(sample_pool)};
  if (is_on_gpu) {
    spec.staging_buffers = std::make_shared<gpu::StagingBuffers>();
    spec.staging_buffers->acquire = [pool = spec.pool](size_t bytes) {
      return pool->acquire(bytes, true);
    };
  }
  if (!pad.is_none()) {
    const ArrayView number = view_of_value(pad);
    spec.pad = Array::allocate(number.spec);
    copy_bytes(number.data, number.bytes().size(), spec.pad->data.get());
  }
  if (callback.is_none()) return spec;
  spec.callback = [function = hold(std::move(callback))](Array array, Key key) {
    const WithGil gil;
    return hold(call(function, py::make_tuple(to_python(std::move(array)), key.value)));
  };
  return spec;
}

py::object output_to_python(OutputValues& values) {
  if (auto* stacked = std::get_if<Array>(&values)) return to_numpy(std::move(*stacked));
  if (const auto* batch = std::get_if<gpu::BatchUploads>(&values)) return py::cast(*batch);
  py::list cells;
  for (const Cell& cell : std::get<std::vector<Cell>>(values)) {
    if (const auto* array = std::get_if<Array>(&cell)) {
      cells.append(to_python(*array));
    } else {
      cells.append(borrow(std::get<Object>(cell)));
    }
  }
  return std::move(cells);
}

void bind_result(py::module_& module) {
  py::class_<Fault>(module, "Fault")
      .def_readonly("index", &Fault::index)
      .def_readonly("output", &Fault::output)
      .def_property_readonly("cause", [](const Fault& fault) { return readable(fault.cause); });

  py::class_<Costs>(module, "Costs")
      .def_property_readonly(
          "counts",
          [](const Costs& costs) {
            const auto& marked = costs.marked;
            return py::dict(
                "fallback_samples"_a = marked[kFallback], "indexed_samples"_a = marked[kIndexed],
                "cached_samples"_a = marked[kCached], "gpu_decoded_samples"_a = marked[kGpuDecoded],
                "cpu_resized_samples"_a = marked[kCpuResized], "bytes_read"_a = costs.bytes_read,
                "requests"_a = costs.requests, "bytes_fetched"_a = costs.bytes_fetched);
          })
      .def_property_readonly("seconds", [](const Costs& costs) {
        const auto& seconds = costs.seconds;
        return py::dict("read"_a = seconds[kRead], "decode"_a = seconds[kDecode],
                        "transform"_a = seconds[kTransform], "python"_a = seconds[kCallback]);
      });

  py::class_<BatchResult>(module, "BatchResult")
      .def_property_readonly("indices",
                             [](const BatchResult& result) {
                               return py::array_t<int64_t>(
                                   static_cast<py::ssize_t>(result.indices.size()),
                                   reinterpret_cast<const int64_t*>(result.indices.data()));
                             })
      .def_readonly("keys", &BatchResult::keys)
      .def_readonly("faults", &BatchResult::faults)
      .def_readonly("fatal_fault", &BatchResult::fatal_fault)
      .def_property_readonly("read_slowness", &BatchResult::read_slowness)
      .def_readonly("costs", &BatchResult::costs)
      .def("raise_if_failed",
           [](BatchResult& result) {
             if (result.exception) std::rethrow_exception(std::exchange(result.exception, nullptr));
           })
      .def("take_outputs", [](BatchResult& result) {
        py::list outputs;
        for (OutputValues& values : std::exchange(result.outputs, {})) {
          outputs.append(output_to_python(values));
        }
        return outputs;
      });
}

}  // namespace

void bind_engine(py::module_& module) {
  bind_result(module);
  module.def(
      "replacements", [](uint64_t size, uint64_t key) { return replacements(size, Key{key}); },
      "dataset_size"_a, "sample_key"_a);
  module.def(
      "await_threads",
      [](double seconds) {
        return platform::await_threads(std::chrono::duration<double>(seconds));
      },
      "seconds"_a, py::call_guard<WithoutGil>());
  py::native_enum<OnError>(module, "OnError", "enum.Enum")
      .value("raise", OnError::kRaise)
      .value("skip", OnError::kSkip)
      .value("replace", OnError::kReplace)
      .finalize();
  py::classh<BufferPool>(module, "BufferPool")
      .def(py::init([](size_t max_idle) { return std::make_shared<BufferPool>(max_idle); }),
           "max_idle"_a);
  py::class_<OutputSpec>(module, "Output")
      .def(py::init(&make_output), "field"_a, "rng_id"_a, "pool"_a, "callback"_a, "pad"_a,
           "is_aligned"_a = false, "is_on_gpu"_a = false, "sample_pool"_a = nullptr);

  py::class_<Engine, EngineHolder>(module, "Engine")
      .def(py::init([](std::vector<OutputSpec> outputs, uint64_t dataset_size, uint64_t key,
                       OnError on_error, ReadOptions read_options, size_t workers, size_t depth,
                       std::vector<uint64_t> source_ends) {
             BatchPlan plan{std::move(outputs),      dataset_size,          {key}, on_error,
                            std::move(read_options), std::move(source_ends)};
             return EngineHolder(new Engine(std::move(plan), workers, depth));
           }),
           "outputs"_a, "dataset_size"_a, "key"_a, "on_error"_a, "read_options"_a, "workers"_a,
           "depth"_a, "source_ends"_a)
      .def(
          "submit",
          [](Engine& engine, const IndexArray& indices, const IndexArray& positions) {
            engine.submit({to_vector(indices), to_vector(positions)});
          },
          "indices"_a, "positions"_a)
      .def(
          "next",
          [](Engine& engine, double seconds) {
            return engine.next(std::chrono::duration<double>(seconds));
          },
          "seconds"_a, py::call_guard<WithoutGil>())
      .def("stop", &Engine::stop, py::call_guard<WithoutGil>());
}

}  // namespace turboloader::bindings
