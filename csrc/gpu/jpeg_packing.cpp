#include "gpu/jpeg_packing.h"

#include <algorithm>

#include "codecs/image/jpeg_pixels.h"

namespace turboloader::gpu {
namespace {

constexpr int kBlock = 8;

// Adds each row's run of the scan to the source, and gives where the segments begin in it.
std::vector<ScanSegment> add_segments(const jpeg::CodedImage& image, const Rect& window,
                                      SampleCommands& commands) {
  const jpeg::EntryIndex& index = image.index;
  const int right = window.left + window.width;
  std::vector<ScanSegment> segments;
  segments.reserve(static_cast<size_t>(window.width / index.spacing() + 2) * window.height);
  for (int row = window.top; row < window.top + window.height; ++row) {
    const size_t begin = index.at(window.left, row).position / 8;
    const auto end = divide_up<size_t>(index.after(right - 1, row, image.scan.size() * 8), 8);
    for (int column = window.left - window.left % index.spacing(); column < right;
         column += index.spacing()) {
      const auto [position, dc] = index.at(column, row);
      segments.push_back({static_cast<uint32_t>(position + 8 * (commands.source_bytes() - begin)),
                          {dc[0], dc[1], dc[2], 0}});
    }
    commands.add_source(image.scan.substr(begin, end - begin));
  }
  return segments;
}

List<HuffmanCodes> add_tables(const jpeg::CodedImage& image, SampleCommands& commands) {
  static_assert(sizeof(HuffmanCodes) == sizeof(jpeg::CodedImage::CodeTable));
  return {commands.add_list(image.tables.data(), image.tables.size()).offset};
}

// libjpeg interpolates only by factors of two, and across only in an image wide enough.
bool interpolates(const ComposePixels::Component& own) {
  return own.down <= 2 && (own.across == 1 || (own.across == 2 && own.last_column >= 2));
}

}  // namespace

void pack_jpeg(const jpeg::CodedImage& image, const Rect& region, const View& pixels,
               SampleCommands& commands) {
  const Rect window = jpeg::window_around(region, image.mcu_size, image.mcus);
  const std::vector<ScanSegment> segments = add_segments(image, window, commands);
  const auto count = static_cast<int>(image.components.size());

  DecodeBlocks decode{};
  decode.segments = commands.add_list(segments.data(), segments.size());
  decode.tables = add_tables(image, commands);
  decode.table_count = static_cast<int>(image.tables.size());
  decode.words = static_cast<int>(commands.source_bytes() / 4 + 1);
  decode.pieces_per_row = static_cast<int>(segments.size()) / window.height;
  decode.spacing = std::min(image.index.spacing(), image.mcus.width);
  decode.left = window.left;
  decode.right = window.left + window.width;
  decode.top = window.top;
  decode.rows = window.height;
  decode.image_width = image.mcus.width;
  decode.restart_interval = image.restart_interval;
  decode.component_count = count;

  ComposePixels compose{{{}, pixels}, region.left, region.top, count, image.is_ycc, {}};
  int planes_bytes = 0;
  for (int c = 0; c < count; ++c) {
    const auto& [blocks, dc_table, ac_table, quantization] = image.components[c];
    // This counts the samples in an MCU.
    const Size samples{blocks.width * kBlock, blocks.height * kBlock};
    const int pitch = window.width * samples.width;
    decode.components[c] = {
        blocks.width, blocks.height, planes_bytes, pitch, dc_table, ac_table, {}};
    std::copy(quantization.begin(), quantization.end(), decode.components[c].quantization);

    ComposePixels::Component& own = compose.components[c];
    own.origin = planes_bytes - window.top * samples.height * pitch - window.left * samples.width;
    own.pitch = pitch;
    own.across = image.mcu_size.width / samples.width;
    own.down = image.mcu_size.height / samples.height;
    own.last_column = (image.size.width - 1) / own.across;
    own.last_row = (image.size.height - 1) / own.down;
    own.interpolates = interpolates(own);
    planes_bytes += pitch * window.height * samples.height;
  }
  commands.add(decode, segments.size(), planes_bytes, &DecodeBlocks::segments,
               &DecodeBlocks::tables);
  commands.add(compose, pixels.pixels(), static_cast<size_t>(pixels.pixels()) * pixels.channels);
}

}  // namespace turboloader::gpu
