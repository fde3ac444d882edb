// These structs are what the CPU tells the GPU. The core and the kernels both include this file.
//
// Note: the way through the GPU
//
// A worker turns one sample's plan into a few *operations*, and copies them into a pinned *staging
// buffer*, with the pixels or the JPEG data that the first of them reads. The samples in one
// staging buffer are an *upload*, and most batches are one upload. Python copies the buffer to the
// GPU at once, and makes the launches that the core has listed for it. Each launch runs one kernel,
// on one operation from each of many samples: these are its *tasks*. A sample's last image is its
// row of the batch, and those before it take turns in two places in the upload's *scratch* memory.
#pragma once

#include <cstdint>

#include "base/levels.h"

namespace turboloader::gpu {

// Each row gives a kernel's operation, its name, its file, the threads of a block, and the items of
// work that a block should get.
#define TURBOLOADER_GPU_KERNELS(X)                            \
  X(DecodeBlocks, decode_blocks, jpeg_blocks, 128, 128)       \
  X(ComposePixels, compose_pixels, jpeg_pixels, 256, 4096)    \
  X(Filter, filter, filter, 256, 4096)                        \
  X(Convert, convert, convert, 256, 4096)                     \
  X(ConvertLevels, convert_levels, convert_levels, 256, 4096) \
  X(CountLevels, count_levels, color, 256, 8192)              \
  X(FitTables, fit_tables, color, 256, 1)                     \
  X(LookUp, look_up, color, 256, 4096)                        \
  X(Saturate, saturate, color, 256, 4096)                     \
  X(Sharpen, sharpen, color, 256, 4096)                       \
  X(TurnHue, turn_hue, color, 256, 4096)                      \
  X(PermuteColors, permute_colors, color, 256, 4096)          \
  X(Gray, gray, color, 256, 4096)                             \
  X(Weigh, weigh, color, 256, 4096)                           \
  X(Warp, warp, warp, 256, 2048)                              \
  X(AddNoise, add_noise, noise, 256, 2048)                    \
  X(Erase, erase, noise, 256, 2048)

enum class Space : uint8_t { kStaging, kScratch, kBatch };

struct Address {
  uint64_t offset;
  Space space;
};

// A launch is given a list with a word for each block: the offset of its task in the staging
// buffer.
struct KernelTask {
  Address in;
  Address out;
  uint32_t operation;  // This is an offset in the staging buffer.
  uint32_t first_block;
  uint32_t blocks;
};

enum class Type : uint8_t { kUint8, kUint16, kInt16, kFloat32, kFloat16, kBfloat16 };

// A View is an image within the memory at an Address. Crops and flips only change the view.
struct View {
  int32_t width;
  int32_t height;
  int32_t channels;
  int32_t start;  // This and the steps count values.
  int32_t pixel_step;
  int32_t row_step;
  int32_t channel_step;
  Type type;

  constexpr int pixels() const { return width * height; }
  constexpr int colors() const { return channels < 3 ? 1 : 3; }
  constexpr int at(int x, int y) const { return start + x * pixel_step + y * row_step; }

  // These return whether the view fills its memory from the start, in that order.
  constexpr bool is_planar() const {
    return start == 0 && pixel_step == 1 && row_step == width &&
           (channels == 1 || channel_step == pixels());
  }
  constexpr bool is_interleaved() const {
    return start == 0 && pixel_step == channels && row_step == width * channels &&
           (channels == 1 || channel_step == 1);
  }
};

// A List is an array that comes with a sample's operations. It is found by its distance from the
// operation that names it.
template <class T>
struct List {
  int32_t offset;
};

// Those that work in place have one view for both.
struct Operation {
  View in;
  View out;
};

struct HuffmanCodes {
  uint8_t counts[17];  // These count the codes of each length.
  uint8_t symbols[256];
};

// A ScanSegment says where a thread begins to decode.
struct ScanSegment {
  uint32_t position;  // This counts bits.
  uint16_t dc[4];
};

// Decodes the segments of a window of a JPEG into a plane of samples for each component.
struct DecodeBlocks : Operation {
  static constexpr int kMaxTables = 6;

  struct Component {
    int32_t across;  // These count its blocks in an MCU.
    int32_t down;
    int32_t plane;  // This is the plane's offset.
    int32_t pitch;
    int32_t dc_table;
    int32_t ac_table;
    uint16_t quantization[64];
  };

  List<ScanSegment> segments;
  List<HuffmanCodes> tables;
  int32_t table_count;
  int32_t words;  // This counts the words of data.
  int32_t pieces_per_row;
  int32_t spacing;  // The rest counts MCUs.
  int32_t left;
  int32_t right;
  int32_t top;
  int32_t rows;
  int32_t image_width;
  int32_t restart_interval;
  int32_t component_count;
  Component components[3];
};

// Makes pixels from the planes that DecodeBlocks made.
struct ComposePixels : Operation {
  struct Component {
    int32_t origin;  // The offset that the image's first sample would have.
    int32_t pitch;
    int32_t across;  // Pixels for each sample.
    int32_t down;
    int32_t last_column;  // This is measured in the whole image.
    int32_t last_row;
    bool interpolates;
  };

  int32_t left;
  int32_t top;
  int32_t component_count;
  bool is_ycc;
  Component components[3];
};

// Runs one direction of a resize, pad or blur.
struct Filter : Operation {
  static constexpr int kWeightBits = 22;

  struct Tap {
    int32_t first;
    int32_t count;  // 0: the fill.
    int32_t weights;
  };

  bool is_vertical;
  List<Tap> taps;
  List<int32_t> fixed_weights;  // These are for uint8.
  List<float> weights;          // These are for other types.
  List<float> fill;
};

// Converts to another type or layout. For a float type, it also scales uint8 and normalises.
struct Convert : Operation {
  List<float> mean;
  List<float> deviation;
};

// Does what Convert does at the speed of memory, for the usual case.
struct ConvertLevels : Operation {
  static constexpr bool takes(const View& in, const View& out) {
    return in.type == Type::kUint8 && out.type != Type::kUint8 && in.pixels() % 4 == 0 &&
           (in.channels == 1 || in.channels == 3) &&
           (in.is_interleaved() || (in.is_planar() && out.is_planar()));
  }

  float mean[3];
  float deviation[3];
};

// Adds to a histogram for each colour; or to the first alone, of the luma.
struct CountLevels : Operation {
  bool of_luma;
  List<uint32_t> counts;
};

// Makes a table for each colour from the counted levels, each followed by `fixed`.
struct FitTables : Operation {
  Fit fit;
  float contrast;
  List<uint32_t> counts;
  List<uint8_t> fixed;
  List<uint8_t> tables;
};

struct LookUp : Operation {
  List<uint8_t> tables;
  int32_t table_step;  // This is the distance between the colours' tables.
};

struct Saturate : Operation {
  float factor;
};

struct Sharpen : Operation {
  float factor;
};

struct TurnHue : Operation {
  uint8_t shift;
};

struct PermuteColors : Operation {
  uint8_t order[3];
};

struct Gray : Operation {};

// Multiplies colours by their opacity, or divides them.
struct Weigh : Operation {
  bool divides;
};

struct Warp : Operation {
  double map[8];
  int32_t taps;
  bool is_listed;  // The inputs are given by these two, and -1 is outside.
  List<int32_t> columns;
  List<int32_t> rows;
  List<float> fill;
};

struct AddNoise : Operation {
  uint64_t key;
  float mean;
  float sigma;
  bool clip;
  List<float> quantiles;
};

// Overwrites its whole view, or the squares of a grid if that has a period.
struct Erase : Operation {
  uint64_t key;
  bool is_noise;
  List<float> values;  // These are one value for each channel, or the quantiles of noise.
  int32_t period;
  int32_t side;
  int32_t left;
  int32_t top;
};

}  // namespace turboloader::gpu
