#include <pybind11/native_enum.h>
#include <pybind11/stl.h>

#include "bindings/arrays.h"
#include "bindings/module.h"
#include "formats/records/feature_ranges.h"
#include "formats/records/features.h"
#include "formats/records/webdataset.h"

namespace turboloader::bindings {
namespace {

using namespace py::literals;
using RecordsPtr = std::shared_ptr<const Records>;

const RecordFormat& format_named(const std::string& name) {
  if (name == "tar") return kWebDataset;
  if (name == "tfrecord") return kTfRecord;
  if (name == "raw") return kRawTfRecord;
  throw std::invalid_argument("no record format is named " + name);
}

py::bytes cached_index(const std::string& folder, const std::string& kind, const std::string& path,
                       const py::function& build) {
  const Object function = hold(build);
  const auto in_python = [&] {
    const WithGil gil;
    return StoredIndex{call(function, py::tuple()).cast<std::string>(), {}};
  };
  StoredIndex index;
  {
    const WithoutGil released;
    index = IndexEntry(folder, kind, path, OpenFiles().open(path, Access::kParts))
                .get(in_python, check_signals);
  }
  return index.content;
}

void bind_shards(py::module_& module) {
  module.def("cached_index", cached_index, "folder"_a, "kind"_a, "path"_a, "build"_a);
  module.def(
      "record_format",
      [](const std::string& path) -> std::optional<std::string> {
        const std::string front = front_of(path, {&kTfRecord, &kWebDataset});
        if (kTfRecord.recognises(front)) return "tfrecord";
        // Zeros are an empty tar, but more often the user block of an HDF5 file.
        if (kWebDataset.recognises(front) && front[0] != '\0') return "tar";
        return std::nullopt;
      },
      "path"_a, py::call_guard<WithoutGil>());

  py::class_<IndexingProgress>(module, "IndexingProgress")
      .def(py::init<>())
      .def_property_readonly("bytes",
                             [](const IndexingProgress& progress) { return progress.bytes.load(); })
      .def("cancel", [](IndexingProgress& progress) { progress.cancelled = true; });

  py::classh<Shard>(module, "Shard")
      .def(py::init([](const std::string& path, const std::string& format,
                       const std::string& cache_folder, IndexingProgress& progress) {
             const WithoutGil released;
             return std::make_unique<Shard>(path, format_named(format), cache_folder, progress);
           }),
           "path"_a, "format"_a, "cache_folder"_a, "progress"_a)
      .def("__len__", &Shard::size)
      .def_property_readonly(
          "version",
          [](const Shard& shard) { return std::pair(shard.version().size, shard.version().tag); })
      .def_property_readonly("digest", &Shard::digest)
      .def("offset", &Shard::offset, "record"_a)
      .def_property_readonly("compression",
                             [](const Shard& shard) {
                               constexpr std::array kNames{"", "gzip", "zlib"};
                               return kNames.at(static_cast<size_t>(shard.compression()));
                             })
      .def("span_starts", [](const Shard& shard) { return to_numpy(shard.span_starts()); })
      .def_property_readonly("summarised", &Shard::summarised)
      .def("take_summary", [](Shard& shard) { return py::bytes(shard.take_summary()); });

  py::classh<Records>(module, "Records")
      .def(py::init<std::vector<std::shared_ptr<const Shard>>>(), "shards"_a);
}

// A list of bytes, or an array of numbers.
py::object to_python(const Feature& feature, FeatureKind kind) {
  if (kind == FeatureKind::kBytes) {
    py::list strings;
    for (const Bytes each : feature.strings()) strings.append(to_bytes(each));
    return std::move(strings);
  }
  const DType type = kind == FeatureKind::kInt64 ? DType::kInt64 : DType::kFloat32;
  Array array = Array::allocate({type, {feature.count()}});
  if (feature.kind() == kind) feature.copy_numbers(array.data.get());
  return to_numpy(std::move(array));
}

py::object parse_feature(const py::bytes& message, FeatureKind kind, bool is_sequence) {
  if (!is_sequence) return to_python(Feature(Bytes(message)), kind);
  py::list steps;
  for (const Feature& step : split_sequence(Bytes(message))) steps.append(to_python(step, kind));
  return std::move(steps);
}

void bind_tfrecord(py::module_& module) {
  py::native_enum<FeatureKind>(module, "FeatureKind", "enum.Enum")
      .value("bytes", FeatureKind::kBytes)
      .value("float32", FeatureKind::kFloat)
      .value("int64", FeatureKind::kInt64)
      .finalize();
  py::native_enum<FeatureForm>(module, "FeatureForm", "enum.Enum")
      .value("single", FeatureForm::kSingle)
      .value("array", FeatureForm::kArray)
      .value("message", FeatureForm::kMessage)
      .finalize();
  module.def("parse_feature", parse_feature, "message"_a, "kind"_a, "is_sequence"_a);
  module.def(
      "read_features",
      [](Bytes stored) {
        const ExampleSummary all(stored);
        py::list features;
        for (const auto& [name, is_sequence, each] : all.features) {
          features.append(py::make_tuple(py::bytes(name), is_sequence, each.records, each.kinds,
                                         each.least, each.most));
        }
        return py::make_tuple(all.unreadable, features);
      },
      "summary"_a);
  py::classh<SerializedTensors, ColumnReader>(module, "SerializedTensors")
      .def(py::init<ColumnReaderPtr>(), "reader"_a);
  py::classh<Payloads, ColumnReader>(module, "Payloads")
      .def(py::init<RecordsPtr, bool>(), "records"_a, "check_crc"_a);
  py::classh<FeatureReader, ColumnReader>(module, "FeatureReader")
      .def(py::init([](RecordsPtr records, bool check_crc, std::string name, bool is_sequence,
                       FeatureKind kind, FeatureForm form, bool may_be_absent) {
             return FeatureReader(std::move(records), check_crc,
                                  {std::move(name), is_sequence, kind, form, may_be_absent});
           }),
           "records"_a, "check_crc"_a, "name"_a, "is_sequence"_a, "kind"_a, "form"_a,
           "may_be_absent"_a);
  py::classh<RecordRanges, ColumnReader>(module, "RecordRanges")
      .def(py::init([](RecordsPtr records, const IndexArray& table) {
             return RecordRanges(std::move(records), to_rows<RecordRanges::Range>(table));
           }),
           "records"_a, "table"_a);
  module.def(
      "scan_features",
      [](RecordsPtr records, bool check_crc, uint64_t first, uint64_t count,
         const std::vector<FeatureScanner::Name>& names, const ReadOptions& options) {
        std::vector<FeatureScan> scans;
        {
          const WithoutGil released;
          ReadContext context(options);
          scans = FeatureScanner(std::move(records), check_crc).scan(first, count, names, context);
        }
        py::list found;
        for (const auto& [counts, entries] : scans)
          found.append(py::make_tuple(to_numpy(counts), to_numpy(entries)));
        return found;
      },
      "records"_a, "check_crc"_a, "first"_a, "count"_a, "names"_a, "options"_a);
}

void bind_webdataset(py::module_& module) {
  py::native_enum<MemberForm>(module, "MemberForm", "enum.Enum")
      .value("bytes", MemberForm::kBytes)
      .value("text", MemberForm::kText)
      .value("json", MemberForm::kJson)
      .value("integer", MemberForm::kInteger)
      .value("npy", MemberForm::kNpy)
      .finalize();
  module.attr("integer_endings") = kIntegerEndings;
  py::class_<MemberSummary>(module, "MemberSummary")
      .def(py::init<Bytes>(), "stored"_a)
      .def_readonly("hole", &MemberSummary::hole)
      .def_property_readonly("list_of_record",
                             [](const MemberSummary& all) { return to_numpy(all.list_of_record); })
      .def_property_readonly(
          "sample_of_record",
          [](const MemberSummary& all) { return to_numpy(all.sample_of_record); })
      .def_property_readonly("links",
                             [](const MemberSummary& all) {
                               const auto count = static_cast<py::ssize_t>(all.links.size());
                               return IndexArray(
                                   {count, py::ssize_t{4}},
                                   reinterpret_cast<const uint64_t*>(all.links.data()));
                             })
      .def_property_readonly("lists",
                             [](const MemberSummary& all) {
                               return std::vector<py::bytes>(all.lists.begin(), all.lists.end());
                             })
      .def_property_readonly("non_integers", [](const MemberSummary& all) {
        py::dict counts;
        for (const auto& [suffix, count] : all.non_integers) counts[py::bytes(suffix)] = count;
        return counts;
      });
  py::class_<MemberRequest>(module, "MemberRequest")
      .def(py::init<std::string, MemberForm, bool>(), "suffix"_a, "form"_a, "gzipped"_a);
  py::classh<MemberReader, ColumnReader>(module, "MemberReader")
      .def(py::init(
               [](RecordsPtr records, std::vector<MemberRequest> choices, const IndexArray& rows) {
                 std::vector<MemberLink> links(rows.size() / 4);
                 copy_bytes(rows.data(), links.size() * sizeof(MemberLink), links.data());
                 return MemberReader(std::move(records), std::move(choices), std::move(links));
               }),
           "records"_a, "choices"_a, "links"_a);
}

}  // namespace

void bind_records(py::module_& module) {
  bind_shards(module);
  bind_tfrecord(module);
  bind_webdataset(module);
}

}  // namespace turboloader::bindings
