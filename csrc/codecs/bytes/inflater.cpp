#include "codecs/bytes/inflater.h"

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace turboloader {
namespace {

constexpr size_t kInputBytes = 65536;
constexpr int kRawWindow = -15;
constexpr int kWindowWithEitherHeader = 15 + 32;

// What all of a stream will come to, once `used` of its bytes have given `made`. gzip ends in the
// size, but that is of the last member only, and modulo 4 GiB.
uint64_t expected_size(Bytes compressed, uint64_t used, uint64_t made) {
  const uint32_t stated = read_integer(compressed.substr(compressed.size() - 4), false);
  const bool may_be_true = compression_of(compressed) == Compression::kGzip && stated >= made;
  return may_be_true ? stated : made / used * compressed.size();
}

}  // namespace

Compression compression_of(Bytes front) {
  if (starts_with(front, "\x1f\x8b")) return Compression::kGzip;
  const uint32_t header = front.size() < 2 ? 0 : read_integer(front.substr(0, 2));
  return (header & 0x8f20) == 0x0800 && header % 31 == 0 ? Compression::kZlib : Compression::kNone;
}

void Inflater::End::operator()(z_stream_s* stream) const {
  const std::unique_ptr<z_stream> owner(stream);
  inflateEnd(stream);
}

Inflater::Inflater(ByteSource& input, Compression compression)
    : input_(input), compression_(compression), stream_(new z_stream{}) {
  if (inflateInit2(stream_.get(), kWindowWithEitherHeader) != Z_OK) throw std::bad_alloc();
}

Inflater::Inflater(ByteSource& input, Compression compression, uint64_t bit, Bytes history)
    : Inflater(input, compression) {
  entered_midway_ = true;
  position_ = bit / 8;
  inflateReset2(stream_.get(), kRawWindow);
  if (const int used = static_cast<int>(bit % 8); used > 0) {
    inflatePrime(stream_.get(), 8 - used, *data_of(input.fetch_all(position_++, 1)) >> used);
  }
  if (inflateSetDictionary(stream_.get(), data_of(history), history.size()) != Z_OK) {
    throw std::bad_alloc();
  }
}

size_t Inflater::read(uint8_t* out, size_t count) {
  if (at_end_) return 0;
  z_stream& stream = *stream_;
  // Pieces end at multiples of their size, so that none straddles two of the source's reads.
  const Bytes piece = input_.fetch(position_, kInputBytes - position_ % kInputBytes);
  stream.next_in = data_of(piece);
  stream.avail_in = static_cast<uInt>(piece.size());
  stream.next_out = out;
  stream.avail_out = static_cast<uInt>(std::min<size_t>(count, size_t{1} << 30));
  const int status = inflate(&stream, Z_BLOCK);
  position_ += piece.size() - stream.avail_in;
  const size_t made = stream.next_out - out;

  if (status == Z_STREAM_END) {
    start_next_member();
  } else if (status == Z_MEM_ERROR) {
    throw std::bad_alloc();
  } else if (status == Z_BUF_ERROR && piece.empty()) {
    throw DataError("the file is truncated: its compressed stream breaks off at byte " +
                    std::to_string(position_));
  } else if (status != Z_OK && status != Z_BUF_ERROR) {
    throw DataError("the compressed stream is corrupt before byte " + std::to_string(position_) +
                    " (" + (stream.msg != nullptr ? stream.msg : "it needs a dictionary") + ")");
  }
  return made;
}

void Inflater::start_next_member() {
  // zlib takes a member's trailer only if it has seen the header.
  if (std::exchange(entered_midway_, false))
    position_ += compression_ == Compression::kGzip ? 8 : 4;
  size_t zeros = Bytes::npos;  // gzip allows them after a member.
  while (zeros == Bytes::npos && !at_end_) {
    const Bytes piece = input_.fetch(position_, kInputBytes - position_ % kInputBytes);
    zeros = piece.find_first_not_of('\0');
    position_ += std::min(zeros, piece.size());
    at_end_ = piece.empty();
  }
  inflateReset2(stream_.get(), kWindowWithEitherHeader);
  stream_->data_type = 0;
}

// zlib's data_type: 128 between blocks, 64 after the last, and the bits of input still unused.
bool Inflater::at_block() const { return (stream_->data_type & (128 | 64)) == 128; }

uint64_t Inflater::bit() const { return position_ * 8 - (stream_->data_type & 63); }

std::string Inflater::history() const {
  std::string bytes(kHistoryBytes, '\0');
  uInt size = 0;
  inflateGetDictionary(stream_.get(), reinterpret_cast<Bytef*>(bytes.data()), &size);
  std::rotate(bytes.begin(), bytes.begin() + size, bytes.end());
  return bytes;
}

void inflate_all(Bytes compressed, uint64_t max_bytes, std::string& out) {
  // To find a bomb by inflating it takes seconds, so a stream that gets this far is judged early.
  constexpr size_t kUnjudgedBytes = size_t{32} << 20;
  MemorySource input(compressed);
  Inflater inflater(input, compression_of(compressed));
  size_t made = 0;
  out.clear();
  while (!inflater.at_end()) {
    if (made == out.size()) {
      uint64_t capacity = 2 * uint64_t{made} + 4096;
      if (made >= kUnjudgedBytes) {
        const uint64_t expected = expected_size(compressed, inflater.bit() / 8, made);
        capacity = std::max(checked_size("value", expected, max_bytes), made + made / 8);
      }
      out.resize(static_cast<size_t>(std::min(capacity, max_bytes) + 1));
    }
    made += inflater.read(reinterpret_cast<uint8_t*>(out.data()) + made, out.size() - made);
    checked_size("value", made, max_bytes);
  }
  out.resize(made);
}

}  // namespace turboloader
