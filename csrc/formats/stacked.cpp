#include "formats/stacked.h"

#include <algorithm>
#include <functional>
#include <numeric>

namespace turboloader {

ArraySpec Stacked::joined(const std::vector<ArraySpec>& specs) const {
  ArraySpec all;
  uint64_t channels = 0;
  for (size_t n = 0; n < specs.size(); ++n) {
    ArraySpec own = specs[n];
    const bool has_axes = own.shape.size() >= leading_ + trailing_;
    if (has_axes) {
      const auto first = own.shape.begin() + static_cast<ptrdiff_t>(leading_);
      const auto last = own.shape.end() - static_cast<ptrdiff_t>(trailing_);
      channels += std::accumulate(first, last, uint64_t{1}, std::multiplies<>());
      own.shape.insert(own.shape.erase(first, last), 0);
    }
    if (!has_axes || (n > 0 && !(own == all))) {
      throw DataError(members_[n].name + " has the shape " + to_string(specs[n].shape) + " and " +
                      members_[0].name + " has " + to_string(specs[0].shape) +
                      ", but they must agree in their type and their last " +
                      std::to_string(trailing_) + " axes");
    }
    all = std::move(own);
  }
  all.shape[leading_] = channels;
  return all;
}

std::optional<ArraySpec> Stacked::spec_ahead(uint64_t index) const {
  std::vector<ArraySpec> specs;
  for (const Member& member : members_) {
    std::optional<ArraySpec> spec = member.reader->spec_ahead(index);
    if (!spec) return std::nullopt;
    specs.push_back(std::move(*spec));
  }
  return joined(specs);
}

void Stacked::assemble(uint64_t index, const Box* part, const Allocate& allocate,
                       ReadContext& context) const {
  const auto naming = [&](size_t n, const auto& action) {
    at_place([&] { return "in " + members_[n].name; }, action);
  };
  // A member whose shape shows only once it is read must wait for the others, in a copy.
  std::vector<ArraySpec> specs;
  std::vector<std::optional<std::string>> copies(members_.size());
  for (size_t n = 0; n < members_.size(); ++n) {
    naming(n, [&] {
      std::optional<ArraySpec> ahead = members_[n].reader->spec_ahead(index);
      const ArrayView value =
          ahead ? ArrayView{*ahead, nullptr} : members_[n].reader->view(index, context);
      if (!ahead) copies[n] = value.bytes();
      specs.push_back(value.spec);
    });
  }
  ArraySpec spec = joined(specs);
  const Box wanted = box_or_whole(part, spec.shape);
  spec.shape = wanted.shape;
  uint8_t* const out = allocate(spec);
  const uint64_t times = leading_ == 0 ? 1 : wanted.shape[0];
  if (spec.bytes() == 0) return;

  uint8_t* first = out;
  for (size_t n = 0; n < members_.size(); ++n) {
    Box box = box_or_whole(nullptr, specs[n].shape);
    const auto kept = static_cast<ptrdiff_t>(trailing_);
    std::copy(wanted.start.end() - kept, wanted.start.end(), box.start.end() - kept);
    std::copy(wanted.shape.end() - kept, wanted.shape.end(), box.shape.end() - kept);
    if (leading_ > 0) box.shape[0] = 1;
    const auto bytes = static_cast<size_t>(product(box.shape, size_of(spec.dtype)));
    for (uint64_t time = 0; time < times; ++time) {
      uint8_t* const place = first + time * (spec.bytes() / times);
      if (leading_ > 0) box.start[0] = wanted.start[0] + time;
      if (const std::optional<std::string>& copy = copies[n]) {
        copy_bytes(copy->data() + time * bytes, bytes, place);
      } else {
        naming(n, [&] { members_[n].reader->read(index, &box, place, context); });
      }
    }
    first += bytes;
  }
}

}  // namespace turboloader
