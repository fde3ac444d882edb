#include "codecs/polygons.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <string>

#include "base/error.h"
#include "codecs/segmentation.h"

namespace turboloader {
namespace {

// A double holds these exactly, and every number of 15 digits, so one division rounds correctly.
constexpr std::array<double, 16> kPowersOfTen = {1e0, 1e1, 1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                                 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15};

[[noreturn]] void refuse() {
  throw DataError("expected a list of polygons, each a list of numbers");
}

class PolygonParser {
 public:
  explicit PolygonParser(Bytes json) : json_(json) { words_.reserve(json.size() / 4); }

  std::vector<int32_t> parse() && {
    if (!take_after_space('[')) refuse();
    if (!take_after_space('[')) {
      read_polygon();
      return std::move(words_);
    }
    for (read_polygon(); !take_after_space(']'); read_polygon()) {
      if (!take_after_space(',') || !take_after_space('[')) refuse();
    }
    return std::move(words_);
  }

 private:
  char next() const { return at_ < json_.size() ? json_[at_] : '\0'; }

  bool take(char wanted) {
    if (next() != wanted) return false;
    ++at_;
    return true;
  }

  // Quotes count as space, since some tools write numbers as strings.
  bool take_after_space(char wanted) {
    while (at_ < json_.size() && (static_cast<uint8_t>(next()) <= ' ' || next() == '"')) ++at_;
    return take(wanted);
  }

  // Its opening bracket has been taken.
  void read_polygon() {
    if (take_after_space(']')) return;
    words_.insert(words_.end(), {static_cast<int32_t>(SegmentationRecord::kPolygon), 0});
    const size_t first = words_.size();
    do {
      constexpr double kLimit = INT32_MAX;
      const double coordinate = take_after_space('-') ? -read_magnitude() : read_magnitude();
      words_.push_back(static_cast<int32_t>(std::clamp(coordinate * 5 + 0.5, -kLimit, kLimit)));
    } while (take_after_space(','));
    if (!take_after_space(']')) refuse();
    words_[first - 1] = static_cast<int32_t>(words_.size() - first);
  }

  // Appends the digits to `value`, which may wrap around.
  Bytes read_digits(uint64_t& value) {
    const size_t first = at_;
    for (; next() >= '0' && next() <= '9'; ++at_) value = value * 10 + (next() - '0');
    if (at_ == first) refuse();
    return json_.substr(first, at_ - first);
  }

  // Not all of our standard libraries have from_chars for doubles.
  double read_magnitude() {
    uint64_t mantissa = 0;
    const Bytes whole = read_digits(mantissa);
    const Bytes fraction = take('.') ? read_digits(mantissa) : Bytes();
    const bool has_exponent = take('e') || take('E');
    if (!has_exponent && whole.size() + fraction.size() < kPowersOfTen.size())
      return static_cast<double>(mantissa) / kPowersOfTen[fraction.size()];

    // strtod expects the locale's decimal point, so it gets the number without one.
    const int64_t exponent =
        (has_exponent ? read_exponent() : 0) - static_cast<int64_t>(fraction.size());
    const std::string text = std::string(whole).append(fraction) + 'e' + std::to_string(exponent);
    return std::strtod(text.c_str(), nullptr);
  }

  int64_t read_exponent() {
    const bool is_negative = !take('+') && take('-');
    uint64_t value = 0;
    if (read_digits(value).size() > 9) refuse();
    return is_negative ? -static_cast<int64_t>(value) : static_cast<int64_t>(value);
  }

  Bytes json_;
  size_t at_ = 0;
  std::vector<int32_t> words_;
};

}  // namespace

std::vector<int32_t> polygon_records(Bytes json) { return PolygonParser(json).parse(); }

}  // namespace turboloader
