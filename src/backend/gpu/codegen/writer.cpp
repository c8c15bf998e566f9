#include "backend/gpu/codegen/writer.hpp"

#include <array>
#include <cctype>
#include <charconv>
#include <cstdlib>

namespace kerf::impl::gpu {
namespace {

// Half the range leaves room for the threads that overhang an edge.
constexpr int64_t kLargestNarrowIndex = int64_t{1} << 30;

// FNV-1a. module_source() still compares whole texts.
std::string digest(std::string_view text) {
  uint64_t hash = 0xCBF29CE484222325;
  for (const char letter : text) hash = (hash ^ static_cast<uint8_t>(letter)) * 0x100000001B3;
  std::array<char, 16> digits{};
  return {digits.begin(), std::to_chars(digits.begin(), digits.end(), hash, 16).ptr};
}

}  // namespace

View Generator::scratch(DataType type, const Dims& dims) {
  constexpr int64_t kCacheLine = 128;
  scratch_offsets_.push_back(static_cast<int64_t>(result.workspace_bytes));
  result.workspace_bytes += round_up(bytes_of(type, element_count(dims)), kCacheLine);
  const auto id = static_cast<BufferId>(kNoBuffer - std::ssize(scratch_offsets_));
  return make_view(id, type, dims, dense_strides(dims));
}

Argument Generator::argument(BufferId buffer) const {
  if (!is_scratch(buffer)) return {.buffer = buffer};
  return {.workspace_offset = scratch_offsets_[kNoBuffer - 1 - buffer]};
}

Writer::Writer(Generator& generator, std::string name, int64_t blocks, int64_t threads)
    : generator_(generator),
      name_(std::move(name)),
      blocks_(blocks),
      threads_(threads),
      reach_(checked_mul(blocks, threads)) {
  if (blocks > INT32_MAX) {
    fail(KERF_UNSUPPORTED, "the ", name_, " kernel needs ", blocks,
         " blocks, more than a grid has");
  }
  if (const std::optional<View>& condition = generator.extras.condition) {
    line("if ($[$] == 0) return;", pointer(*condition, Use::read, false), condition->offset);
  }
}

void Writer::write(std::string_view lines) {
  while (!lines.empty()) {
    std::string_view text = lines.substr(0, lines.find('\n'));
    lines.remove_prefix(std::min(text.size() + 1, lines.size()));
    text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
    if (text.empty()) continue;
    if (text.front() == '}') --depth_;
    body_.append(2 * depth_, ' ').append(text).push_back('\n');
    if (text.back() == '{') ++depth_;
  }
}

void Writer::unrolled(std::string_view variable, int64_t count) {
  if (count == 1) return line("{\nconst s32 $ = 0;", variable);
  line("UNROLL for (s32 $ = 0; $ < $; ++$) {", variable, variable, count, variable);
}

void Writer::close(int braces) {
  for (; braces > 0; --braces) write("}");
}

std::string Writer::fresh_name(std::string_view stem) { return fill("$_$", stem, names_++); }

std::string Writer::let(const std::string& value) {
  const auto in_word = [](char letter) { return letter == '_' || std::isalnum(letter) != 0; };
  if (std::ranges::all_of(value, in_word)) return value;
  std::string name = fresh_name("i");
  line("const Index $ = $;", name, value);
  return name;
}

Coordinates Writer::unflatten(const std::string& position, const Dims& dims) {
  reaches(element_count(dims));
  Coordinates coordinates(dims.size(), "0");
  int64_t outer = element_count(dims);
  std::string rest = outer > 1 ? let(position) : "";
  for (int axis = dims.rank() - 1; outer > 1; --axis) {
    if (dims[axis] == 1) continue;
    outer /= dims[axis];
    coordinates[axis] = outer == 1 ? rest : let(modulo(rest, dims[axis]));
    if (outer > 1) rest = let(divided(rest, dims[axis]));
  }
  return coordinates;
}

void Writer::shared(std::string_view type, const std::string& name, int64_t count) {
  auto& array = shared_[name];
  array = {std::string(type), std::max(array.second, count)};
}

std::string Writer::pointer(const View& view, Use use, bool wants_alignment) {
  const auto number =
      std::ranges::find(parameters_, view.buffer, &Parameter::buffer) - parameters_.begin();
  if (number == std::ssize(parameters_)) {
    parameters_.push_back(
        {generator_.argument(view.buffer), view.buffer, std::max(bits_of(view.type), 8)});
  }
  Parameter& parameter = parameters_[number];
  parameter.written |= use == Use::write;
  parameter.argument.wants_alignment |= wants_alignment && !Generator::is_scratch(view.buffer);
  return fill("p$", number);
}

std::string Writer::offset(const View& view, const Coordinates& coordinates) {
  std::vector<std::string> terms;
  int64_t farthest = std::abs(view.offset);
  for (int axis = 0; axis < view.rank(); ++axis) {
    reaches(view.dims[axis]);
    farthest += std::abs(view.strides[axis]) * view.dims[axis];
    std::string term = times(coordinates[axis], view.strides[axis]);
    if (term != "0") terms.push_back(std::move(term));
  }
  reaches(farthest);
  if (view.offset != 0 || terms.empty()) terms.push_back(to_text(view.offset));
  return joined(terms, " + ");
}

void Writer::store_nibble(const std::string& offset, const std::string& place,
                          const std::string& element) {
  line("if ((($) & 1) == half_byte) store_nibble($, half_byte, $);", offset, place, element);
  stores_nibbles_ = true;
}

void Writer::finish() {
  // Two threads may own the halves of a byte, and the smallest atomics reach past a buffer's ends.
  // So such a kernel runs twice, for the low halves and then the high, and must keep its inputs.
  if (stores_nibbles_) generator_.result.allows_in_place = false;
  Launch launch{.blocks = static_cast<uint32_t>(blocks_),
                .threads = static_cast<uint32_t>(threads_)};
  std::vector<std::string> parameters;
  for (const Parameter& parameter : parameters_) {
    parameters.push_back(fill("GLOBAL $u$* $p$", parameter.written ? "" : "const ", parameter.bits,
                              generator_.result.allows_in_place ? "" : "RESTRICT ",
                              std::ssize(parameters)));
    launch.arguments.push_back(parameter.argument);
  }
  const int index_bits = reach_ > kLargestNarrowIndex ? 64 : 32;
  std::string text = fill("($) {\n  typedef s$ Index;\n  typedef u$ Natural;\n",
                          joined(parameters, ", "), index_bits, index_bits);
  int64_t shared_bytes = 0;
  for (const auto& [name, array] : shared_) {
    text += fill("  SHARED($, $, $);\n", array.first, name, array.second);
    const bool wide = array.first.ends_with("64") || (array.first == "Index" && index_bits == 64);
    shared_bytes += round_up(array.second * (wide ? 8 : 4), kVectorBytes);
  }
  if (shared_bytes > kMaxSharedBytes || depth_ != 1) {
    fail(KERF_INTERNAL_ERROR, "the ", name_, " kernel has ", shared_bytes,
         " bytes of shared memory and ", depth_ - 1, " open braces");
  }
  const std::string head = fill("KERNEL($) ", threads_);
  for (int half = 0; half < (stores_nibbles_ ? 2 : 1); ++half) {
    const std::string rest =
        fill("$$  const Index block = BLOCK, thread = THREAD;\n$}\n", text,
             stores_nibbles_ ? fill("  const s32 half_byte = $;\n", half) : "", body_);
    launch.kernel.entry = fill("kerf_$_$", name_, digest(head + rest));
    launch.kernel.text = concat(head, launch.kernel.entry, rest);
    generator_.result.launches.push_back(launch);
  }
  if (generator_.result.name.empty()) generator_.result.name = name_;
}

}  // namespace kerf::impl::gpu
