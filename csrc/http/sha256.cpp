// FIPS 180-4 and RFC 2104.
#include "http/sha256.h"

#include <array>
#include <cmath>

namespace turboloader::http {
namespace {

constexpr size_t kBlockBytes = 64;
using State = std::array<uint32_t, 8>;

// The standard takes these from the fractions of the square and cube roots of the first primes.
struct Constants {
  State initial{};
  std::array<uint32_t, 64> rounds{};

  Constants() {
    const auto fraction = [](double x) { return static_cast<uint32_t>(std::fmod(x, 1) * 0x1p32); };
    for (size_t found = 0, n = 2; found < rounds.size(); ++n) {
      size_t divisor = 2;
      while (n % divisor != 0) ++divisor;
      if (divisor < n) continue;
      if (found < initial.size()) initial[found] = fraction(std::sqrt(n));
      rounds[found++] = fraction(std::cbrt(n));
    }
  }
};

const Constants kConstants;  // NOLINT(bugprone-throwing-static-initialization)

uint32_t rotate(uint32_t x, int bits) { return x >> bits | x << (32 - bits); }

void compress(State& state, Bytes block) {
  std::array<uint32_t, 64> w{};
  for (size_t t = 0; t < 16; ++t) w[t] = read_integer(block.substr(4 * t, 4));
  for (size_t t = 16; t < 64; ++t) {
    w[t] = w[t - 16] + (rotate(w[t - 15], 7) ^ rotate(w[t - 15], 18) ^ w[t - 15] >> 3) + w[t - 7] +
           (rotate(w[t - 2], 17) ^ rotate(w[t - 2], 19) ^ w[t - 2] >> 10);
  }
  State working = state;
  for (size_t t = 0; t < 64; ++t) {
    const auto [a, b, c, d, e, f, g, h] = working;
    const uint32_t first = h + (rotate(e, 6) ^ rotate(e, 11) ^ rotate(e, 25)) +
                           ((e & f) ^ (~e & g)) + kConstants.rounds[t] + w[t];
    const uint32_t second =
        (rotate(a, 2) ^ rotate(a, 13) ^ rotate(a, 22)) + ((a & b) ^ (a & c) ^ (b & c));
    working = {first + second, a, b, c, d + first, e, f, g};
  }
  for (size_t i = 0; i < state.size(); ++i) state[i] += working[i];
}

void append_big_endian(std::string& out, uint64_t value, int bytes) {
  while (bytes-- > 0) out += static_cast<char>(value >> 8 * bytes);
}

}  // namespace

std::string sha256(Bytes message) {
  std::string padded = std::string(message) + '\x80';
  padded.resize(round_up(padded.size() + 8, kBlockBytes) - 8);
  append_big_endian(padded, uint64_t{8} * message.size(), 8);
  State state = kConstants.initial;
  for (size_t at = 0; at < padded.size(); at += kBlockBytes) {
    compress(state, Bytes(padded).substr(at, kBlockBytes));
  }
  std::string digest;
  for (const uint32_t word : state) append_big_endian(digest, word, 4);
  return digest;
}

std::string hmac_sha256(Bytes key, Bytes message) {
  const auto hash = [&](char mask, Bytes text) {
    std::string block = key.size() > kBlockBytes ? sha256(key) : std::string(key);
    block.resize(kBlockBytes);
    for (char& byte : block) byte ^= mask;
    return sha256(block.append(text));
  };
  return hash(0x5c, hash(0x36, message));
}

}  // namespace turboloader::http
