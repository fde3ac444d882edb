#pragma once

#include <string>
#include <vector>

#include "formats/column_reader.h"

namespace turboloader {

// A FileList has one file for each sample. A file costs its name and nine bytes of memory.
class FileList : public ColumnReader {
 public:
  // A file's path is `prefix` and then its name. `names` holds them all, each ended by a NUL.
  // Relative paths start from `base`, so that a later chdir does not matter.
  FileList(std::string base, std::string prefix, std::string names);

  uint64_t size() const override { return starts_.size(); }
  ArrayView view(uint64_t index, ReadContext& context) const override;
  StoredBytes open_bytes(uint64_t index, ReadContext& context) const override {
    const std::string path = full_path(index);
    return {context.files.open(path, Access::kParts), path, context};
  }
  void read_ahead(uint64_t index, ReadContext& context) const override {
    context.files.want(full_path(index));
  }

  std::string path(uint64_t index) const { return prefix_ + name(index); }
  FileList select(const std::vector<uint64_t>& indices) const;

  const std::string& base() const { return base_; }
  const std::string& prefix() const { return prefix_; }
  const std::string& names() const { return names_; }

 private:
  std::string full_path(uint64_t index) const;
  const char* name(uint64_t index) const { return names_.c_str() + starts_.at(index); }

  std::string base_;
  std::string prefix_;
  std::string names_;
  std::vector<size_t> starts_;
};

// The paths themselves.
class FilePaths : public ColumnReader {
 public:
  explicit FilePaths(std::shared_ptr<const FileList> files) : files_(std::move(files)) {}

  uint64_t size() const override { return files_->size(); }
  ArrayView view(uint64_t index, ReadContext& context) const override;

 private:
  std::shared_ptr<const FileList> files_;
};

}  // namespace turboloader
