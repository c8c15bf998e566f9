// The outer layer of a saved model: a header, aligned pieces, a manifest that says what they are,
// and checksums of every byte. doc/saved_format.md defines it.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "saved/bytes.hpp"

namespace kerf::impl::saved {

inline constexpr uint32_t kFormatVersion = 1;
inline constexpr size_t kPieceAlignment = 64;

struct Extent {
  uint64_t offset = 0;
  uint64_t size = 0;
};

class ContainerWriter {
 public:
  explicit ContainerWriter(Sink& sink);

  Extent add(Bytes piece);
  void finish(std::string_view manifest);

 private:
  uint64_t position() const;
  void append(Bytes bytes);
  void flush();

  Sink& sink_;
  std::vector<std::byte> block_;  // the part of the last block that has arrived
  std::vector<uint64_t> checksums_;
};

// Throws as a Container does, but reads only the header.
void check_header(Bytes file);

class Container {
 public:
  // Checks every byte. Throws KERF_INVALID_FORMAT, or KERF_UNSUPPORTED for a later format.
  explicit Container(Source source);

  uint32_t version() const { return version_; }
  std::string_view manifest() const { return text_in(piece(manifest_)); }
  // Throws if the extent is not that of a piece.
  Bytes piece(const Extent& extent) const;
  // Keeps the pieces in memory, unless they are the caller's.
  const std::shared_ptr<const void>& owner() const { return source_.owner; }

 private:
  Source source_;
  Bytes body_;  // all but the checksums
  uint32_t version_ = 0;
  Extent manifest_;
};

}  // namespace kerf::impl::saved
