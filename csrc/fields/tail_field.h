#pragma once

#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include "fields/field.h"

namespace turboloader {

// A TailField runs a pipeline with callables in it. The GPU does the native steps after the last
// callable.
class TailField : public Field {
 public:
  using Between = std::function<ForeignImage(Array, Key)>;

  TailField(std::shared_ptr<const Field> head, Between between, Pipeline tail)
      : head_(std::move(head)), between_(std::move(between)), tail_{std::move(tail)} {}

  void load(uint64_t index, Key key, Workspace& workspace, const Allocate& allocate) const override;
  void pack(uint64_t index, Key key, Workspace& workspace, const AddCommands& add) const override;
  void read_ahead(uint64_t index, ReadContext& context) const override {
    head_->read_ahead(index, context);
  }

 private:
  Views& plan_tail(uint64_t index, Key key, Workspace& workspace) const;

  std::shared_ptr<const Field> head_;
  Between between_;
  std::vector<Pipeline> tail_;
};

}  // namespace turboloader
