// The one definition of each kind of op. Validation, inference, lowering and the op reference all
// derive from it.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ir/op.hpp"

namespace kerf::impl {

// What patterns name in place of kinds.
enum class FusionClass : uint8_t {
  elementwise,  // any number of operands, which may broadcast: Add, ReLU, Select, BiasAdd...
  index,        // GenIndex, Iota and Fill, which read no elements
  view,         // StaticReshape, StaticTranspose, Reorder, Slice, Split, Broadcast
  cast,         // TypeCast
  quantize,     // Quantize, DynamicQuantize
  dequantize,   // Dequantize, DynamicDequantize
  matmul,
  convolution,
  pool,
  reduction,  // Reduce*, ArgMax, ArgMin, TopK, CumSum
  softmax,    // SoftMax, LogSoftmax
  norm,       // those that compute statistics; BatchNormInference is elementwise
  concat,     // Concat, Pad
  indexing,   // Gather*, Scatter*
  attention,
  assign,
  custom,    // registered by the user; it has no lowering
  control,   // If and While, which an executable runs
  wildcard,  // has no lowering
  end,       // computes nothing
};

// One bit for each DataType.
using TypeSet = uint32_t;
constexpr TypeSet type_bit(DataType type) { return TypeSet{1} << static_cast<int>(type); }

// The ports together are the op's type rule.
struct PortDef {
  enum class Count : uint8_t { one, optional, any };
  static constexpr int kNoPort = -1;

  std::string_view name;
  TypeSet types = 0;
  Count count = Count::one;  // only the last ports may be optional, and only the very last `any`
  int same_as = kNoPort;     // an input whose type it must have
  // For an output of unknown type, without `same_as`: the common type of these inputs, one bit
  // each, or else `default_type`. If there is neither, the user must give the type. Different
  // floating types have f32 in common, and an output that follows floating inputs may be any
  // floating type.
  uint32_t follows = 0;
  DataType default_type = DataType::unknown;
};

// The last port stands for all after it.
inline const PortDef& port_at(const std::vector<PortDef>& ports, size_t index) {
  return index < ports.size() ? ports[index] : ports.back();
}

struct AttrDef {
  std::string_view name;
  AttrType type = AttrType::integer;
  bool required = false;
  std::optional<AttrValue> default_value;
  std::vector<std::string_view> choices;  // of a string
};

class ShapeContext;
class Lowering;

struct OpDef {
  std::string_view kind;
  std::string_view doc;  // one line
  FusionClass fusion_class = FusionClass::elementwise;
  std::vector<PortDef> inputs;
  std::vector<PortDef> outputs;
  std::vector<AttrDef> attrs;
  // The rules that need no shape or type, such as those between attributes and ports. Optional.
  void (*check)(const Op& op) = nullptr;
  // Runs once every input's rank is known, and again as more is learnt.
  void (*shape)(ShapeContext& op) = nullptr;
  void (*lower)(Lowering& op) = nullptr;
  std::vector<std::string_view> graphs;  // the names of the nested graphs that it needs
  // Of a custom op, in place of `shape`. It gives the outputs' types too.
  std::function<void(const OpSpec& op, std::span<const LogicalTensor* const> inputs,
                     std::span<LogicalTensor> outputs)>
      infer;
};

// Kerf's own, sorted by kind.
std::span<const OpDef> all_op_defs();
// Adds a custom op of a new kind to the process. It must never be destroyed.
void add_op_def(const OpDef& def);
const OpDef* find_op_def(std::string_view kind);
// Throws KERF_INVALID_OP, naming the op, if its kind is unknown.
const OpDef& def_of(const OpSpec& op);

std::string to_text(FusionClass fusion_class);
// "f32, bf16, f16"
std::string type_names(TypeSet types);

}  // namespace kerf::impl
