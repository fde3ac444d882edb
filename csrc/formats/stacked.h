#pragma once

#include <string>
#include <vector>

#include "formats/assembled.h"

namespace turboloader {

// A Stacked joins the samples of several readers of one type. They agree in their `leading` first
// axes and their `trailing` last ones. The axes between those become one axis of channels.
class Stacked : public Assembled {
 public:
  struct Member {
    ColumnReaderPtr reader;
    std::string name;
  };

  // `leading` is 0 or 1.
  Stacked(std::vector<Member> members, size_t leading, size_t trailing)
      : members_(std::move(members)), leading_(leading), trailing_(trailing) {}

  uint64_t size() const override { return members_.at(0).reader->size(); }
  std::optional<ArraySpec> spec_ahead(uint64_t index) const override;
  void read_ahead(uint64_t index, ReadContext& context) const override {
    for (const Member& member : members_) member.reader->read_ahead(index, context);
  }

 private:
  // A part must have all the channels.
  void assemble(uint64_t index, const Box* part, const Allocate& allocate,
                ReadContext& context) const override;
  ArraySpec joined(const std::vector<ArraySpec>& specs) const;

  std::vector<Member> members_;
  size_t leading_;
  size_t trailing_;
};

}  // namespace turboloader
