// ReadAhead asks for the bytes of samples long before the workers come to them.
//
// Its threads go through the coming batches a few samples at a time. They find where each sample's
// bytes are, and ask for them without waiting: a remote store, or the system's page cache. Only
// where one read tells the place of the next do they wait, which is why there are many.
//
// It is only a shortcut. A worker fetches whatever has not been asked for, and meets any error.
#pragma once

#include <memory>
#include <vector>

#include "fields/field.h"

namespace turboloader {

class ReadAhead {
 public:
  // No more is asked for while `max_bytes` have been asked for and not yet used.
  ReadAhead(std::vector<std::shared_ptr<const Field>> fields, ReadOptions read_options,
            uint64_t max_bytes);
  ReadAhead(const ReadAhead&) = delete;
  ReadAhead& operator=(const ReadAhead&) = delete;
  ~ReadAhead() { stop(); }

  // Batches have ascending numbers.
  void submit(uint64_t batch, const std::vector<uint64_t>& indices);
  // The workers are done with all before this one.
  void release_before(uint64_t batch);

  // This does not wait for the threads, which end by themselves.
  void stop();

 private:
  class Shared;

  std::shared_ptr<Shared> shared_;
  int64_t process_;
};

}  // namespace turboloader
