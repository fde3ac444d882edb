#include "formats/episodes.h"

#include <algorithm>
#include <array>
#include <string>

namespace turboloader {

Episodes::Episodes(std::vector<Span> spans, int64_t before, int64_t after)
    : spans_(std::move(spans)), before_(before) {
  for (const auto [start, stop] : spans_)
    steps_.add(std::max<int64_t>(stop - start - before - after, 0));
}

Episodes::Step Episodes::step(uint64_t index) const {
  const auto [number, offset] = steps_.find(index);
  const Span& episode = spans_.at(number);
  return {episode, episode.start + before_ + static_cast<int64_t>(offset)};
}

AtOffsets::AtOffsets(ColumnReaderPtr rows, EpisodesPtr episodes, Offsets offsets,
                     std::optional<Pad> pad)
    : rows_(std::move(rows)),
      episodes_(std::move(episodes)),
      offsets_(std::move(offsets)),
      pad_(std::move(pad)),
      common_spec_(rows_->gather_spec()) {}

uint64_t AtOffsets::size() const {
  return offsets_.each.empty() ? episodes_->spans().size() : episodes_->steps();
}

Episodes::Step AtOffsets::step_of(uint64_t index) const {
  if (!offsets_.each.empty()) return episodes_->step(index);
  const Episodes::Span& episode = episodes_->spans().at(index);
  if (episode.start == episode.stop) throw DataError("it has no frames");
  return {episode, episode.start};
}

uint64_t AtOffsets::count_frames(uint64_t index) const {
  if (!offsets_.each.empty()) return offsets_.each.size();
  const Episodes::Span episode = step_of(index).episode;
  return episode.stop - episode.start;
}

AtOffsets::Row AtOffsets::row_of(const Episodes::Step& step, uint64_t frame) const {
  const int64_t offset = offsets_.each.empty() ? static_cast<int64_t>(frame) : offsets_.each[frame];
  return {static_cast<uint64_t>(step.nearest(offset)), pad_ && !step.has(offset)};
}

Frame AtOffsets::view_frame(uint64_t index, uint64_t number, ReadContext& context) const {
  const Row row = row_of(step_of(index), number);
  return {in_row(row.number, [&] { return rows_->view(row.number, context); }), row.number,
          row.is_padding && pad_ ? std::optional(pad_->value()) : std::nullopt};
}

std::optional<ArraySpec> AtOffsets::spec_ahead(uint64_t index) const {
  std::optional<ArraySpec> spec =
      common_spec_ ? common_spec_ : rows_->spec_ahead(row_of(step_of(index), 0).number);
  if (spec && offsets_.make_axis) spec->shape.insert(spec->shape.begin(), count_frames(index));
  return spec;
}

void AtOffsets::read_ahead(uint64_t index, ReadContext& context) const {
  const Episodes::Step step = step_of(index);
  for (uint64_t frame = 0; frame < count_frames(index); ++frame)
    rows_->read_ahead(row_of(step, frame).number, context);
}

// Rows that follow each other then take one read. If this fails, the rows are read singly, which
// finds the bad one.
bool AtOffsets::gather_rows(const std::vector<Row>& rows, uint8_t* out, ReadContext& context) const
    try {
  const auto bytes = static_cast<size_t>(common_spec_.value_or(ArraySpec{}).bytes());
  std::array<uint64_t, SampleList::kMaxCount> numbers;  // NOLINT: only `count` items are used
  for (size_t first = 0; first < rows.size(); first += numbers.size()) {
    const size_t count = std::min(rows.size() - first, numbers.size());
    for (size_t n = 0; n < count; ++n) numbers[n] = rows[first + n].number;
    rows_->gather({numbers.data(), count}, bytes, out + first * bytes, context);
  }
  return true;
} catch (const DataError&) {
  return false;
}

void AtOffsets::assemble(uint64_t index, const Box* part, const Allocate& allocate,
                         ReadContext& context) const {
  const Episodes::Step step = step_of(index);
  const bool picks_frames = part != nullptr && offsets_.make_axis;
  std::vector<Row> rows(picks_frames ? part->shape[0] : count_frames(index));
  for (size_t n = 0; n < rows.size(); ++n)
    rows[n] = row_of(step, (picks_frames ? part->start[0] : 0) + n);
  std::optional<Box> within;
  if (part != nullptr) {
    const ptrdiff_t skipped = picks_frames ? 1 : 0;
    within = {{part->start.begin() + skipped, part->start.end()},
              {part->shape.begin() + skipped, part->shape.end()}};
  }

  ArraySpec stored;
  ArraySpec each;
  uint8_t* out = nullptr;
  bool is_gathered = false;
  for (size_t n = 0; n < rows.size(); ++n) {
    const Row row = rows[n];
    in_row(row.number, [&] {
      if (is_gathered || (n > 0 && row.is_padding)) return;
      const OpenSample sample(*rows_, row.number, context);
      if (n == 0) {
        each = stored = sample.spec();
        if (within) each.shape = within->shape;
        ArraySpec all = each;
        if (offsets_.make_axis) all.shape.insert(all.shape.begin(), rows.size());
        out = allocate(all);
        is_gathered = common_spec_ && !within && rows.size() > 1 && gather_rows(rows, out, context);
      } else if (!(sample.spec() == stored)) {
        throw DataError("its shape is " + to_string(sample.spec().shape) +
                        ", but that of an earlier row is " + to_string(stored.shape));
      }
      if (!is_gathered && !row.is_padding)
        sample.read(within ? &*within : nullptr, out + n * each.bytes());
    });
    if (row.is_padding && pad_) pad_->fill(each, out + n * each.bytes());
  }
}

ArrayView OutsideEpisode::view(uint64_t index, ReadContext& context) const {
  const Episodes::Step step = episodes_->step(index);
  const std::vector<int64_t>& each = offsets_.each;
  uint8_t* const flags = context.value.reserve(each.size());
  for (size_t n = 0; n < each.size(); ++n) flags[n] = step.has(each[n]) ? 0 : 1;
  return {{DType::kBool, offsets_.make_axis ? Shape{each.size()} : Shape{}}, flags};
}

}  // namespace turboloader
