// Reads the files that users name.
#pragma once

#include <string>

namespace benchdnn {

// As much JSON as Kerf itself reads.
inline constexpr size_t kMostFileBytes = size_t{1} << 30;

// Without its byte-order mark. It may be a pipe. Rejects one that is larger, or is not text.
std::string read_text(const std::string& path, size_t most_bytes = kMostFileBytes);

}  // namespace benchdnn
