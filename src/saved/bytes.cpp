#include "saved/bytes.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <random>
#include <system_error>

#include "compiler/allocator.hpp"
#include "ir/error.hpp"

namespace kerf::impl::saved {
namespace {

[[noreturn]] void fail_with_errno() {
  const int cause = errno;
  fail(cause == ENOMEM ? KERF_OUT_OF_MEMORY : KERF_FILE_ERROR,
       std::generic_category().message(cause));
}

void require_regular(const struct stat& status) {
  if (!S_ISREG(status.st_mode)) fail(KERF_FILE_ERROR, "it is not a regular file");
}

struct Descriptor {
  ~Descriptor() {
    if (number >= 0) close(number);
  }
  int number;
};

// The file that a write to the path reaches, which need not exist yet.
std::filesystem::path behind_links(std::filesystem::path path) {
  constexpr int kMostLinks = 40;  // as in Linux
  for (int links = 0; links <= kMostLinks; ++links) {
    std::error_code no_link;
    const std::filesystem::path target = std::filesystem::read_symlink(path, no_link);
    if (no_link) return path;
    path = path.parent_path() / target;
  }
  fail(KERF_FILE_ERROR, std::generic_category().message(ELOOP));
}

}  // namespace

Source map_file(const std::string& path) {
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  const Descriptor file{open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
  struct stat status{};
  if (file.number < 0 || fstat(file.number, &status) != 0) fail_with_errno();
  require_regular(status);
  const auto size = static_cast<size_t>(status.st_size);
  if (size == 0) return {};
  void* data = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.number, 0);
  if (data == MAP_FAILED) fail_with_errno();
  // Where the file system can, it then reads the file into huge pages.
  madvise(data, size, MADV_HUGEPAGE);
  return {{static_cast<const std::byte*>(data), size},
          std::shared_ptr<void>(data, [size](void* mapping) { munmap(mapping, size); })};
}

Source copy_of(Bytes bytes) {
  auto block = std::make_shared<const Block>(host_allocator(), bytes.size());
  std::ranges::copy(bytes, block->data());
  return {{block->data(), bytes.size()}, block};
}

AtomicFile::AtomicFile(const std::string& path) {
  // So that a link stays one, and its target is replaced.
  std::error_code error;
  path_ = std::filesystem::weakly_canonical(behind_links(path), error);
  if (error) fail(KERF_FILE_ERROR, error.message());
  struct stat old{};
  const bool replaces = stat(path_.c_str(), &old) == 0;
  if (replaces) require_regular(old);

  std::random_device random;
  draft_ = std::filesystem::path(path_).replace_filename(
      concat(".kerf-draft-", random(), "-", random()));
  const mode_t mode = replaces ? old.st_mode & ACCESSPERMS : DEFFILEMODE;
  descriptor_ = open(draft_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
  if (descriptor_ < 0) fail_with_errno();
  if (replaces) fchmod(descriptor_, mode);  // which the umask may have narrowed
}

AtomicFile::~AtomicFile() {
  close(descriptor_);
  if (!draft_.empty()) unlink(draft_.c_str());
}

void AtomicFile::write(uint64_t offset, Bytes bytes) {
  while (!bytes.empty()) {
    const ssize_t written =
        pwrite(descriptor_, bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (written < 0 && errno == EINTR) continue;
    if (written < 0) fail_with_errno();
    bytes = bytes.subspan(written);
    offset += written;
  }
}

void AtomicFile::commit() {
  // Nothing may fail once the file is replaced.
  const std::filesystem::path parent = std::filesystem::path(path_).replace_filename(".");
  if (fsync(descriptor_) != 0 || rename(draft_.c_str(), path_.c_str()) != 0) fail_with_errno();
  draft_.clear();
  // This only hastens the new name to the disk. Either name leads to a whole file.
  const Descriptor folder{open(parent.c_str(), O_RDONLY | O_CLOEXEC)};
  fsync(folder.number);
}

}  // namespace kerf::impl::saved
