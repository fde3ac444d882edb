// The fields that have a row for each object in an image. See the note in joint_pipeline.h.
#pragma once

#include <utility>
#include <vector>

#include "fields/joint_pipeline.h"

namespace turboloader {

// It gives float32 values of shape (objects, 4).
class BoxesField : public Field {
 public:
  BoxesField(JointPipelinePtr joint, BoxFormat format)
      : joint_(std::move(joint)), format_(format) {}

  void load(uint64_t index, Key key, Workspace& workspace, const Allocate& allocate) const override;
  void read_ahead(uint64_t index, ReadContext& context) const override;

 private:
  JointPipelinePtr joint_;
  BoxFormat format_;
};

// It gives float32 values of shape (objects, points, 2 or 3), or (points, 2 or 3) if they are
// stored so. A third value is a visibility, which becomes 0 once the point is cut off.
class KeypointsField : public Field {
 public:
  struct Options {
    std::vector<size_t> flip_order;  // It may be empty.
    Shape shape;                     // This is one object's, if they are stored flat or known.
    bool is_point_per_box = false;   // A table of points has a row for each box.
  };

  KeypointsField(JointPipelinePtr joint, Coordinates stored, Options options)
      : joint_(std::move(joint)), stored_(std::move(stored)), options_(std::move(options)) {}

  void load(uint64_t index, Key key, Workspace& workspace, const Allocate& allocate) const override;
  void read_ahead(uint64_t index, ReadContext& context) const override {
    stored_.read_ahead(index, context);
  }

 private:
  Array read(uint64_t index, ReadContext& context) const;

  JointPipelinePtr joint_;
  Coordinates stored_;
  Options options_;
};

// It gives the rows of an array that belong to the objects that are left.
class LabelsField : public Field {
 public:
  LabelsField(JointPipelinePtr joint, ColumnReaderPtr reader)
      : joint_(std::move(joint)), stored_(std::move(reader)) {}

  void load(uint64_t index, Key key, Workspace& workspace, const Allocate& allocate) const override;
  void read_ahead(uint64_t index, ReadContext& context) const override {
    stored_.read_ahead(index, context);
  }

 private:
  JointPipelinePtr joint_;
  PlainField stored_;
};

// For labels that only Python can hold, it gives each object's sample, its row, and the number of
// boxes that the sample has stored.
class ObjectIdsField : public Field {
 public:
  explicit ObjectIdsField(JointPipelinePtr joint) : joint_(std::move(joint)) {}

  void load(uint64_t index, Key key, Workspace& workspace, const Allocate& allocate) const override;

 private:
  JointPipelinePtr joint_;
};

// It gives zeros and ones of shape (objects, height, width), from codecs/segmentation.h. Eight
// masks at a time go through the steps, as the bits of one.
class InstanceMasksField : public Field {
 public:
  InstanceMasksField(JointPipelinePtr joint, ColumnReaderPtr reader)
      : joint_(std::move(joint)), stored_(std::move(reader)) {}

  void load(uint64_t index, Key key, Workspace& workspace, const Allocate& allocate) const override;

 private:
  JointPipelinePtr joint_;
  PlainField stored_;
};

}  // namespace turboloader
