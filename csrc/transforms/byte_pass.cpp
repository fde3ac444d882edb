#include "transforms/byte_pass.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace turboloader {
namespace {

// Of lines that lie `stride` apart, returns the one that the taps count from, and the step to the
// next.
std::pair<const uint8_t*, ptrdiff_t> in_order(const Taps& taps, const uint8_t* lines,
                                              ptrdiff_t stride) {
  if (!taps.reach().mirrored) return {lines, stride};
  return {lines + (taps.reach().length - 1) * stride, -stride};
}

}  // namespace

// How one row of the output lies in memory on its way: as one run of interleaved pixels, or as a
// run for each channel. Runs and lines are padded to suit the kernels.
struct BytePass::Line {
  size_t width;
  size_t channels;
  size_t runs;
  size_t pixel_step;  // Within a run.
  size_t run_length;
  size_t run_pitch;
  size_t pitch;

  Line(const ImageInfo& image, Layout layout)
      : width(image.size.width),
        channels(image.channels),
        runs(layout == Layout::kPlanar ? channels : 1),
        pixel_step(channels / runs),
        run_length(width * pixel_step),
        run_pitch(round_up<size_t>(run_length, kStripColumns)),
        pitch(round_up<size_t>(runs * run_pitch, kStripRows)) {}

  size_t at(size_t x, size_t channel) const {
    return x * pixel_step + channel * (runs == 1 ? 1 : run_pitch);
  }

  // Makes `values` a line in which every pixel has the colour `value(channel)`.
  template <class T, class Value>
  void spread(std::vector<T>& values, Value value) const {
    values.resize(pitch);
    for (size_t channel = 0; channel < channels; ++channel) {
      const auto same = static_cast<T>(value(channel));
      for (size_t x = 0; x < width; ++x) values[at(x, channel)] = same;
    }
  }

  void copy_pixels(const uint8_t* from, size_t begin, size_t end, uint8_t* to) const {
    for (size_t run = 0; run < runs; ++run) {
      std::memcpy(to + at(begin, run), from + at(begin, run), (end - begin) * pixel_step);
    }
  }

  void unpremultiply(uint8_t* values) const {
    for (size_t x = 0; x < width; ++x) {
      const unsigned alpha = values[at(x, channels - 1)];
      if (alpha == 0 || alpha == 255) continue;
      for (size_t channel = 0; channel + 1 < channels; ++channel) {
        uint8_t& value = values[at(x, channel)];
        value = divide_levels(value, alpha);
      }
    }
  }
};

ImageView BytePass::premultiply(const ImageView& source) {
  uint8_t* const pixels = premultiplied_.reserve(source.bytes());
  uint8_t* out = pixels;
  const int last = source.channels - 1;
  const size_t step = source.channel_step();
  for (int y = 0; y < source.size.height; ++y) {
    const uint8_t* pixel = source.row(y);
    for (int x = 0; x < source.size.width; ++x, pixel += source.pixel_step()) {
      const uint8_t alpha = pixel[last * step];
      for (int c = 0; c < last; ++c) *out++ = multiply_levels(pixel[c * step], alpha);
      *out++ = alpha;
    }
  }
  return ImageView::packed(source, pixels);
}

// The vertical pass, where it comes first. The result has the source's width and layout.
ImageView BytePass::filter_columns(const ImageView& source, const Taps& y) {
  ImageInfo info = source;
  info.size.height = static_cast<int>(y.size());
  uint8_t* const pixels = columns_.reserve(info.bytes());
  const ImageView result =
      source.is_planar() ? ImageView::planar(info, pixels) : ImageView::packed(info, pixels);
  const auto [first_row, stride] = in_order(y, source.data, source.stride);
  for (int plane = 0; plane < (source.is_planar() ? source.channels : 1); ++plane) {
    kernels_.blend(first_row + plane * source.plane_stride, stride, result.stride,
                   y.filter(0, y.size()), pixels + plane * result.plane_stride);
  }
  return result;
}

// The horizontal pass: gives a line for each row of the source.
uint8_t* BytePass::filter_rows(const ImageView& source, const Taps& x, const Line& line) {
  const size_t column = line.channels * kStripRows;  // One pixel of each row of a strip.
  uint8_t* const strip = strip_.reserve(source.size.width * column);
  uint8_t* const filtered = filtered_strip_.reserve((line.width + kStripColumns) * column);
  uint8_t* const rows = rows_.reserve(round_up(source.size.height, kStripRows) * line.pitch);

  const int planes = source.is_planar() ? source.channels : 1;
  const auto [first_column, column_stride] = in_order(x, strip, static_cast<ptrdiff_t>(column));
  for (int top = 0; top < source.size.height; top += kStripRows) {
    const int height = std::min(source.size.height - top, kStripRows);
    for (int plane = 0; plane < planes; ++plane) {
      kernels_.to_strip(source.row(top) + plane * source.plane_stride, source.stride, height,
                        source.row_bytes() / planes, strip + plane * kStripRows,
                        planes * kStripRows);
    }
    kernels_.blend(first_column, column_stride, column, x.filter(0, x.size()), filtered);
    for (size_t run = 0; run < line.runs; ++run) {
      kernels_.from_strip(filtered + run * kStripRows,
                          static_cast<ptrdiff_t>(line.runs * kStripRows), line.run_pitch,
                          rows + top * line.pitch + run * line.run_pitch,
                          static_cast<ptrdiff_t>(line.pitch));
    }
  }
  return rows;
}

void BytePass::run(const Pass& pass, const Taps& x, const Taps& y, ImageView source, Layout layout,
                   uint8_t* out) {
  const Line line(pass.output, layout);
  const DType type = pass.output.dtype;
  if (type != DType::kUint8) {
    line.spread(mean_, [&](size_t c) { return pass.normalization.mean[c]; });
    line.spread(deviation_, [&](size_t c) { return pass.normalization.deviation[c]; });
  }
  // `values` has the row's runs, `apart` bytes from each other.
  const auto store = [&](size_t row, const uint8_t* values, size_t apart) {
    for (size_t run = 0; run < line.runs; ++run, values += apart) {
      uint8_t* to = out + (run * y.size() + row) * line.run_length * size_of(type);
      const size_t at = run * line.run_pitch;
      if (type == DType::kUint8) {
        std::memcpy(to, values, line.run_length);
      } else {
        kernels_.normalize(values, &mean_[at], &deviation_[at], line.pixel_step == 1,
                           line.run_length, type, to);
      }
    }
  };
  uint8_t* const values = line_.reserve(line.pitch);

  // Rows that need at most to be split into three planes, and reversed there, can do without
  // strips.
  const bool splits = !source.is_planar() && line.runs == 3;
  const bool keeps_layout = source.is_planar() == (line.runs > 1);
  const bool mirrored = pass.x.window.mirrored;
  if (pass.kind == Pass::Resampling::kCopy && (splits || keeps_layout) &&
      (!mirrored || line.pixel_step == 1)) {
    const auto planes = [](uint8_t* first, size_t apart) {
      return Rgb{first, first + apart, first + 2 * apart};
    };
    const auto reverse = [&](const uint8_t* from, size_t from_apart, uint8_t* to, size_t to_apart) {
      for (size_t run = 0; run < line.runs; ++run) {
        kernels_.reverse(from + run * from_apart, line.width, to + run * to_apart);
      }
    };
    uint8_t* const reversed = rows_.reserve(line.pitch);
    for (size_t row = 0; row < y.size(); ++row) {
      const uint8_t* pixels = source.row(y[row].first);
      size_t apart = source.plane_stride;
      if (splits && !mirrored && type == DType::kUint8) {
        kernels_.split_rgb(pixels, line.width,
                           planes(out + row * line.width, pass.output.pixels()));
        continue;
      }
      if (splits) {
        kernels_.split_rgb(pixels, line.width, planes(values, line.run_pitch));
        pixels = values;
        apart = line.run_pitch;
      }
      if (!mirrored) {
        store(row, pixels, apart);
      } else if (type == DType::kUint8) {
        reverse(pixels, apart, out + row * line.width, pass.output.pixels());
      } else {
        reverse(pixels, apart, reversed, line.run_pitch);
        store(row, reversed, line.run_pitch);
      }
    }
    return;
  }

  const bool weigh_by_alpha = pass.weighs_by_alpha(source);
  if (weigh_by_alpha) source = premultiply(source);
  if (pass.vertical_first) {
    uint8_t* filtered = filter_rows(filter_columns(source, y), x, line);
    for (size_t row = 0; row < y.size(); ++row, filtered += line.pitch) {
      if (weigh_by_alpha) line.unpremultiply(filtered);
      store(row, filtered, line.run_pitch);
    }
    return;
  }
  const auto [rows, stride] =
      in_order(y, filter_rows(source, x, line), static_cast<ptrdiff_t>(line.pitch));

  // A constant border is the outputs that have no taps.
  const bool has_border = pass.kind == Pass::Resampling::kPad;
  size_t inner_begin = 0;
  size_t inner_end = line.width;
  if (has_border) {
    line.spread(fill_, [&](size_t c) { return std::clamp(pass.border.fill[c], 0.0F, 255.0F); });
    while (inner_begin < inner_end && x[inner_begin].count == 0) ++inner_begin;
    while (inner_begin < inner_end && x[inner_end - 1].count == 0) --inner_end;
  }

  for (size_t row = 0; row < y.size(); ++row) {
    kernels_.blend(rows, stride, line.pitch, y.filter(row, 1), values);
    if (weigh_by_alpha) line.unpremultiply(values);
    if (has_border) {
      line.copy_pixels(fill_.data(), 0, y[row].count == 0 ? inner_end : inner_begin, values);
      line.copy_pixels(fill_.data(), inner_end, line.width, values);
    }
    store(row, values, line.run_pitch);
  }
}

}  // namespace turboloader
