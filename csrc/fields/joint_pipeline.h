// Note: how the fields of a sample stay together
//
// No field hands its result to another. Each draws the same plan from the same key, with the same
// boxes in hand, and takes from it what it needs: pixels, boxes, or the objects that are left. The
// image comes first, and the others learn only its size from it.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "fields/field.h"

namespace turboloader {

// A Coordinates reads a table of numbers for each sample, with a row for each box or point.
struct Coordinates {
  std::vector<ColumnReaderPtr> readers;  // One holds whole rows, or each holds one column.
  bool is_normalized = false;

  // Returns float64 values. Several readers make the last axis.
  Array read(uint64_t index, ReadContext& context) const;
  void read_ahead(uint64_t index, ReadContext& context) const;
};

struct StoredBoxes : Coordinates {
  BoxFormat format = BoxFormat::kXyxy;

  Annotations annotations(uint64_t index, size_t tile, ReadContext& context) const;
};

// A Mosaic puts four samples together, so that they meet at a random point.
struct Mosaic {
  double probability = 1;  // Otherwise the sample is letterboxed alone.
  double scale = 1;        // Each image is resized to fit this share of the result's sides.
  steps::LetterBox whole;
  uint64_t dataset_size = 0;
};

// A Tile is one stored sample in the picture that is being made. Only a mosaic has several.
struct Tile {
  uint64_t index = 0;
  PlanInput input;
  Rect area;  // This is set only in a mosaic.
  bool is_partner = false;

  // Runs `action`. If that finds bad data in a partner, the error says which.
  template <class Action>
  decltype(auto) blaming(const Action& action) const {
    try {
      return action();
    } catch (const DataError& error) {
      if (is_partner) throw BadPartner(index, error.what());
      throw;
    }
  }
};

// A JointPipeline holds the steps that an image shares with all that lies on it.
struct JointPipeline {
  // Its masks are instances. With a mosaic, `steps` are for each tile, and `after` for the result.
  Pipeline steps;
  std::optional<Mosaic> mosaic;
  Pipeline after;
  std::optional<StoredBoxes> boxes;
  // If the sample has no image to give its size, this one is loaded for it. It may be null.
  std::shared_ptr<const Field> image;
  // This may hold the height and width that the annotations were made for, or zeros.
  ColumnReaderPtr expected_sizes;

  // Each attempt draws other partners for a mosaic.
  std::vector<Tile> tiles(uint64_t index, Key key, uint64_t attempt) const;
  void read_boxes(std::vector<Tile>& tiles, ReadContext& context) const;

  // These need the tiles' sizes, which `measure` finds unless the sample's image has done so.
  void measure(const std::vector<Tile>& tiles, Workspace& workspace) const;
  Annotations on_canvas(const std::vector<Tile>& tiles, const Workspace& workspace) const;
  Plan follow(const std::vector<Tile>& tiles, Key key, const Workspace& workspace) const;

  // Joins the view that `prepare(tile's number)` plans for each tile, and plans `pipelines` on the
  // result. Without a mosaic, it leaves the one tile's views as they are.
  void compose(const std::vector<Tile>& tiles, const std::vector<Pipeline>& pipelines, Key key,
               Workspace& workspace, const std::function<void(size_t)>& prepare) const;
};

using JointPipelinePtr = std::shared_ptr<const JointPipeline>;

}  // namespace turboloader
