#include "formats/records/sidecar.h"

#include <algorithm>
#include <charconv>
#include <system_error>

#include "base/error.h"

namespace turboloader {
namespace {

std::vector<uint64_t> parse(Bytes text, uint64_t file_size) {
  constexpr uint64_t kFramingBytes = 16;
  constexpr Bytes kBlanks = " \t\r\n";
  const auto take = [&](uint64_t& number) {
    text.remove_prefix(std::min(text.find_first_not_of(kBlanks), text.size()));
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
    text.remove_prefix(end - text.data());
    return error == std::errc();
  };
  std::vector<uint64_t> starts{0};
  for (uint64_t offset = 0, length = 0; take(offset); starts.push_back(offset + length)) {
    const bool fits = take(length) && offset == starts.back() && length >= kFramingBytes &&
                      length <= file_size - offset;
    if (!fits) return {};
  }
  return text.empty() && starts.back() == file_size ? starts : std::vector<uint64_t>{};
}

}  // namespace

std::vector<uint64_t> starts_beside(const std::string& path, uint64_t file_size, OpenFiles& files) {
  std::vector<std::string> stems{path};
  if (const size_t dot = path.find_last_of("./"); path[dot] == '.')
    stems.push_back(path.substr(0, dot));
  for (const std::string& stem : stems) {
    for (const char* suffix : {".tfindex", ".idx"}) {
      try {
        const std::optional<File> file = files.open_if_present(stem + suffix, Access::kWhole);
        if (!file) continue;
        std::string text(checked_size("index", file->size(), kDefaultMaxBytes), '\0');
        file->read(0, text.size(), reinterpret_cast<uint8_t*>(text.data()));
        if (auto starts = parse(text, file_size); !starts.empty()) return starts;
      } catch (const std::system_error& error) {
        // Where one may not list, an absent object is a forbidden one.
        if (error.code() != std::errc::permission_denied) throw;
      }
    }
  }
  return {};
}

}  // namespace turboloader
