// libjpeg-turbo behind a C++ face.
#pragma once

#include <array>
#include <cstdio>
#include <deque>
#include <optional>
#include <vector>
// jpeglib.h needs <cstdio> first.
#include <jpeglib.h>

#include "codecs/image_codec.h"
#include "codecs/jpeg_huffman.h"
#include "codecs/long_jump.h"

#ifndef LIBJPEG_TURBO_VERSION_NUMBER
#error "turboloader needs libjpeg-turbo; this jpeglib.h belongs to another libjpeg"
#endif

namespace turboloader::jpeg {

// A decompressor over bytes in memory, with its header read. It is made anew for each image: a used
// one would lend its tables to an image that lacks its own, and results would depend on the order.
class Decompressor {
 public:
  explicit Decompressor(Bytes bytes);

  jpeg_decompress_struct* operator->() { return &handle_.info; }
  const jpeg_decompress_struct* operator->() const { return &handle_.info; }

  Bytes unread() const { return as_bytes(source_.next_input_byte, source_.bytes_in_buffer); }

  // Makes libjpeg calls, which return false if the input ran out. See long_jump.h.
  template <class Calls>
  void call(const Calls& calls) {
    bool complete = false;
    if (!attempt(landing_, [&] { complete = calls(&handle_.info); })) throw_error();
    if (!complete) throw DataError("the JPEG is truncated: its data ends before the image does");
  }

  // Puts our Huffman decoder in the place of libjpeg's, where the file and the build allow it. Call
  // it for a file of one scan, `data`, before any row is read. Only the given columns are kept.
  void use_own_huffman(Bytes data, JDIMENSION left, JDIMENSION width);

  // If so, the rows that were read are worthless.
  bool own_huffman_failed() const { return huffman_ && huffman_->scan.failed(); }

 private:
  struct Handle {
    Handle() = default;
    Handle(const Handle&) = delete;
    Handle& operator=(const Handle&) = delete;
    ~Handle() { jpeg_destroy_decompress(&info); }

    jpeg_decompress_struct info{};
  };

  struct OwnHuffman {
    struct Block {  // Of an MCU.
      const HuffmanTable* dc;
      const HuffmanTable* ac;
      int component;
    };

    explicit OwnHuffman(Bytes data) : scan(data) {}

    HuffmanScan scan;
    std::deque<HuffmanTable> tables;
    std::vector<Block> blocks;
    std::array<uint16_t, MAX_COMPS_IN_SCAN> dc_values{};
    JDIMENSION column = 0;  // In MCUs, as are the next two.
    JDIMENSION first_kept = 0;
    JDIMENSION last_kept = 0;
  };

  [[noreturn]] void throw_error();
  static boolean decode_mcu(j_decompress_ptr info, JBLOCKROW* blocks);

  jpeg_error_mgr errors_{};
  jpeg_source_mgr source_{};
  std::jmp_buf landing_{};
  std::optional<OwnHuffman> huffman_;
  Handle handle_;
};

}  // namespace turboloader::jpeg
