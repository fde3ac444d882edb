#pragma once

#include <cstdint>

namespace turboloader {

// Zigzag says where the n-th coefficient in a JPEG's stream lies in its block. The order runs along
// the anti-diagonals.
struct Zigzag {
  uint8_t place[64]{};

  constexpr Zigzag() {
    int n = 0;
    for (int diagonal = 0; diagonal < 15; ++diagonal) {
      for (int i = 0; i <= diagonal; ++i) {
        const int row = diagonal % 2 != 0 ? i : diagonal - i;
        const int column = diagonal - row;
        if (row < 8 && column < 8) place[n++] = static_cast<uint8_t>(row * 8 + column);
      }
    }
  }
};

inline constexpr Zigzag kZigzag;

// Moves 64 coefficients from the stream's order to their places, and leaves zeros behind.
using Unzigzag = void(int16_t* stream, int16_t* block);

}  // namespace turboloader
