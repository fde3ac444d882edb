#include "codecs/image/jpeg_coded.h"

#include <algorithm>
#include <utility>

#include "codecs/image/jpeg_index_builder.h"
#include "codecs/image/libjpeg.h"

namespace turboloader::jpeg {
namespace {

bool has_plain_colors(const jpeg_decompress_struct& info) {
  for (int c = 0; c < info.comps_in_scan; ++c) {
    if (info.cur_comp_info[c]->component_index != c) return false;
  }
  return info.data_precision == 8 && (info.num_components == 1 || info.num_components == 3);
}

std::optional<EntryIndex> find_or_build_index(Bytes bytes, const Decompressor& jpeg,
                                              const ScanData& data, Size mcus,
                                              DecoderTools& tools) {
  auto empty = EntryIndex::plan(mcus, ContentCache::longest_entry(bytes.size()));
  if (!empty) return std::nullopt;
  ContentCache* const cache = tools.cache;
  const Fingerprint subject = cache != nullptr ? fingerprint(bytes) : Fingerprint{};
  if (auto found = EntryIndex::find(cache, subject, mcus, data.bits)) {
    tools.used_cache = true;
    return found;
  }
  auto built = build_index(data, jpeg.scan_layout(mcus), std::move(*empty), tools.coefficients);
  if (built && cache != nullptr) cache->keep(subject, built->stored());
  return built;
}

void describe_components(const jpeg_decompress_struct& info, CodedImage& image) {
  std::vector<const JHUFF_TBL*> known;
  const auto number_of = [&](const JHUFF_TBL* given) {
    const size_t number = std::find(known.begin(), known.end(), given) - known.begin();
    if (number == known.size()) {
      known.push_back(given);
      CodedImage::CodeTable& table = image.tables.emplace_back();
      std::copy_n(given->bits, table.counts.size(), table.counts.begin());
      std::copy_n(given->huffval, table.symbols.size(), table.symbols.begin());
    }
    return static_cast<int>(number);
  };
  for (int c = 0; c < info.num_components; ++c) {
    const jpeg_component_info& own = info.comp_info[c];
    image.components.push_back({{own.MCU_width, own.MCU_height},
                                number_of(info.dc_huff_tbl_ptrs[own.dc_tbl_no]),
                                number_of(info.ac_huff_tbl_ptrs[own.ac_tbl_no]),
                                {}});
    std::copy_n(own.quant_table->quantval, DCTSIZE2, image.components[c].quantization.begin());
  }
}

}  // namespace

std::optional<CodedImage> CodedImage::read(Bytes bytes, DecoderTools& tools) {
  Decompressor jpeg(bytes);
  const std::optional<ScanData> data = jpeg.read_scan(tools.stream);
  if (!data || !has_plain_colors(*jpeg)) return std::nullopt;
  const Size size = jpeg.size();
  const Size mcus = jpeg.mcus();

  // Starting checks the tables and the sampling, and sets memory aside by the size.
  jpeg.pretend_size({1, 1});
  jpeg.call([](j_decompress_ptr info) { return jpeg_start_decompress(info) != FALSE; });
  std::optional<EntryIndex> index = find_or_build_index(bytes, jpeg, *data, mcus, tools);
  if (!index) return std::nullopt;
  CodedImage image{size,
                   jpeg.mcu_size(),
                   mcus,
                   static_cast<int>(jpeg->restart_interval),
                   jpeg->jpeg_color_space == JCS_YCbCr,
                   {},
                   {},
                   as_bytes(data->data, data->bits / 8),
                   std::move(*index)};
  describe_components(*jpeg, image);
  return image;
}

}  // namespace turboloader::jpeg
