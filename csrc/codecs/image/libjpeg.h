// libjpeg-turbo behind a C++ face.
#pragma once

#include <array>
#include <cstdio>
// jpeglib.h needs <cstdio> first.
#include <jpeglib.h>

#include "codecs/image/image_codec.h"
#include "codecs/image/jpeg_progression.h"
#include "codecs/image/jpeg_scan.h"
#include "codecs/image/long_jump.h"

#ifndef LIBJPEG_TURBO_VERSION_NUMBER
#error "turboloader needs libjpeg-turbo; this jpeglib.h belongs to another libjpeg"
#endif

namespace turboloader::jpeg {

// A Decompressor reads bytes in memory, and its constructor reads the header. It is made anew for
// each image: a used one would lend its tables to an image that lacks its own, and results would
// depend on the order.
class Decompressor {
 public:
  explicit Decompressor(Bytes bytes);

  jpeg_decompress_struct* operator->() { return &handle_.info; }
  const jpeg_decompress_struct* operator->() const { return &handle_.info; }
  const jpeg_decompress_struct& operator*() const { return handle_.info; }

  Bytes unread() const { return as_bytes(source_.next_input_byte, source_.bytes_in_buffer); }

  // Makes libjpeg calls, which return false if the input ran out. See long_jump.h.
  template <class Calls>
  void call(const Calls& calls) {
    bool complete = false;
    if (!attempt(landing_, [&] { complete = calls(&handle_.info); })) throw_error();
    if (!complete) throw Undecodable("it is truncated: its data ends before the image does");
  }

  bool has_many_scans() { return jpeg_has_multiple_scans(&handle_.info) != FALSE; }

  // The scan, if it is the only one, sequential and Huffman-coded, and long enough to be worth our
  // tables; and if its components are at most three, and in order.
  std::optional<ScanData> read_scan(Scratch& buffer);

  // The scans, if they are progressive, Huffman-coded, without restarts, and all in order.
  std::optional<Progression> read_progression(Scratch& buffer) const;

  // The frame, if it is of a kind whose pixels we make ourselves.
  std::optional<Frame> frame() const;

  // Checks the tables and the sampling, and has libjpeg supply tables that the file leaves out. No
  // row can be read after this.
  void check_tables();

  Size size() const {
    return {static_cast<int>(handle_.info.image_width),
            static_cast<int>(handle_.info.image_height)};
  }

  // These give the size of an MCU in pixels, and the number of MCUs.
  Size mcu_size() const;
  Size mcus() const;
  Size blocks_in_mcu(int component) const;

  // Makes libjpeg take the image for one of this size, which is at most its own. Call it before
  // starting.
  void pretend_size(Size size);

  // Call this after `read_scan` has succeeded, and after starting or `check_tables`.
  ScanLayout scan_layout(Size mcus) const;

  // Puts `scan` in the place of libjpeg's entropy decoder, before any row is read. Returns false if
  // this build's libjpeg is newer than those in which that was tested.
  bool take_mcus_from(IndexedScan& scan);

 private:
  struct Handle {
    Handle() = default;
    Handle(const Handle&) = delete;
    Handle& operator=(const Handle&) = delete;
    ~Handle() { jpeg_destroy_decompress(&info); }

    jpeg_decompress_struct info{};
  };

  [[noreturn]] void throw_error();

  jpeg_error_mgr errors_{};
  jpeg_source_mgr source_{};
  std::jmp_buf landing_{};
  IndexedScan* scan_ = nullptr;
  Block* next_block_ = nullptr;
  JDIMENSION mcus_left_ = 0;  // These are in the row that `next_block_` is in.
  Handle handle_;
};

}  // namespace turboloader::jpeg
