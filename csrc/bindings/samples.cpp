// The readers that say which rows and parts make a sample.
#include <pybind11/stl.h>

#include "base/mixture.h"
#include "bindings/arrays.h"
#include "bindings/module.h"
#include "formats/episodes.h"
#include "formats/indexed.h"
#include "formats/patches.h"
#include "formats/stacked.h"

namespace turboloader::bindings {
namespace {

using namespace py::literals;

std::optional<Pad> to_pad(const py::object& number) {
  return number.is_none() ? std::nullopt : std::optional(Pad(view_of_value(number)));
}

Indexed::Index to_index(py::handle given) {
  if (py::isinstance<py::int_>(given)) return given.cast<int64_t>();
  if (!py::isinstance<py::slice>(given)) return given.cast<Shape>();
  const auto bound = [&](const char* name) {
    return given.attr(name).cast<std::optional<int64_t>>();
  };
  return Indexed::Slice{bound("start"), bound("stop"), bound("step").value_or(1)};
}

void bind_episodes(py::module_& module) {
  py::classh<Episodes>(module, "Episodes")
      .def(py::init([](const IndexArray& spans, int64_t before, int64_t after) {
             return Episodes(to_rows<Episodes::Span>(spans), before, after);
           }),
           "spans"_a, "before"_a, "after"_a);
  py::class_<Offsets>(module, "Offsets")
      .def(py::init<std::vector<int64_t>, bool>(), "each"_a, "make_axis"_a);
  py::classh<AtOffsets, ColumnReader>(module, "AtOffsets")
      .def(py::init([](ColumnReaderPtr rows, EpisodesPtr episodes, Offsets offsets,
                       const py::object& pad) {
             return AtOffsets(std::move(rows), std::move(episodes), std::move(offsets),
                              to_pad(pad));
           }),
           "rows"_a, "episodes"_a, "offsets"_a, "pad"_a);
  py::classh<OutsideEpisode, ColumnReader>(module, "OutsideEpisode")
      .def(py::init<EpisodesPtr, Offsets>(), "episodes"_a, "offsets"_a);
}

void bind_patches(py::module_& module) {
  using Volume = PatchSampler::Volume;
  py::class_<Volume>(module, "Volume")
      .def(py::init([](Shape shape, const std::vector<IndexArray>& classes) {
             Volume volume{std::move(shape), {}};
             for (const IndexArray& voxels : classes) volume.classes.push_back(to_vector(voxels));
             return volume;
           }),
           "shape"_a, "classes"_a);
  py::classh<PatchSampler>(module, "PatchSampler")
      .def(py::init<std::vector<Volume>, Shape, uint64_t, double, std::vector<size_t>,
                    std::optional<std::pair<size_t, size_t>>>(),
           "volumes"_a, "shape"_a, "per_volume"_a, "foreground"_a, "flips"_a, "turn"_a);
  py::classh<Patches, ColumnReader>(module, "Patches")
      .def(py::init([](ColumnReaderPtr volumes, std::shared_ptr<const PatchSampler> sampler,
                       const py::object& pad) {
             return Patches(std::move(volumes), std::move(sampler), to_pad(pad));
           }),
           "volumes"_a, "sampler"_a, "pad"_a);
}

}  // namespace

void bind_samples(py::module_& module) {
  bind_episodes(module);
  bind_patches(module);
  py::classh<Indexed, ColumnReader>(module, "Indexed")
      .def(py::init([](ColumnReaderPtr reader, const py::iterable& given) {
             std::vector<Indexed::Index> indices;
             for (const py::handle index : given) indices.push_back(to_index(index));
             return Indexed(std::move(reader), std::move(indices));
           }),
           "reader"_a, "indices"_a);
  py::classh<Stacked, ColumnReader>(module, "Stacked")
      .def(py::init([](const std::vector<std::pair<ColumnReaderPtr, std::string>>& given,
                       size_t leading, size_t trailing) {
             std::vector<Stacked::Member> members;
             members.reserve(given.size());
             for (const auto& [reader, name] : given) members.push_back({reader, name});
             return Stacked(std::move(members), leading, trailing);
           }),
           "members"_a, "leading"_a, "trailing"_a);
  py::class_<Mixture>(module, "Mixture")
      .def(py::init([](const IndexArray& sources, std::optional<uint64_t> key, uint64_t epoch) {
             return Mixture(to_rows<Mixture::Source>(sources),
                            key ? std::optional(Key{*key}) : std::nullopt, epoch);
           }),
           "sources"_a, "key"_a, "epoch"_a)
      .def(
          "take",
          [](const Mixture& mixture, const IndexArray& slots) {
            py::array_t<int64_t> indices(slots.size());
            auto* out = reinterpret_cast<uint64_t*>(indices.mutable_data());
            mixture.apply(out, std::copy_n(slots.data(), slots.size(), out) - out);
            return indices;
          },
          "slots"_a);
}

}  // namespace turboloader::bindings
