// Sound, FFmpeg, and the bridges to turboloader/_fields/media, which says what to decode.
#include <pybind11/native_enum.h>
#include <pybind11/stl.h>

#include "bindings/arrays.h"
#include "bindings/module.h"
#include "codecs/ffmpeg.h"
#include "fields/audio_field.h"
#include "formats/adapters.h"

namespace turboloader::bindings {
namespace {

using namespace py::literals;
using Floats = py::array_t<float, py::array::c_style | py::array::forcecast>;

// Python's view of some StoredBytes. A traceback may keep it for longer than they exist.
struct MediaFile {
  StoredBytes* bytes;

  StoredBytes& get() const {
    if (bytes == nullptr) throw py::value_error("the file is closed");
    return *bytes;
  }
};

// It lends a file to Python for as long as it lives. Making one needs the GIL.
class Loan {
 public:
  explicit Loan(StoredBytes& bytes)
      : file_(std::make_shared<MediaFile>(MediaFile{&bytes})), object_(hold(py::cast(file_))) {}
  Loan(const Loan&) = delete;
  Loan& operator=(const Loan&) = delete;
  ~Loan() { file_->bytes = nullptr; }

  py::object file() const { return borrow(object_); }

 private:
  std::shared_ptr<MediaFile> file_;
  Object object_;
};

// Each value is `decode(file, its number, row in it, start)`, where the start is drawn from 0 to 1.
class DecodedFiles : public ColumnReader {
 public:
  // Without `rows`, each file has one.
  DecodedFiles(ColumnReaderPtr files, py::object decode, const std::optional<IndexArray>& rows)
      : files_(std::move(files)), decode_(hold(std::move(decode))) {
    if (!rows) return;
    Partition& partition = rows_.emplace();
    for (const uint64_t count : to_vector(*rows)) partition.add(count);
  }

  uint64_t size() const override { return rows_ ? rows_->total() : files_->size(); }

  ArrayView view(uint64_t index, ReadContext& context) const override {
    const uint64_t number = rows_ ? rows_->find(index).part : index;
    const uint64_t row = rows_ ? rows_->find(index).offset : 0;
    StoredBytes bytes = files_->open_bytes(number, context);
    const WithGil gil;
    const Loan loan(bytes);
    const py::object value =
        call(decode_, py::make_tuple(loan.file(), number, row, draw_start(context.sample_key)));
    context.foreign = hold(value);
    context.charge(kDecode);
    return view_of_value(value);
  }

 private:
  ColumnReaderPtr files_;
  Object decode_;
  std::optional<Partition> rows_;
};

// `read(first, crop)` fills the crop with the frames from `first` on.
class SoundInPython : public Sound {
 public:
  SoundInPython(Info info, std::unique_ptr<Loan> loan, py::object read)
      : Sound(info), loan_(std::move(loan)), read_(hold(std::move(read))) {}

  void read(uint64_t first, size_t count, float* out, size_t stride) override {
    const WithGil gil;
    const auto crop = std::make_shared<PcmCrop>(PcmCrop{info.channels, 0, count, out, stride});
    call(read_, py::make_tuple(first, crop));
    if (crop->count > 0)
      throw DataError("the sound is damaged after sample " + std::to_string(first));
  }

 private:
  std::unique_ptr<Loan> loan_;
  Object read_;
};

// `open(file, index)` gives the rate, the channels, the frames and a function that reads.
AudioField::OpenOther opener(py::object open) {
  return [open = hold(std::move(open))](uint64_t index, StoredBytes& bytes) {
    const WithGil gil;
    auto loan = std::make_unique<Loan>(bytes);
    const auto [rate, channels, frames, read] =
        call(open, py::make_tuple(loan->file(), index))
            .cast<std::tuple<uint32_t, uint32_t, uint64_t, py::object>>();
    return std::make_unique<SoundInPython>(Sound::Info{rate, channels, frames}, std::move(loan),
                                           read);
  };
}

py::array transform_sound(const sound::Steps& steps, const Floats& given, uint64_t key) {
  if (given.ndim() == 0) throw DataError("a sound needs an axis of time");
  sound::Signal signal;
  signal.shape.assign(given.shape(), given.shape() + given.ndim());
  signal.values.assign(given.data(), given.data() + given.size());
  {
    const WithoutGil released;
    sound::apply(steps, signal, Key{key});
  }
  return to_numpy(signal.values).reshape(signal.shape);
}

void bind_sound_steps(py::module_& module) {
  using Mel = sound::MelSpectrogram;
  py::classh<sound::Step>(module, "SoundStep");  // NOLINT(bugprone-unused-raii)
  py::classh<sound::Resample, sound::Step>(module, "Resample")
      .def(py::init([](uint32_t from, uint32_t to, int zero_crossings, double rolloff,
                       std::optional<double> beta) {
             return sound::Resample({from, to, {zero_crossings, rolloff, beta}});
           }),
           "from_rate"_a, "to_rate"_a, "zero_crossings"_a, "rolloff"_a, "kaiser_beta"_a);
  py::classh<Mel, sound::Step>(module, "MelSpectrogram")
      .def(py::init([](std::vector<float> window, size_t hop, size_t zeros,
                       std::optional<PadMode> centring, double power,
                       const std::vector<std::pair<size_t, std::vector<float>>>& given) {
             std::vector<Mel::Band> bands;
             bands.reserve(given.size());
             for (const auto& [first, weights] : given) bands.push_back({first, weights});
             return Mel({std::move(window), hop, zeros, centring, power}, std::move(bands));
           }),
           "window"_a, "hop"_a, "zeros"_a, "centring"_a, "power"_a, "bands"_a);
  py::classh<sound::AmplitudeToDB, sound::Step>(module, "AmplitudeToDB")
      .def(py::init<float, std::optional<float>>(), "multiplier"_a, "top_db"_a);
  py::classh<sound::Masking, sound::Step>(module, "Masking")
      .def(py::init<bool, uint64_t, double, bool>(), "is_of_time"_a, "longest"_a, "largest_share"_a,
           "is_by_channel"_a);
  module.def("transform_sound", transform_sound, "steps"_a, "signal"_a, "key"_a);
}

// Views objects of bytes, which must outlive the views and keep their size.
std::vector<Bytes> views_of(const std::vector<py::buffer>& buffers) {
  std::vector<Bytes> views;
  views.reserve(buffers.size());
  for (const py::buffer& each : buffers) {
    const py::buffer_info info = each.request();
    views.emplace_back(static_cast<const char*>(info.ptr), info.size * info.itemsize);
  }
  return views;
}

py::object decode_pictures(const Ffmpeg& ffmpeg, const Ffmpeg::Decoder& decoder,
                           const std::vector<py::buffer>& packets, std::vector<int64_t> wanted,
                           bool skips_others, int colorspace, int color_range) {
  const std::vector<Bytes> views = views_of(packets);
  Array pictures;
  const auto allocate = [&](const ArraySpec& spec) {
    pictures = Array::allocate(spec);
    return pictures.data.get();
  };
  bool is_whole = false;
  {
    const WithoutGil released;
    is_whole = ffmpeg.decode_pictures(
        decoder, views, {std::move(wanted), skips_others, colorspace, color_range}, allocate);
  }
  return is_whole ? py::object(to_numpy(std::move(pictures))) : py::none();
}

void bind_ffmpeg(py::module_& module) {
  py::classh<PcmCrop>(module, "PcmCrop")
      .def_readwrite("skipped", &PcmCrop::skipped)
      .def_readonly("count", &PcmCrop::count)
      .def(
          "add",
          [](PcmCrop& crop, size_t frames, const std::vector<py::buffer>& planes, bool are_floats,
             int bytes) { crop.add(frames, views_of(planes), are_floats, bytes); },
          "frames"_a, "planes"_a, "are_floats"_a, "bytes"_a);
  py::classh<Ffmpeg::Decoder>(module, "Decoder")
      .def(py::init<std::string, std::map<std::string, std::string>, std::string>(), "codec"_a,
           "options"_a, "extradata"_a);
  py::classh<Ffmpeg>(module, "Ffmpeg")
      .def_static("load", &Ffmpeg::load, "library"_a)
      .def("decode_pictures", decode_pictures, "decoder"_a, "packets"_a, "wanted"_a,
           "skips_others"_a, "colorspace"_a, "color_range"_a)
      .def(
          "decode_sound",
          [](const Ffmpeg& ffmpeg, const Ffmpeg::Decoder& decoder,
             const std::vector<py::buffer>& packets, size_t first, PcmCrop& crop) {
            const std::vector<Bytes> views = views_of(packets);
            const WithoutGil released;
            ffmpeg.decode_sound(decoder, views, first, crop);
          },
          "decoder"_a, "packets"_a, "first"_a, "crop"_a);
}

}  // namespace

void bind_media(py::module_& module) {
  bind_ffmpeg(module);
  bind_sound_steps(module);
  py::classh<MediaFile>(module, "MediaFile")
      .def_property_readonly("size", [](const MediaFile& file) { return file.get().size(); })
      .def_property_readonly("path",
                             [](const MediaFile& file) { return py::bytes(file.get().path()); })
      .def_property_readonly("version", [](const MediaFile& file) { return file.get().version(); })
      .def(
          "read",
          [](const MediaFile& file, uint64_t offset, size_t count) {
            StoredBytes& stored = file.get();
            Bytes bytes;
            {
              const WithoutGil released;
              bytes = stored.fetch(offset, count);
            }
            return to_bytes(bytes);
          },
          "offset"_a, "count"_a);
  py::classh<DecodedFiles, ColumnReader>(module, "DecodedFiles")
      .def(py::init<ColumnReaderPtr, py::object, const std::optional<IndexArray>&>(), "files"_a,
           "decode"_a, "rows"_a = py::none());

  py::native_enum<AudioField::Start>(module, "AudioStart", "enum.Enum")
      .value("random", AudioField::Start::kRandom)
      .value("center", AudioField::Start::kCenter)
      .value("given", AudioField::Start::kGiven)
      .finalize();
  py::classh<StoredRates>(module, "StoredRates")
      .def(py::init<size_t>(), "samples"_a)
      .def("__getitem__",
           [](const StoredRates& self, size_t index) { return self.rates.at(index).load(); });
  py::classh<AudioField, Field>(module, "AudioField")
      .def(py::init([](ColumnReaderPtr files, std::optional<uint32_t> rate,
                       std::optional<double> seconds, AudioField::Start start, double start_seconds,
                       bool mono, std::optional<float> pad, std::shared_ptr<StoredRates> seen,
                       py::object open, sound::Steps steps) {
             return std::make_unique<AudioField>(
                 std::move(files),
                 AudioField::Options{rate, seconds, start, start_seconds, mono, pad,
                                     std::move(seen)},
                 opener(std::move(open)), std::move(steps));
           }),
           "files"_a, "rate"_a, "seconds"_a, "start"_a, "start_seconds"_a, "mono"_a, "pad"_a,
           "seen"_a, "open_other"_a, "steps"_a);
}

}  // namespace turboloader::bindings
