#include "codecs/image/jpeg_coded.h"

#include <algorithm>
#include <utility>

#include "codecs/image/jpeg_index_builder.h"
#include "codecs/image/libjpeg.h"

namespace turboloader::jpeg {
namespace {

void describe_components(const Decompressor& jpeg, CodedImage& image) {
  const jpeg_decompress_struct& info = *jpeg;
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
    image.components.push_back({jpeg.blocks_in_mcu(c),
                                number_of(info.dc_huff_tbl_ptrs[own.dc_tbl_no]),
                                number_of(info.ac_huff_tbl_ptrs[own.ac_tbl_no]),
                                {}});
    std::copy_n(info.quant_tbl_ptrs[own.quant_tbl_no]->quantval, DCTSIZE2,
                image.components[c].quantization.begin());
  }
}

}  // namespace

std::optional<CodedImage> CodedImage::read(Bytes bytes, DecoderTools& tools) {
  Decompressor jpeg(bytes);
  const std::optional<ScanData> data = jpeg.read_scan(tools.stream);
  if (!data) return std::nullopt;
  const Size size = jpeg.size();
  const Size mcus = jpeg.mcus();
  const CachedIndex cached(tools.cache, bytes, mcus);
  const std::optional<EntryIndex>& empty = cached.empty();
  if (!empty) return std::nullopt;
  jpeg.check_tables();
  std::optional<EntryIndex> index = cached.find(data->bits);
  tools.used_cache = index.has_value();
  if (!index) {
    index = build_index(*data, jpeg.scan_layout(mcus), *empty, tools.coefficients);
    if (index) cached.keep(*index);
  }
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
  describe_components(jpeg, image);
  return image;
}

}  // namespace turboloader::jpeg
