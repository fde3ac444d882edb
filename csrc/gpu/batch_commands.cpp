#include "gpu/batch_commands.h"

#include <algorithm>
#include <utility>

namespace turboloader::gpu {
namespace {

constexpr size_t kLeastSlabBytes = size_t{64} << 10;

// Of a task, and its words in a launch's list. This leaves room to align the list.
size_t launch_bytes(const SampleCommands::Step& step) {
  return sizeof(Task) + (step.blocks + size_t{1}) * sizeof(uint32_t);
}

}  // namespace

Place BatchCommands::Sample::place_of(uint32_t image) const {
  if (image == 0) return {source, Space::kSlab};
  if (image == steps.back().out) return {in_batch, Space::kBatch};
  return {in_scratch + image % 2 * scratch_bytes[0], Space::kScratch};
}

BatchCommands::BatchCommands(size_t rows, StagingBuffers& slabs) : samples_(rows), slabs_(slabs) {
  begin_wave(0);
}

// With room for the samples still to come, if they are a little larger than those so far.
void BatchCommands::begin_wave(size_t least_bytes) {
  const uint64_t left = samples_.size() - std::min(added_, samples_.size());
  const uint64_t each = added_ > 0 ? bytes_ / added_ : slabs_.sample_bytes.load();
  size_t bytes = kLeastSlabBytes;
  while (bytes < std::min<uint64_t>(left * each * 5 / 4, kMaxSlabBytes)) bytes *= 2;
  bytes = std::max(bytes, least_bytes);
  waves_.push_back({slabs_.acquire(bytes), 0, 0, {}});
  room_ = bytes;
}

void BatchCommands::add(size_t row, const SampleCommands& packet) {
  Sample& sample = samples_[row];
  sample.steps = packet.steps();
  sample.spec = packet.result();
  sample.scratch_bytes = packet.scratch_bytes();
  packet.write(reserve(packet, sample));
}

uint8_t* BatchCommands::reserve(const SampleCommands& packet, Sample& sample) {
  size_t needed = packet.bytes();
  for (const SampleCommands::Step& step : packet.steps()) needed += launch_bytes(step);

  const std::scoped_lock lock(mutex_);
  if (needed > room_) begin_wave(needed);
  bytes_ += needed;
  ++added_;
  room_ -= needed;
  Upload& wave = waves_.back();
  sample.wave = waves_.size() - 1;
  sample.offset = std::exchange(wave.bytes, wave.bytes + packet.bytes());
  sample.source = sample.offset + packet.source_offset();
  return wave.slab.get() + sample.offset;
}

// The sample with the most steps left picks the next kernel, and all that wait for it come along.
// So those with fewer steps are caught up with, and a batch takes few more launches than a sample.
void BatchCommands::schedule(std::vector<Sample*> samples, Upload& wave) {
  const auto left = [](const Sample* each) { return each->steps.size() - each->launched; };
  uint8_t* const slab = wave.slab.get();
  std::vector<uint32_t> list;
  while (!samples.empty()) {
    const Sample* longest = *std::max_element(samples.begin(), samples.end(),
                                              [&](auto a, auto b) { return left(a) < left(b); });
    const Kernel* kernel = longest->steps[longest->launched].kernel;
    list.clear();
    for (Sample* sample : samples) {
      const SampleCommands::Step& step = sample->steps[sample->launched];
      if (step.kernel != kernel) continue;
      ++sample->launched;
      const Task task{sample->place_of(step.in), sample->place_of(step.out),
                      static_cast<uint32_t>(sample->offset + step.operation),
                      static_cast<uint32_t>(list.size()), step.blocks};
      list.insert(list.end(), step.blocks, static_cast<uint32_t>(wave.bytes));
      std::memcpy(slab + std::exchange(wave.bytes, wave.bytes + sizeof task), &task, sizeof task);
    }
    wave.launches.push_back(
        {kernel, static_cast<uint32_t>(list.size()), static_cast<uint32_t>(wave.bytes)});
    list.resize(round_up<size_t>(list.size(), 2));
    std::memcpy(slab + wave.bytes, list.data(), list.size() * sizeof(uint32_t));
    wave.bytes += list.size() * sizeof(uint32_t);
    const auto is_done = [&](const Sample* each) { return left(each) == 0; };
    samples.erase(std::remove_if(samples.begin(), samples.end(), is_done), samples.end());
  }
}

// As many at a time as the scratch memory holds.
void BatchCommands::schedule_in_turns(const std::vector<Sample*>& samples, Upload& wave) {
  std::vector<Sample*> together;
  size_t used = 0;
  for (Sample* sample : samples) {
    const size_t needed = sample->scratch_bytes[0] + sample->scratch_bytes[1];
    if (used + needed > kMaxScratchBytes) {
      schedule(std::exchange(together, {}), wave);
      used = 0;
    }
    sample->in_scratch = std::exchange(used, used + needed);
    wave.scratch_bytes = std::max(wave.scratch_bytes, used);
    together.push_back(sample);
  }
  schedule(std::move(together), wave);
}

Job BatchCommands::finish(const std::vector<size_t>& rows) {
  Job job;
  if (rows.empty()) return job;
  slabs_.sample_bytes = bytes_ / added_;
  const ArraySpec& first = samples_[rows.front()].spec;
  job.spec = first;
  job.spec.shape.insert(job.spec.shape.begin(), rows.size());
  std::vector<std::vector<Sample*>> by_wave(waves_.size());
  for (size_t i = 0; i < rows.size(); ++i) {
    Sample& sample = samples_[rows[i]];
    if (!(sample.spec == first)) {
      job.misfit = {i, sample.spec};
      return job;
    }
    sample.in_batch = i * static_cast<size_t>(first.bytes());
    by_wave[sample.wave].push_back(&sample);
  }
  for (size_t n = 0; n < waves_.size(); ++n) {
    if (by_wave[n].empty()) continue;
    schedule_in_turns(by_wave[n], waves_[n]);
    job.waves.push_back(std::move(waves_[n]));
  }
  return job;
}

}  // namespace turboloader::gpu
