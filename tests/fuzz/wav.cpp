// Any bytes as a WAV file. All the frames of one that opens can be read.
#include "codecs/wav.h"

#include "formats/stored_bytes.h"
#include "fuzzing.h"

namespace turboloader {

void fuzz(Bytes input) {
  StoredBytes file(input);
  std::unique_ptr<Sound> sound;
  if (!accepts([&] { sound = open_wav(file, file.size()); }) || !sound) return;
  const auto frames = static_cast<size_t>(sound->info.frames);
  std::vector<float> samples(frames * sound->info.channels);
  sound->read(0, frames, samples.data(), frames);
}

}  // namespace turboloader
