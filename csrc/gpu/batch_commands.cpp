#include "gpu/batch_commands.h"

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace turboloader::gpu {
namespace {

constexpr size_t kLeastStagingBytes = size_t{64} << 10;

// Returns the bytes of a task and of its words in a launch's list, with room to align the list.
size_t launch_bytes(const SampleCommands::KernelStep& step) {
  return sizeof(KernelTask) + (step.blocks + size_t{1}) * sizeof(uint32_t);
}

}  // namespace

Address BatchCommands::StagedSample::address_of(uint32_t image) const {
  if (image == 0) return {source, Space::kStaging};
  if (image == steps.back().out) return {in_batch, Space::kBatch};
  return {in_scratch + image % 2 * scratch_bytes[0], Space::kScratch};
}

BatchCommands::BatchCommands(size_t rows, StagingBuffers& staging_buffers)
    : rows_(rows), staging_buffers_(staging_buffers) {
  begin_upload(0);
}

// The new buffer has room for the samples still to come, if they are a little larger than those so
// far.
void BatchCommands::begin_upload(size_t least_bytes) {
  const uint64_t left = rows_.size() * frames_ - std::min(added_, rows_.size() * frames_);
  const uint64_t each = added_ > 0 ? bytes_ / added_ : staging_buffers_.sample_bytes.load();
  size_t bytes = kLeastStagingBytes;
  while (bytes < std::min<uint64_t>(left * each * 5 / 4, kMaxStagingBytes)) bytes *= 2;
  bytes = std::max(bytes, least_bytes);
  uploads_.push_back({staging_buffers_.acquire(bytes), 0, 0, {}});
  free_bytes_ = bytes;
}

void BatchCommands::add(size_t row, const SampleCommands& commands, uint64_t number,
                        uint64_t frames) {
  Row& own = rows_[row];
  ArraySpec spec = commands.result();
  if (frames > 0) spec.shape.insert(spec.shape.begin(), frames);
  if (number == 0) {
    own.spec = std::move(spec);
    own.frames.resize(static_cast<size_t>(std::max<uint64_t>(frames, 1)));
  } else if (!(spec == own.spec)) {
    throw DataError("its frames differ in their type or their channels");
  }
  StagedSample& sample = own.frames[static_cast<size_t>(number)];
  sample.steps = commands.steps();
  sample.scratch_bytes = commands.scratch_bytes();
  commands.write(reserve(commands, sample, own.frames.size()));
}

uint8_t* BatchCommands::reserve(const SampleCommands& commands, StagedSample& sample,
                                size_t frames) {
  size_t needed = commands.bytes();
  for (const SampleCommands::KernelStep& step : commands.steps()) needed += launch_bytes(step);

  const std::scoped_lock lock(mutex_);
  frames_ = frames;
  if (needed > free_bytes_) begin_upload(needed);
  bytes_ += needed;
  ++added_;
  free_bytes_ -= needed;
  Upload& upload = uploads_.back();
  sample.upload = uploads_.size() - 1;
  sample.offset = std::exchange(upload.bytes, upload.bytes + commands.bytes());
  sample.source = sample.offset + commands.source_offset();
  return upload.staging.get() + sample.offset;
}

// The sample with the most steps left picks the next kernel, and all that wait for it come along.
// So those with fewer steps are caught up with, and a batch takes few more launches than a sample.
void BatchCommands::schedule(std::vector<StagedSample*> samples, Upload& upload) {
  const auto left = [](const StagedSample* each) { return each->steps.size() - each->launched; };
  uint8_t* const staging = upload.staging.get();
  std::vector<uint32_t> list;
  while (!samples.empty()) {
    const StagedSample* longest = *std::max_element(
        samples.begin(), samples.end(), [&](auto a, auto b) { return left(a) < left(b); });
    const Kernel* kernel = longest->steps[longest->launched].kernel;
    list.clear();
    for (StagedSample* sample : samples) {
      const SampleCommands::KernelStep& step = sample->steps[sample->launched];
      if (step.kernel != kernel) continue;
      ++sample->launched;
      const KernelTask task{sample->address_of(step.in), sample->address_of(step.out),
                            static_cast<uint32_t>(sample->offset + step.operation),
                            static_cast<uint32_t>(list.size()), step.blocks};
      list.insert(list.end(), step.blocks, static_cast<uint32_t>(upload.bytes));
      std::memcpy(staging + std::exchange(upload.bytes, upload.bytes + sizeof task), &task,
                  sizeof task);
    }
    upload.launches.push_back(
        {kernel, static_cast<uint32_t>(list.size()), static_cast<uint32_t>(upload.bytes)});
    list.resize(round_up<size_t>(list.size(), 2));
    std::memcpy(staging + upload.bytes, list.data(), list.size() * sizeof(uint32_t));
    upload.bytes += list.size() * sizeof(uint32_t);
    const auto is_done = [&](const StagedSample* each) { return left(each) == 0; };
    samples.erase(std::remove_if(samples.begin(), samples.end(), is_done), samples.end());
  }
}

// Schedules as many samples at a time as the scratch memory holds.
void BatchCommands::schedule_in_turns(const std::vector<StagedSample*>& samples, Upload& upload) {
  std::vector<StagedSample*> together;
  size_t used = 0;
  for (StagedSample* sample : samples) {
    const size_t needed = sample->scratch_bytes[0] + sample->scratch_bytes[1];
    if (used + needed > kMaxScratchBytes) {
      schedule(std::exchange(together, {}), upload);
      used = 0;
    }
    sample->in_scratch = std::exchange(used, used + needed);
    upload.scratch_bytes = std::max(upload.scratch_bytes, used);
    together.push_back(sample);
  }
  schedule(std::move(together), upload);
}

BatchUploads BatchCommands::finish(const std::vector<size_t>& rows) {
  BatchUploads batch;
  if (rows.empty()) return batch;
  staging_buffers_.sample_bytes = bytes_ / added_ * frames_;
  const ArraySpec& first = rows_[rows.front()].spec;
  const bool stacks =
      std::all_of(rows.begin(), rows.end(), [&](size_t row) { return rows_[row].spec == first; });
  std::vector<std::vector<StagedSample*>> by_upload(uploads_.size());
  size_t total = 0;
  for (const size_t row : rows) {
    auto& [spec, frames] = rows_[row];
    const auto bytes = static_cast<size_t>(spec.bytes());
    if (!stacks) batch.unequal.emplace_back(total, spec);
    for (size_t n = 0; n < frames.size(); ++n) {
      frames[n].in_batch = total + n * (bytes / frames.size());
      by_upload[frames[n].upload].push_back(&frames[n]);
    }
    total += round_up<size_t>(bytes, stacks ? 1 : kAlignment);
  }
  batch.spec = stacks ? first : ArraySpec{DType::kUint8, {total}};
  if (stacks) batch.spec.shape.insert(batch.spec.shape.begin(), rows.size());
  for (size_t n = 0; n < uploads_.size(); ++n) {
    if (by_upload[n].empty()) continue;
    schedule_in_turns(by_upload[n], uploads_[n]);
    batch.uploads.push_back(std::move(uploads_[n]));
  }
  return batch;
}

}  // namespace turboloader::gpu
