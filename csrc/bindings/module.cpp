#include "bindings/module.h"

#include <pybind11/stl.h>

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <utility>

#include "base/permutation.h"
#include "base/platform.h"
#include "bindings/arrays.h"
#include "io/file.h"
#include "kernels/crc32c.h"

namespace turboloader::bindings {
namespace {

using namespace py::literals;

void bind_errors(py::module_& module) {
  bind_bad_sample(module);
  module.def("crc32c", crc32c, "data"_a);
  module.def("take_errno", [] { return std::exchange(errno, 0); });
  module.def("is_transient_error", is_transient_error, "code"_a);
  py::register_local_exception_translator([](std::exception_ptr thrown) {
    try {
      std::rethrow_exception(std::move(thrown));
    } catch (const PythonError& error) {
      const py::object value = borrow(error.value);
      py::set_error(py::type::handle_of(value), value);
    } catch (const FileChanged& error) {
      const py::object path = py::module_::import("os").attr("fsdecode")(py::bytes(error.path));
      const py::object value = py::module_::import("turboloader._util.errors")
                                   .attr("file_changed")(path, readable(error.what()));
      py::set_error(py::type::handle_of(value), value);
    } catch (const std::system_error& error) {
      py::set_error(PyExc_OSError, py::make_tuple(error.code().value(), error.what()));
    }
  });
}

void bind_system(py::module_& module) {
  module.def(
      "file_version",
      [](const std::string& path) {
        const FileVersion version = version_of(path);
        return std::pair(version.size, version.tag);
      },
      "path"_a, py::call_guard<WithoutGil>());
  module.def(
      "file_fingerprint", [](const std::string& path) { return File(path).fingerprint(); },
      "path"_a, py::call_guard<WithoutGil>());
  module.def("openmp_cpus", platform::openmp_cpus);
  module.def("unbind_thread", platform::unbind_thread);
}

void bind_random(py::module_& module) {
  module.def(
      "derive",
      [](uint64_t key, const std::variant<uint64_t, std::string>& word) {
        return std::visit([&](const auto& each) { return Key{key}.with(each).value; }, word);
      },
      "key"_a, "word"_a);
  module.def(
      "sample_keys",
      [](uint64_t key, const std::vector<uint64_t>& positions,
         const std::vector<int64_t>& indices) {
        std::vector<uint64_t> keys;
        keys.reserve(positions.size());
        for (const uint64_t position : positions) {
          keys.push_back(
              Key{key}.with(position).with(static_cast<uint64_t>(indices.at(keys.size()))).value);
        }
        return keys;
      },
      "key"_a, "positions"_a, "indices"_a);

  py::class_<Draws>(module, "Draws")
      .def(py::init([](uint64_t key) { return Draws({key}); }), "key"_a)
      .def(
          "below",
          [](Draws& draws, uint64_t count) { return draws.below(std::max<uint64_t>(count, 1)); },
          "count"_a)
      .def("beta", &Draws::beta, "alpha"_a);

  py::class_<Permutation>(module, "Permutation")
      .def(py::init([](uint64_t size, uint64_t key) { return Permutation(size, {key}); }), "size"_a,
           "key"_a)
      .def(
          "take",
          [](const Permutation& permutation, const IndexArray& positions) {
            py::array_t<int64_t> indices(positions.size());
            auto* out = reinterpret_cast<uint64_t*>(indices.mutable_data());
            uint64_t* end = std::copy_n(positions.data(), positions.size(), out);
            if (std::any_of(out, end, [&](uint64_t each) { return each >= permutation.size(); })) {
              throw py::index_error("position out of range");
            }
            permutation.apply(out, end - out);
            return indices;
          },
          "positions"_a);
}

void bind_facts(py::module_& module) {
  module.attr("simd") = active_kernels().name;  // Also makes the choice, before any thread runs.
  const py::dict codecs;
  for (const ImageCodec* codec : image_codecs()) codecs[codec->name] = codec->version();
  for (const ByteCodec* codec : byte_codecs()) {
    codecs[codec->name] = codec->version != nullptr ? codec->version() : "built in";
  }
  module.attr("codecs") = codecs;
  module.attr("version") = TURBOLOADER_VERSION;
}

}  // namespace
}  // namespace turboloader::bindings

PYBIND11_MODULE(_core, module, pybind11::mod_gil_not_used()) {
  using namespace turboloader::bindings;
  WithGil::guard_forks();
  bind_errors(module);
  bind_system(module);
  bind_random(module);
  bind_facts(module);
  bind_transforms(module);
  bind_column_readers(module);
  bind_samples(module);
  bind_grids(module);
  bind_records(module);
  bind_byte_ranges(module);
  bind_tables(module);
  bind_fields(module);
  bind_media(module);
  bind_objects(module);
  bind_deferred(module);
  bind_engine(module);
  bind_http(module);
  bind_remote(module);
  bind_gpu(module);
}
