// The launches of one node under construction, and the text of one kernel.
#pragma once

#include <algorithm>
#include <bit>
#include <map>
#include <string>
#include <vector>

#include "backend/gpu/codegen/codegen.hpp"
#include "backend/gpu/codegen/text.hpp"

namespace kerf::impl::gpu {

inline constexpr int64_t kUsualThreads = 256;

constexpr int64_t power_of_two_above(int64_t n) {
  return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(n)));
}
constexpr int64_t power_of_two_below(int64_t n) {
  return static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(std::max<int64_t>(n, 1))));
}
// The largest power of two that divides `n`, up to `most`, which is one too.
constexpr int64_t power_of_two_in(int64_t n, int64_t most) {
  return n == 0 ? most : std::min(n & -n, most);
}
// A block for so many threads' work. Whole warps take part in shuffles.
constexpr int64_t threads_for(int64_t work) {
  return std::clamp<int64_t>(power_of_two_above(work), 32, kUsualThreads);
}

class Generator {
 public:
  Generator(const DeviceTraits& device, const MathMode& math, bool aligned)
      : device(device), math(math), aligned(aligned) {}

  const DeviceTraits& device;
  const MathMode& math;
  const bool aligned;  // whether kernels may count on the alignment of buffers
  Extras extras;
  NodeKernels result;

  // Enough threads at once to hide the memory's latency.
  int64_t busy_threads() const { return int64_t{device.multiprocessors} * 1024; }
  // A row-major part of the workspace, under a buffer id that no program uses.
  View scratch(DataType type, const Dims& dims);
  static bool is_scratch(BufferId buffer) { return buffer < kNoBuffer; }
  Argument argument(BufferId buffer) const;

 private:
  std::vector<int64_t> scratch_offsets_;
};

// One for each axis of a view: text of the type Index.
using Coordinates = std::vector<std::string>;

// In the body, Index is a signed type that holds every offset, Natural is its unsigned twin, and
// `block` and `thread` are positions in the grid and the block.
class Writer {
 public:
  Writer(Generator& generator, std::string name, int64_t blocks, int64_t threads);

  const Generator& generator() const { return generator_; }
  int64_t threads() const { return threads_; }

  // One line or several, which are indented by their braces.
  template <class... Pieces>
  void line(std::string_view form, const Pieces&... pieces) {
    write(fill(form, pieces...));
  }
  // Opens a loop that the compiler unrolls, so that arrays indexed by it stay in registers.
  void unrolled(std::string_view variable, int64_t count);
  void close(int braces = 1);

  std::string fresh_name(std::string_view stem);
  // Names a value of the type Index.
  std::string let(const std::string& value);
  // The coordinates of a row-major position.
  Coordinates unflatten(const std::string& position, const Dims& dims);
  // An array in shared memory. Declaring it again can only make it longer.
  void shared(std::string_view type, const std::string& name, int64_t count);
  // Index must hold numbers as large as this.
  void reaches(int64_t number) { reach_ = std::max(reach_, number); }

  enum class Use : uint8_t { read, write };
  // The view's buffer, as unsigned integers of its elements' size, or bytes.
  std::string pointer(const View& view, Use use, bool wants_alignment);
  std::string offset(const View& view, const Coordinates& coordinates);
  // `place` points to the byte of the 4-bit element number `offset`.
  void store_nibble(const std::string& offset, const std::string& place,
                    const std::string& element);

  // Adds the launch to the generator.
  void finish();

 private:
  struct Parameter {
    Argument argument;
    BufferId buffer = kNoBuffer;
    int bits = 8;
    bool written = false;
  };

  void write(std::string_view lines);

  Generator& generator_;
  std::string name_;
  int64_t blocks_;
  int64_t threads_;
  int64_t reach_;
  std::vector<Parameter> parameters_;
  bool stores_nibbles_ = false;
  std::map<std::string, std::pair<std::string, int64_t>> shared_;
  std::string body_;
  int depth_ = 1;
  int names_ = 0;
};

}  // namespace kerf::impl::gpu
