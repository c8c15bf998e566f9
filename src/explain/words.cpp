#include "explain/words.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <unordered_set>

#include "interface/device.hpp"

namespace kerf::impl {
namespace {

template <size_t kCount>
const char* name_at(const std::array<const char*, kCount>& names, int value) {
  return value >= 0 && value < std::ssize(names) ? names[value] : "unknown";
}

// The length of the control character or the non-character that the text begins with, or 0.
size_t unprintable_prefix(std::string_view text) {
  const auto byte = [&](size_t at) { return static_cast<unsigned char>(text[at]); };
  if (byte(0) < 0x20 || byte(0) == 0x7f) return 1;
  if (byte(0) == 0xc2 && byte(1) < 0xa0) return 2;
  return text.starts_with("\uFFFE") || text.starts_with("\uFFFF") ? 3 : 0;
}

std::string counted(size_t count, std::string_view noun) {
  return concat(count, " ", noun, count == 1 ? "" : "s");
}

}  // namespace

const char* runner_name(kerf_runner runner) {
  return name_at(std::array{"backend", "caller", "control"}, runner);
}

const char* fate_name(kerf_op_fate fate) {
  return name_at(std::array{"not_compiled", "in_step", "runs_once", "no_work", "removed"}, fate);
}

const char* kernel_kind_name(kerf_kernel_kind kind) {
  if (kind == KERF_KERNEL_DUMMY) return "dummy";
  return kind == KERF_KERNEL_FUSED ? "fused" : "large_partition";
}

std::string to_text(const EngineName& engine) {
  if (engine.index == KERF_NO_INDEX) return engine_name(engine.kind);
  return to_text(Device{engine.kind, engine.index});
}

std::string bytes_in_words(size_t bytes) {
  if (bytes < 1000) return concat(bytes, " B");
  constexpr std::array kUnits{" kB", " MB", " GB", " TB"};
  double value = static_cast<double>(bytes) / 1000;
  size_t unit = 0;
  for (; value >= 999.95 && unit + 1 < kUnits.size(); ++unit) value /= 1000;
  const int64_t tenths = std::llround(value * 10);
  return concat(tenths / 10, ".", tenths % 10, kUnits[unit]);
}

std::string summary_in_words(const Explanation& explanation) {
  std::unordered_set<uint64_t> op_ids;
  for (const ExplainedOp& op : explanation.ops) op_ids.insert(op.id);
  std::string text = concat(counted(explanation.partitions.size(), "partition"), ", ",
                            counted(op_ids.size(), "op"));
  if (std::ranges::none_of(explanation.partitions, &ExplainedPartition::compiled)) return text;
  return concat(text, ", scratch ", bytes_in_words(explanation.scratch_bytes), ", constants ",
                bytes_in_words(explanation.constant_bytes));
}

std::string place_in_words(const ExplainedPartition& partition) {
  if (partition.runner == KERF_RUNNER_CALLER) return concat("the caller, on ", partition.engine);
  if (partition.runner == KERF_RUNNER_CONTROL) return concat("control flow on ", partition.engine);
  const bool is_own = partition.backend == engine_name(partition.engine.kind);
  return concat(is_own ? "" : partition.backend + " on ", partition.engine,
                partition.pattern.empty() ? "" : ", " + partition.pattern);
}

std::string kernel_in_words(const ExplainedPartition& partition) {
  std::string text = partition.kernel_kind == KERF_KERNEL_LARGE_PARTITION
                         ? "large partition of " + counted(partition.steps.size(), "step")
                         : concat(kernel_kind_name(partition.kernel_kind), " kernel");
  if (partition.scratch_bytes != 0) text += ", scratch " + bytes_in_words(partition.scratch_bytes);
  if (partition.constant_bytes != 0) {
    text += ", constants " + bytes_in_words(partition.constant_bytes);
  }
  return text;
}

std::string printable(std::string_view text) {
  if (std::ranges::all_of(text, [](char byte) { return byte >= ' ' && byte <= '~'; })) {
    return std::string(text);
  }
  const std::string valid = valid_utf8(text);
  std::string result;
  for (std::string_view rest = valid; !rest.empty();) {
    const size_t length = unprintable_prefix(rest);
    result += length != 0 ? "\uFFFD" : rest.substr(0, 1);
    rest.remove_prefix(std::max<size_t>(length, 1));
  }
  return result;
}

}  // namespace kerf::impl

const char* kerf_decision_name(kerf_decision decision) {
  return kerf::impl::name_at(std::array{"not_taken", "cut", "not_fused", "removed"}, decision);
}

const char* kerf_rule_name(kerf_rule rule) {
  constexpr std::array kNames{
      "declined",       "wildcard",    "control_flow", "nesting_limit", "pinned",  "too_small",
      "compile_failed", "other_place", "policy",       "switched_off",  "cycle",   "read_elsewhere",
      "guard",          "no_pattern",  "taken",        "size_limit",    "operand", "no_epilogue",
      "reduction",      "layout",      "cost",         "pass"};
  static_assert(kNames.size() == KERF_RULE_PASS + 1);
  return kerf::impl::name_at(kNames, rule);
}
