#include "codecs/libjpeg.h"

#include <jerror.h>

#include <algorithm>

// libjpeg calls its entropy decoder through a table of functions, which its public header leaves
// opaque. This is how that table begins, in every release up to the newest that we have tested.
struct jpeg_entropy_decoder {
  void (*start_pass)(j_decompress_ptr);
  boolean (*decode_mcu)(j_decompress_ptr, JBLOCKROW*);
};

namespace turboloader::jpeg {

Decompressor::Decompressor(Bytes bytes) {
  handle_.info.err = jpeg_std_error(&errors_);
  handle_.info.client_data = this;
  errors_.emit_message = [](j_common_ptr, int) {};  // A warning is no fault.
  errors_.error_exit = [](j_common_ptr info) {
    std::longjmp(static_cast<Decompressor*>(info->client_data)->landing_, 1);
  };
  // Out of input, this source suspends, as Pillow's does. libjpeg's own would invent an end marker,
  // and fill the rest of the image with grey.
  source_.next_input_byte = data_of(bytes);
  source_.bytes_in_buffer = bytes.size();
  source_.init_source = source_.term_source = [](j_decompress_ptr) {};
  source_.fill_input_buffer = [](j_decompress_ptr) -> boolean { return FALSE; };
  source_.resync_to_restart = jpeg_resync_to_restart;
  source_.skip_input_data = [](j_decompress_ptr info, long count) {
    const size_t skipped = std::min<size_t>(std::max(count, 0L), info->src->bytes_in_buffer);
    info->src->next_input_byte += skipped;
    info->src->bytes_in_buffer -= skipped;
  };
  call([this](j_decompress_ptr info) {
    jpeg_create_decompress(info);
    info->src = &source_;
    return jpeg_read_header(info, TRUE) != JPEG_SUSPENDED;
  });
}

void Decompressor::throw_error() {
  if (errors_.msg_code == JERR_OUT_OF_MEMORY) throw std::bad_alloc();
  std::array<char, JMSG_LENGTH_MAX> message{};
  errors_.format_message(reinterpret_cast<j_common_ptr>(&handle_.info), message.data());
  throw Undecodable(message.data());
}

void Decompressor::use_own_huffman(Bytes data, JDIMENSION left, JDIMENSION width) {
  constexpr bool kTestedRelease = LIBJPEG_TURBO_VERSION_NUMBER < 3'003'000;
  constexpr size_t kWorthTheTables = 2048;
  jpeg_decompress_struct& info = handle_.info;
  if (!kTestedRelease || info.arith_code != FALSE || info.restart_interval != 0 ||
      data.size() < kWorthTheTables) {
    return;
  }
  OwnHuffman& own = huffman_.emplace(data);
  // libjpeg has checked the tables, and supplied the standard ones where the file has none.
  std::array<const HuffmanTable*, size_t{2} * NUM_HUFF_TBLS> built{};
  const auto table = [&](int number, bool is_ac) {
    const HuffmanTable*& found = built[2 * number + (is_ac ? 1 : 0)];
    const JHUFF_TBL* given = (is_ac ? info.ac_huff_tbl_ptrs : info.dc_huff_tbl_ptrs)[number];
    if (found == nullptr) {
      found = &own.tables.emplace_back(HuffmanSpec{given->bits, given->huffval}, is_ac);
    }
    return found;
  };
  for (int block = 0; block < info.blocks_in_MCU; ++block) {
    const int number = info.MCU_membership[block];
    const jpeg_component_info& component = *info.cur_comp_info[number];
    own.blocks.push_back(
        {table(component.dc_tbl_no, false), table(component.ac_tbl_no, true), number});
  }
  const JDIMENSION mcu_width = DCTSIZE * (info.comps_in_scan == 1 ? 1 : info.max_h_samp_factor);
  own.first_kept = left / mcu_width;
  own.last_kept = (left + width - 1) / mcu_width;
  info.entropy->decode_mcu = decode_mcu;
}

// libjpeg calls this for every MCU in order; with no blocks for those in the rows that it skips.
boolean Decompressor::decode_mcu(j_decompress_ptr info, JBLOCKROW* blocks) {
  // NOLINTNEXTLINE(bugprone-unchecked-optional-access): it is set before this is installed.
  OwnHuffman& own = *static_cast<Decompressor*>(info->client_data)->huffman_;
  const bool keep =
      blocks != nullptr && own.column >= own.first_kept && own.column <= own.last_kept;
  if (++own.column == info->MCUs_per_row) own.column = 0;
  for (size_t i = 0; i < own.blocks.size(); ++i) {
    const OwnHuffman::Block& block = own.blocks[i];
    own.scan.read_block(*block.dc, *block.ac, own.dc_values[block.component],
                        keep ? *blocks[i] : nullptr);
  }
  return TRUE;
}

}  // namespace turboloader::jpeg
