#include "saved/container.hpp"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "ir/error.hpp"

namespace kerf::impl::saved {
namespace {

static_assert(std::endian::native == std::endian::little, "the format is little-endian");

constexpr std::array<char, 8> kMagic{'\x89', 'K', 'E', 'R', 'F', '\r', '\n', '\x1a'};
// Threads check blocks side by side. Written whole, each can also be one huge page of the file.
constexpr size_t kBlockBytes = size_t{2} << 20;

// Every version keeps the magic, the version and the last field where they are.
struct Header {
  std::array<char, 8> magic = kMagic;
  uint32_t version = kFormatVersion;
  uint32_t zero = 0;
  uint64_t file_size = 0;
  Extent manifest;
  uint64_t table_offset = 0;
  uint64_t table_checksum = 0;
  uint64_t checksum = 0;
};
static_assert(sizeof(Header) == kPieceAlignment);

uint64_t checksum_of(Bytes bytes) { return XXH3_64bits(bytes.data(), bytes.size()); }

Bytes bytes_of(const Header& header) { return std::as_bytes(std::span(&header, 1)); }

uint64_t checksum_of(const Header& header) {
  return checksum_of(bytes_of(header).first(offsetof(Header, checksum)));
}

// The header is written last, and so is not part of the first block's checksum.
uint64_t checksum_of_block(Bytes block, size_t index) {
  return checksum_of(block.subspan(index == 0 ? sizeof(Header) : 0));
}

template <class... Parts>
[[noreturn]] void fail_as_corrupt(const Parts&... parts) {
  fail(KERF_INVALID_FORMAT, "it is corrupt: ", parts...);
}

Header read_header(Bytes file) {
  if (file.empty()) fail(KERF_INVALID_FORMAT, "it is empty");
  if (std::memcmp(file.data(), kMagic.data(), std::min(file.size(), kMagic.size())) != 0) {
    fail(KERF_INVALID_FORMAT, "it is not a saved Kerf model, or its first bytes are corrupt");
  }
  Header header;
  if (file.size() < sizeof(Header)) fail(KERF_INVALID_FORMAT, "it is truncated within its header");
  std::memcpy(&header, file.data(), sizeof(Header));
  if (header.checksum != checksum_of(header) || header.version == 0) {
    fail_as_corrupt("its header does not match its checksum");
  }
  if (header.version > kFormatVersion) {
    fail(KERF_UNSUPPORTED, "it has format version ", header.version,
         " and needs a newer Kerf; this one reads up to version ", kFormatVersion);
  }
  if (file.size() < header.file_size) {
    fail(KERF_INVALID_FORMAT, "it is truncated: it has ", file.size(), " of its ", header.file_size,
         " bytes");
  }
  if (file.size() > header.file_size) {
    fail_as_corrupt("it has ", file.size(), " bytes, but was saved with ", header.file_size);
  }
  return header;
}

void check_blocks(Bytes body, Bytes table) {
  const size_t count = table.size() / sizeof(uint64_t);
  const auto block = [&](size_t index) {
    const Bytes rest = body.subspan(index * kBlockBytes);
    return rest.first(std::min(rest.size(), kBlockBytes));
  };
  size_t first_bad = count;
#pragma omp parallel for schedule(dynamic) reduction(min : first_bad) if (count > 1)
  for (size_t index = 0; index < count; ++index) {
    const uint64_t found = checksum_of_block(block(index), index);
    if (std::memcmp(&found, &table[index * sizeof(found)], sizeof(found)) != 0) {
      first_bad = std::min(first_bad, index);
    }
  }
  if (first_bad == count) return;
  fail_as_corrupt("the ", block(first_bad).size(), " bytes from offset ", first_bad * kBlockBytes,
                  " do not match their checksum");
}

}  // namespace

ContainerWriter::ContainerWriter(Sink& sink) : sink_(sink), block_(sizeof(Header)) {}

uint64_t ContainerWriter::position() const {
  return checksums_.size() * kBlockBytes + block_.size();
}

void ContainerWriter::flush() {
  sink_.write(checksums_.size() * kBlockBytes, block_);
  checksums_.push_back(checksum_of_block(block_, checksums_.size()));
  block_.clear();
}

void ContainerWriter::append(Bytes bytes) {
  while (!bytes.empty()) {
    const Bytes part = bytes.first(std::min(bytes.size(), kBlockBytes - block_.size()));
    block_.insert(block_.end(), part.begin(), part.end());
    bytes = bytes.subspan(part.size());
    if (block_.size() == kBlockBytes) flush();
  }
}

Extent ContainerWriter::add(Bytes piece) {
  static constexpr std::array<std::byte, kPieceAlignment> kZeros{};
  const Extent extent{position(), piece.size()};
  append(piece);
  append(Bytes(kZeros).first(-position() % kPieceAlignment));
  return extent;
}

void ContainerWriter::finish(std::string_view manifest) {
  Header header{.manifest = add(bytes_in(manifest)), .table_offset = position()};
  if (!block_.empty()) flush();
  const Bytes table = std::as_bytes(std::span(checksums_));
  sink_.write(header.table_offset, table);
  header.file_size = header.table_offset + table.size();
  header.table_checksum = checksum_of(table);
  header.checksum = checksum_of(header);
  sink_.write(0, bytes_of(header));
}

void check_header(Bytes file) { read_header(file); }

Container::Container(Source source) : source_(std::move(source)) {
  const Bytes file = source_.bytes;
  const Header header = read_header(file);
  const uint64_t blocks = (header.table_offset + kBlockBytes - 1) / kBlockBytes;
  if (header.table_offset < sizeof(Header) || header.table_offset > file.size() ||
      file.size() - header.table_offset != blocks * sizeof(uint64_t)) {
    fail_as_corrupt("its header does not fit its size");
  }
  const Bytes table = file.subspan(header.table_offset);
  if (checksum_of(table) != header.table_checksum) fail_as_corrupt("its checksums are damaged");
  body_ = file.first(header.table_offset);
  check_blocks(body_, table);
  version_ = header.version;
  manifest_ = header.manifest;
}

Bytes Container::piece(const Extent& extent) const {
  if (extent.offset % kPieceAlignment != 0 || extent.offset > body_.size() ||
      extent.size > body_.size() - extent.offset) {
    fail_as_corrupt("it has no piece of ", extent.size, " bytes at offset ", extent.offset);
  }
  return body_.subspan(extent.offset, extent.size);
}

}  // namespace kerf::impl::saved
