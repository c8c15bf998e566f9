#include "case/text_file.hpp"

#include <array>
#include <filesystem>
#include <fstream>

#include "case/failure.hpp"

namespace benchdnn {

std::string read_text(const std::string& path, size_t most_bytes) {
  std::ifstream file(path, std::ios::binary);
  if (!file || std::filesystem::is_directory(path)) reject("cannot read the file \"", path, '"');
  const auto check_size = [&](size_t bytes) {
    if (bytes > most_bytes) reject('"', path, "\" is over the limit of ", most_bytes, " bytes");
  };
  if (std::filesystem::is_regular_file(path)) check_size(std::filesystem::file_size(path));

  std::string text;
  std::array<char, size_t{1} << 16> buffer;
  while (file.read(buffer.data(), buffer.size()).gcount() > 0) {
    const std::string_view part(buffer.data(), file.gcount());
    if (part.find('\0') != std::string_view::npos) reject('"', path, "\" is not UTF-8 text");
    check_size(text.size() + part.size());
    text += part;
  }
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  if (text.starts_with(kByteOrderMark)) text.erase(0, kByteOrderMark.size());
  return text;
}

}  // namespace benchdnn
