// These readers make samples of the rows around one step of an episode.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "formats/adapters.h"
#include "formats/assembled.h"

namespace turboloader {

// Episodes are spans of rows. The samples are their steps, but for a margin at each end.
class Episodes {
 public:
  struct Span {
    int64_t start;
    int64_t stop;
  };
  struct Step {
    Span episode;
    int64_t row;

    bool has(int64_t offset) const {
      return offset >= episode.start - row && offset < episode.stop - row;
    }
    int64_t nearest(int64_t offset) const {
      return row + std::clamp(offset, episode.start - row, episode.stop - 1 - row);
    }
  };

  Episodes(std::vector<Span> spans, int64_t before, int64_t after);

  uint64_t steps() const { return steps_.total(); }
  Step step(uint64_t index) const;
  const std::vector<Span>& spans() const { return spans_; }

 private:
  std::vector<Span> spans_;
  int64_t before_;
  Partition steps_;
};

using EpisodesPtr = std::shared_ptr<const Episodes>;

// Offsets name rows by their distance from a sample's own.
struct Offsets {
  std::vector<int64_t> each;  // Without any, a sample is a whole episode.
  bool make_axis = true;      // Otherwise there is one, and the sample is that row.
};

class AtOffsets : public Assembled {
 public:
  // Without a pad, the episode's nearest row stands for one beyond it.
  AtOffsets(ColumnReaderPtr rows, EpisodesPtr episodes, Offsets offsets, std::optional<Pad> pad);

  uint64_t size() const override;
  std::optional<ArraySpec> spec_ahead(uint64_t index) const override;
  uint64_t count_frames(uint64_t index) const override;
  Frame view_frame(uint64_t index, uint64_t number, ReadContext& context) const override;
  void read_ahead(uint64_t index, ReadContext& context) const override;

 private:
  struct Row {
    uint64_t number;
    bool is_padding;  // Then the number is that of the nearest row, which shows the shape.
  };

  Row row_of(const Episodes::Step& step, uint64_t frame) const;
  Episodes::Step step_of(uint64_t index) const;
  void assemble(uint64_t index, const Box* part, const Allocate& allocate,
                ReadContext& context) const override;
  bool gather_rows(const std::vector<Row>& rows, uint8_t* out, ReadContext& context) const;

  ColumnReaderPtr rows_;
  EpisodesPtr episodes_;
  Offsets offsets_;
  std::optional<Pad> pad_;
  std::optional<ArraySpec> common_spec_;  // This is set if the rows can be gathered.
};

// It says of each offset whether it lies outside the episode.
class OutsideEpisode : public ColumnReader {
 public:
  OutsideEpisode(EpisodesPtr episodes, Offsets offsets)
      : episodes_(std::move(episodes)), offsets_(std::move(offsets)) {}

  uint64_t size() const override { return episodes_->steps(); }
  ArrayView view(uint64_t index, ReadContext& context) const override;

 private:
  EpisodesPtr episodes_;
  Offsets offsets_;
};

}  // namespace turboloader
