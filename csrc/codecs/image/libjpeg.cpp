#include "codecs/image/libjpeg.h"

#include <jerror.h>

#include <algorithm>

// libjpeg calls its entropy decoder through a table of functions, which its public header leaves
// opaque. This is how that table begins, in every release up to the newest that we have tested.
struct jpeg_entropy_decoder {
  void (*start_pass)(j_decompress_ptr);
  boolean (*decode_mcu)(j_decompress_ptr, JBLOCKROW*);
};

namespace turboloader::jpeg {
namespace {

bool is_huffman_of_8_bits(const jpeg_decompress_struct& info) {
  return info.arith_code == FALSE && info.data_precision == 8;
}

HuffmanSpec spec_of(const JHUFF_TBL* table) {
  return table == nullptr ? HuffmanSpec{} : HuffmanSpec{table->bits, table->huffval};
}

}  // namespace

Decompressor::Decompressor(Bytes bytes) {
  handle_.info.err = jpeg_std_error(&errors_);
  handle_.info.client_data = this;
  errors_.emit_message = [](j_common_ptr info, int level) {  // A warning is no fault.
    if (level < 0) ++info->err->num_warnings;
  };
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

std::optional<ScanData> Decompressor::read_scan(Scratch& buffer) {
  constexpr size_t kWorthTheTables = 2048;
  const jpeg_decompress_struct& info = handle_.info;
  const bool is_sequential = info.Ss == 0 && info.Se == 63 && info.Ah == 0 && info.Al == 0;
  bool is_ours = is_sequential && is_huffman_of_8_bits(info) && !has_many_scans() &&
                 (info.num_components == 1 || info.num_components == 3) &&
                 unread().size() >= kWorthTheTables;
  for (int c = 0; c < info.comps_in_scan; ++c)
    is_ours &= info.cur_comp_info[c]->component_index == c;
  return is_ours ? ScanData::read(unread(), buffer) : std::nullopt;
}

std::optional<Progression> Decompressor::read_progression(Scratch& buffer) const {
  const jpeg_decompress_struct& info = handle_.info;
  if (info.progressive_mode == FALSE || !is_huffman_of_8_bits(info) || info.restart_interval != 0) {
    return std::nullopt;
  }
  std::vector<int> ids;
  for (int c = 0; c < info.num_components; ++c) {
    const int id = info.comp_info[c].component_id;
    if (std::count(ids.begin(), ids.end(), id) > 0) return std::nullopt;
    ids.push_back(id);
  }
  Progression::Specs specs{};
  std::transform(info.dc_huff_tbl_ptrs, info.dc_huff_tbl_ptrs + NUM_HUFF_TBLS, specs[0].begin(),
                 spec_of);
  std::transform(info.ac_huff_tbl_ptrs, info.ac_huff_tbl_ptrs + NUM_HUFF_TBLS, specs[1].begin(),
                 spec_of);
  // libjpeg has read the first scan's marker and header.
  const size_t header = 8 + size_t{2} * info.comps_in_scan;
  return Progression::read({unread().data() - header, unread().size() + header}, ids, specs,
                           buffer);
}

std::optional<Frame> Decompressor::frame() const {
  const jpeg_decompress_struct& info = handle_.info;
  const bool is_grey = info.num_components == 1;
  const Size luma{info.comp_info[0].h_samp_factor, info.comp_info[0].v_samp_factor};
  Frame frame{size(), info.num_components, is_grey ? Size{1, 1} : luma, {}};
  // libjpeg does not interpolate chroma that is only two samples wide.
  const bool is_common = luma.width <= 2 && luma.height <= luma.width && frame.size.width > 4;
  if (!is_grey && (info.jpeg_color_space != JCS_YCbCr || !is_common)) return std::nullopt;
  for (int c = 0; c < frame.components; ++c) {
    const jpeg_component_info& own = info.comp_info[c];
    const bool has_table = own.quant_tbl_no >= 0 && own.quant_tbl_no < NUM_QUANT_TBLS &&
                           info.quant_tbl_ptrs[own.quant_tbl_no] != nullptr;
    if (!has_table || (c > 0 && own.h_samp_factor * own.v_samp_factor != 1)) return std::nullopt;
    std::copy_n(info.quant_tbl_ptrs[own.quant_tbl_no]->quantval, DCTSIZE2,
                frame.quantization[c].begin());
  }
  return frame;
}

// Only starting makes libjpeg do that, and it is slow, so a file that is plainly in order is
// spared.
void Decompressor::check_tables() {
  const jpeg_decompress_struct& info = handle_.info;
  const auto has_tables = [&](const jpeg_component_info& own) {
    return std::max(own.dc_tbl_no, own.ac_tbl_no) < NUM_HUFF_TBLS &&
           spec_of(info.dc_huff_tbl_ptrs[own.dc_tbl_no]).is_valid(false) &&
           spec_of(info.ac_huff_tbl_ptrs[own.ac_tbl_no]).is_valid(true);
  };
  if (frame() && std::all_of(info.comp_info, info.comp_info + info.num_components, has_tables))
    return;
  pretend_size({1, 1});  // Starting sets memory aside by the size.
  call([](j_decompress_ptr info) { return jpeg_start_decompress(info) != FALSE; });
}

Size Decompressor::mcu_size() const {
  const jpeg_decompress_struct& info = handle_.info;
  if (info.comps_in_scan == 1) return {DCTSIZE, DCTSIZE};
  return {DCTSIZE * info.max_h_samp_factor, DCTSIZE * info.max_v_samp_factor};
}

Size Decompressor::blocks_in_mcu(int component) const {
  const jpeg_component_info& own = handle_.info.comp_info[component];
  return handle_.info.comps_in_scan == 1 ? Size{1, 1} : Size{own.h_samp_factor, own.v_samp_factor};
}

Size Decompressor::mcus() const {
  return {divide_up<int>(handle_.info.image_width, mcu_size().width),
          divide_up<int>(handle_.info.image_height, mcu_size().height)};
}

// These are the fields that reading the header derives from the size. The rest follow at the start.
void Decompressor::pretend_size(Size size) {
  jpeg_decompress_struct& info = handle_.info;
  info.image_width = size.width;
  info.image_height = size.height;
  info.total_iMCU_rows = divide_up(size.height, DCTSIZE * info.max_v_samp_factor);
  for (int c = 0; c < info.num_components; ++c) {
    jpeg_component_info& own = info.comp_info[c];
    own.downsampled_width = divide_up(size.width * own.h_samp_factor, info.max_h_samp_factor);
    own.downsampled_height = divide_up(size.height * own.v_samp_factor, info.max_v_samp_factor);
    own.width_in_blocks = divide_up<JDIMENSION>(own.downsampled_width, DCTSIZE);
    own.height_in_blocks = divide_up<JDIMENSION>(own.downsampled_height, DCTSIZE);
  }
}

ScanLayout Decompressor::scan_layout(Size mcus) const {
  const jpeg_decompress_struct& info = handle_.info;
  ScanLayout layout{{}, {}, mcus, static_cast<int>(info.restart_interval)};
  std::array<const HuffmanTable*, size_t{2} * NUM_HUFF_TBLS> built{};
  const auto table = [&](int number, bool is_ac) {
    const HuffmanTable*& found = built[2 * number + (is_ac ? 1 : 0)];
    const JHUFF_TBL* given = (is_ac ? info.ac_huff_tbl_ptrs : info.dc_huff_tbl_ptrs)[number];
    if (found == nullptr) {
      found = &layout.tables.emplace_back(spec_of(given), is_ac);
    }
    return found;
  };
  for (int c = 0; c < info.num_components; ++c) {
    const jpeg_component_info& own = info.comp_info[c];
    const auto [across, down] = blocks_in_mcu(c);
    layout.blocks.insert(layout.blocks.end(), static_cast<size_t>(across) * down,
                         {table(own.dc_tbl_no, false), table(own.ac_tbl_no, true), c});
  }
  return layout;
}

bool Decompressor::take_mcus_from(IndexedScan& scan) {
  if (LIBJPEG_TURBO_VERSION_NUMBER >= 3'003'000) return false;
  scan_ = &scan;
  handle_.info.entropy->decode_mcu = [](j_decompress_ptr info, JBLOCKROW* blocks) -> boolean {
    auto& self = *static_cast<Decompressor*>(info->client_data);
    if (self.mcus_left_ == 0) {
      self.next_block_ = self.scan_->next_row();
      self.mcus_left_ = info->MCUs_per_row;
    }
    --self.mcus_left_;
    Unzigzag* const unzigzag = active_kernels().unzigzag;
    for (int n = 0; n < info->blocks_in_MCU; ++n) unzigzag(*self.next_block_++, *blocks[n]);
    return TRUE;
  };
  return true;
}

}  // namespace turboloader::jpeg
