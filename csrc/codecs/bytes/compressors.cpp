// The codecs that are other people's libraries.
#include <algorithm>
#include <cerrno>
#include <climits>
#include <memory>
#include <new>

#include "codecs/bytes/byte_codec.h"

#ifdef TURBOLOADER_LIBDEFLATE
#include <libdeflate.h>
#else
#include <zlib.h>
#endif
#ifdef TURBOLOADER_ZSTD
#include <zstd.h>
#endif
#ifdef TURBOLOADER_LZ4
#include <lz4.h>
#endif
#ifdef TURBOLOADER_BLOSC
#include <blosc.h>
#endif

namespace turboloader {
namespace {

// This thread's context of a library.
template <auto create, auto destroy>
auto* context() {
  using Context = std::remove_pointer_t<decltype(create())>;
  thread_local std::unique_ptr<Context, decltype(destroy)> held(nullptr, destroy);
  if (!held) held.reset(create());
  if (!held) throw std::bad_alloc();
  return held.get();
}

enum class Wrapper : uint8_t { kNone, kZlib, kGzip };

#ifdef TURBOLOADER_LIBDEFLATE

std::string deflate_version() { return std::string("libdeflate ") + LIBDEFLATE_VERSION_STRING; }

// Takes one stream off the front of `in`.
size_t inflate_stream(Bytes& in, MutableBytes buffer, Wrapper wrapper) {
  const auto inflate = wrapper == Wrapper::kGzip   ? libdeflate_gzip_decompress_ex
                       : wrapper == Wrapper::kZlib ? libdeflate_zlib_decompress_ex
                                                   : libdeflate_deflate_decompress_ex;
  size_t used = 0;
  size_t made = 0;
  if (inflate(context<libdeflate_alloc_decompressor, libdeflate_free_decompressor>(), in.data(),
              in.size(), buffer.data, buffer.size, &used, &made) != LIBDEFLATE_SUCCESS) {
    corrupt("gzip");
  }
  in.remove_prefix(used);
  return made;
}

#else

std::string deflate_version() { return std::string("zlib ") + zlibVersion(); }

size_t inflate_stream(Bytes& in, MutableBytes buffer, Wrapper wrapper) {
  if (in.size() > UINT_MAX || buffer.size > UINT_MAX) corrupt("gzip", "over 4 GiB");
  z_stream stream{};
  const int window_bits = wrapper == Wrapper::kGzip ? 31 : wrapper == Wrapper::kZlib ? 15 : -15;
  if (inflateInit2(&stream, window_bits) != Z_OK) throw std::bad_alloc();
  stream.next_in = const_cast<uint8_t*>(data_of(in));
  stream.avail_in = static_cast<uInt>(in.size());
  stream.next_out = buffer.data;
  stream.avail_out = static_cast<uInt>(buffer.size);
  const int status = inflate(&stream, Z_FINISH);
  inflateEnd(&stream);
  if (status != Z_STREAM_END) corrupt("gzip");
  in.remove_prefix(stream.total_in);
  return stream.total_out;
}

#endif

Bytes decode_zlib(Bytes in, MutableBytes buffer, size_t /*item_bytes*/) {
  return buffer.first(inflate_stream(in, buffer, Wrapper::kZlib));
}

Bytes decode_deflate(Bytes in, MutableBytes buffer, size_t /*item_bytes*/) {
  return buffer.first(inflate_stream(in, buffer, Wrapper::kNone));
}

Bytes decode_gzip(Bytes in, MutableBytes buffer, size_t /*item_bytes*/) {
  size_t made = inflate_stream(in, buffer, Wrapper::kGzip);
  while (starts_with(in, "\x1f\x8b")) {
    made += inflate_stream(in, {buffer.data + made, buffer.size - made}, Wrapper::kGzip);
  }
  return buffer.first(made);
}

#ifdef TURBOLOADER_ZSTD
std::string zstd_version() { return std::string("zstd ") + ZSTD_versionString(); }

Bytes decode_zstd(Bytes in, MutableBytes buffer, size_t /*item_bytes*/) {
  const size_t made = ZSTD_decompressDCtx(context<ZSTD_createDCtx, ZSTD_freeDCtx>(), buffer.data,
                                          buffer.size, in.data(), in.size());
  if (ZSTD_isError(made) != 0) corrupt("zstd", ZSTD_getErrorName(made));
  return buffer.first(made);
}
#endif

#ifdef TURBOLOADER_LZ4
std::string lz4_version() { return std::string("lz4 ") + LZ4_versionString(); }

Bytes take(Bytes& in, size_t count) {
  if (count > in.size()) corrupt("lz4");
  const Bytes taken = in.substr(0, count);
  in.remove_prefix(count);
  return taken;
}

void decode_lz4_block(Bytes in, uint8_t* out, size_t size) {
  if (in.size() > INT_MAX || size > INT_MAX ||
      LZ4_decompress_safe(in.data(), reinterpret_cast<char*>(out), static_cast<int>(in.size()),
                          static_cast<int>(size)) != static_cast<int>(size)) {
    corrupt("lz4");
  }
}

// numcodecs stores the size and then one block.
Bytes decode_lz4(Bytes in, MutableBytes buffer, size_t /*item_bytes*/) {
  const size_t size = read_integer(take(in, 4), false);
  if (size > buffer.size) corrupt("lz4");
  decode_lz4_block(in, buffer.data, size);
  return buffer.first(size);
}

// HDF5's filter stores the size, the size of a block, and then each block after its stored size.
Bytes decode_hdf5_lz4(Bytes in, MutableBytes buffer, size_t /*item_bytes*/) {
  const uint32_t high_half = read_integer(take(in, 4));
  const size_t size = read_integer(take(in, 4));
  const size_t block = read_integer(take(in, 4));
  if (high_half != 0 || size > buffer.size || block == 0) corrupt("lz4");
  for (size_t made = 0; made < size;) {
    const size_t wanted = std::min(block, size - made);
    const Bytes stored = take(in, read_integer(take(in, 4)));
    if (stored.size() == wanted) {
      copy_bytes(stored.data(), wanted, buffer.data + made);
    } else {
      decode_lz4_block(stored, buffer.data + made, wanted);
    }
    made += wanted;
  }
  return buffer.first(size);
}
#endif

#ifdef TURBOLOADER_BLOSC
Bytes decode_blosc(Bytes in, MutableBytes buffer, size_t /*item_bytes*/) {
  size_t size = 0;
  if (blosc_cbuffer_validate(in.data(), in.size(), &size) != 0 || size > buffer.size)
    corrupt("blosc");
  errno = 0;
  if (blosc_decompress_ctx(in.data(), buffer.data, size, 1) != static_cast<int>(size)) {
    if (errno == ENOMEM) throw std::bad_alloc();  // Its result does not tell that from damage.
    corrupt("blosc");
  }
  return buffer.first(size);
}

std::string blosc_version() { return std::string("c-blosc ") + blosc_get_version_string(); }
#endif

}  // namespace

uint32_t crc32_of(Bytes bytes) {
#ifdef TURBOLOADER_LIBDEFLATE
  return libdeflate_crc32(0, bytes.data(), bytes.size());
#else
  return crc32_z(0, data_of(bytes), bytes.size());
#endif
}

extern const ByteCodec kDeflateCodec{"deflate", decode_deflate, deflate_version};
extern const ByteCodec kZlibCodec{"zlib", decode_zlib, deflate_version};
extern const ByteCodec kGzipCodec{"gzip", decode_gzip, deflate_version};
#ifdef TURBOLOADER_ZSTD
extern const ByteCodec kZstdCodec{"zstd", decode_zstd, zstd_version};
#endif
#ifdef TURBOLOADER_LZ4
extern const ByteCodec kLz4Codec{"lz4", decode_lz4, lz4_version};
extern const ByteCodec kHdf5Lz4Codec{"hdf5-lz4", decode_hdf5_lz4, lz4_version};
#endif
#ifdef TURBOLOADER_BLOSC
extern const ByteCodec kBloscCodec{"blosc", decode_blosc, blosc_version};
#endif

}  // namespace turboloader
