#include <pybind11/stl.h>

#include "bindings/arrays.h"
#include "bindings/module.h"
#include "cache/disk_cache.h"
#include "engine/read_ahead.h"
#include "http/client.h"

namespace turboloader::bindings {
namespace {

using namespace py::literals;

// `find(name)` gives a client, a DiskCache or None, a time and a realm.
void set_stores(py::object find) {
  const auto find_store = [function = hold(std::move(find))](const std::string& name) {
    const WithGil gil;
    const py::tuple found = call(function, py::make_tuple(name));
    const auto start = [client = found[0].cast<http::Client&>().shared_from_this()](
                           std::vector<remote::MergedRequest> requests) {
      client->start(std::move(requests));
    };
    return remote::Store{start, found[1].cast<std::shared_ptr<DiskCache>>(),
                         found[2].cast<int64_t>(), found[3].cast<uint64_t>()};
  };
  remote::set_host({find_store, check_signals});
}

}  // namespace

void bind_remote(py::module_& module) {
  module.def("set_stores", set_stores, "find"_a);
  py::class_<ReadAhead>(module, "ReadAhead")
      .def(py::init([](const std::vector<OutputSpec>& outputs, ReadOptions read_options,
                       uint64_t max_bytes) {
             std::vector<std::shared_ptr<const Field>> fields;
             fields.reserve(outputs.size());
             for (const OutputSpec& output : outputs) fields.push_back(output.field);
             return std::make_unique<ReadAhead>(std::move(fields), std::move(read_options),
                                                max_bytes);
           }),
           "outputs"_a, "read_options"_a, "max_bytes"_a)
      .def(
          "submit",
          [](ReadAhead& self, uint64_t batch, const IndexArray& indices) {
            self.submit(batch, to_vector(indices));
          },
          "batch"_a, "indices"_a)
      .def("release_before", &ReadAhead::release_before, "batch"_a)
      .def("stop", &ReadAhead::stop);
}

}  // namespace turboloader::bindings
