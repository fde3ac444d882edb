#include <pybind11/stl.h>

#include "bindings/arrays.h"
#include "bindings/module.h"
#include "cache/disk_cache.h"
#include "engine/read_ahead.h"

namespace turboloader::bindings {
namespace {

using namespace py::literals;
using remote::MergedRequest;
using Version = std::optional<std::pair<uint64_t, int64_t>>;

// `find(name)` gives a function that starts a list of calls, a DiskCache or None, a time and a
// realm.
void set_stores(py::object find) {
  const auto find_store = [function = hold(std::move(find))](const std::string& name) {
    const WithGil gil;
    const py::tuple found = call(function, py::make_tuple(name));
    const auto start = [begin = hold(found[0])](std::vector<MergedRequest> requests) {
      const WithGil own_gil;
      call(begin, py::make_tuple(std::move(requests)));
    };
    return remote::Store{start, found[1].cast<std::shared_ptr<DiskCache>>(),
                         found[2].cast<int64_t>(), found[3].cast<uint64_t>()};
  };
  remote::set_host({find_store, check_signals});
}

void bind_request(py::module_& module) {
  py::class_<MergedRequest>(module, "MergedRequest")
      .def_property_readonly("path",
                             [](const MergedRequest& self) { return py::bytes(self.request.path); })
      .def_property_readonly("kind",
                             [](const MergedRequest& self) {
                               constexpr std::array kNames{"range", "whole", "version"};
                               return kNames.at(static_cast<size_t>(self.request.target));
                             })
      .def_property_readonly("range",
                             [](const MergedRequest& self) {
                               const auto& [target, path, version, offset, size] = self.request;
                               return std::tuple{offset, offset + size,
                                                 std::pair{version.size, version.tag}};
                             })
      .def_readonly("is_urgent", &MergedRequest::is_urgent)
      .def_property_readonly("is_wanted", &MergedRequest::is_wanted)
      .def(
          "finish",
          [](const MergedRequest& self, Bytes data, const Version& version) {
            const WithoutGil released;
            remote::Answer answer{std::string(data), {}, {}, 0};
            if (version) answer.version = {version->first, version->second};
            self.finish(std::move(answer));
          },
          "data"_a, "version"_a)
      .def(
          "fail",
          [](const MergedRequest& self, std::string why, int code) {
            self.finish({{}, {}, std::move(why), code});
          },
          "why"_a, "code"_a, py::call_guard<WithoutGil>());
}

}  // namespace

void bind_remote(py::module_& module) {
  module.def("set_stores", set_stores, "find"_a);
  bind_request(module);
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
