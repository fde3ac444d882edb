#pragma once

#include "codecs/image/jpeg_coded.h"
#include "gpu/sample_commands.h"
#include "transforms/runner.h"

namespace turboloader::gpu {

// A Packer turns plans into sample commands. It is to the GPU what a Runner is to the CPU, and each
// thread has one.
//
// It takes its plan from a runner that has prepared it. The commands last until the next call, and
// borrow their source.
class Packer {
 public:
  // The GPU decodes no larger a region, so as to keep within an upload's scratch memory.
  static constexpr int64_t kMaxJpegPixels = int64_t{32} << 20;

  // `region` is the part of the image that the runner asked for.
  const SampleCommands& pack(const Runner& runner, const jpeg::CodedImage& image,
                             const Rect& region);

  // Packs decoded pixels. If they are many, and the first pass makes far fewer of them, the runner
  // does that pass: it is quicker than copying them all, and keeps staging buffers small.
  const SampleCommands& pack(Runner& runner, const ImageView& pixels);

  bool shrank_on_cpu() const { return shrank_on_cpu_; }

 private:
  void begin(const Plan& plan);
  void take_pixels(const ImageView& pixels);
  const SampleCommands& finish(const Plan& plan, const Taps& x, const Taps& y);

  View packed(const ImageInfo& image) const;
  void crop(const Rect& rect);
  void add_pass(const Pass& pass, const Taps& x, const Taps& y);
  void add_filter(const Pass& pass, const Taps& taps, bool is_vertical);
  void add_conversion(const ImageInfo& result, const Normalization& normalization);
  void add_erasure(const Erasure& erasure);
  void add_weighing(bool divides);
  void add(const effects::Retone& effect);
  void add(const effects::Saturate& effect);
  void add(const effects::Sharpen& effect);
  void add(const effects::TurnHue& effect);
  void add(const effects::PermuteColors& effect);
  void add(const effects::Gray& effect);
  void add(const effects::AddNoise& effect);
  void add(const effects::Warp& effect);
  List<float> add_list(const PerChannel& values);

  template <class Op, class... T>
  void change(Op op, List<T> Op::*... lists);
  template <class Op, class... T>
  void make(const ImageInfo& result, Op op, List<T> Op::*... lists);

  SampleCommands commands_;
  Layout layout_ = Layout::kPlanar;  // The result and every image before it have this layout.
  ImageInfo image_;
  View view_{};              // This views the latest image.
  size_t latest_bytes_ = 0;  // This is the size of the whole latest image.
  Taps x_;
  Taps y_;
  Scratch shrunk_;
  bool shrank_on_cpu_ = false;
};

}  // namespace turboloader::gpu
