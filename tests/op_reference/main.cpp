// Writes the op reference from the op definitions, or checks that a file holds it.
#include <bit>
#include <fstream>
#include <iostream>
#include <sstream>

#include "ops/op_def.hpp"

namespace kerf::impl {
namespace {

constexpr std::string_view kIntroduction = R"(# Op reference

This page is generated from the definitions in `src/ops/families`; `./dev build op_reference` renews it.
It lists all 88 ops of oneDNN Graph 3.13, and Kerf's own. The finer rules of those, and of integers and casts,
are in [Ops beyond oneDNN Graph](extra_ops.md).

## Rules for all ops

- Ports are listed in the order in which an op takes them.
- A tensor may have any strides and a rank of up to 12, and may be empty. Convolutions and pools have 1 to 3 spatial axes.
- An `axis` runs from -rank to rank - 1, and counts from the end if it is negative.
- An output whose type is not given gets the one after "by default". Where that is the type of two
  inputs, they have one type, or different floating types, which give f32.
- The choices of a string attribute are matched without regard to case.
- In `data_format` and `weights_format`, N is the batch, C the channels, X the spatial axes, and I and O the
  input and output channels.
- Dims of outputs are inferred, except where they would depend on data. With the input `axes`, `sizes`,
  `src_shape`, `dst_shape` or `weights_shape`, declare the output's dims. They hold and the input is not
  read, except that a reduction reads `axes` when several sets of axes would give those dims; it then gives
  NaN if `axes` is none of these sets.

## Where oneDNN's manual and library differ

| Case | Manual | Library | Kerf |
|---|---|---|---|
| AvgPool with `ceil` and without `exclude_pad` divides by | the kernel's size | the elements of `src` in the window | those and the given pads, as PyTorch |
| Weights of ConvTranspose and its gradients, with groups | I is one group's channels | O is one group's channels | as the library |
| `output_padding` of ConvTranspose's gradients | an attribute | none | as the manual |
| The odd pad of ConvolutionBackwardData with `SAME_UPPER` | at the start | at the end, as in Convolution | as the library |
| RMSNorm adds `epsilon` to | the root of the mean square | the mean square | as the library |

## Index
)";

std::string type_rule(const OpDef& def, const PortDef& port) {
  constexpr TypeSet kKnown = ((TypeSet{1} << kDataTypeCount) - 1) & ~type_bit(DataType::unknown);
  if (port.same_as != PortDef::kNoPort)
    return concat("that of `", def.inputs[port.same_as].name, "`");
  std::string text = (port.types & kKnown) == kKnown ? "any" : type_names(port.types);
  if (const TypeSet others = kKnown & ~port.types; others != 0 && std::popcount(others) <= 2) {
    text = "any but " + type_names(others);
  }
  std::string followed;
  for (size_t i = 0; i < def.inputs.size(); ++i) {
    if ((port.follows >> i & 1U) == 0) continue;
    followed += concat(followed.empty() ? "" : " and ", "`", def.inputs[i].name, "`");
  }
  if (!followed.empty()) return concat(text, "; by default that of ", followed);
  if (port.default_type == DataType::unknown || port.types == type_bit(port.default_type))
    return text;
  return concat(text, "; by default ", port.default_type);
}

std::string port_rows(const OpDef& def, const std::vector<PortDef>& ports, std::string_view side) {
  std::string text;
  for (const PortDef& port : ports) {
    std::string_view count;
    if (port.count == PortDef::Count::optional) count = ", optional";
    if (port.count == PortDef::Count::any) count = ", any number";
    text += concat("| `", port.name, "` | ", side, count, " | ", type_rule(def, port), " |\n");
  }
  return text;
}

std::string attribute_row(const AttrDef& attr) {
  std::string values;
  for (const std::string_view choice : attr.choices) {
    values += concat(values.empty() ? "" : ", ", "`", choice, "`");
  }
  if (values.empty()) values = to_text(attr.type);
  if (attr.default_value) {
    const auto* word = std::get_if<std::string>(&*attr.default_value);
    values +=
        concat("; by default `", word != nullptr ? *word : value_text(*attr.default_value), "`");
  }
  return concat("| `", attr.name, "` | attribute", attr.required ? "" : ", optional", " | ", values,
                " |\n");
}

std::string anchor_of(std::string_view kind) {
  std::string anchor(kind);
  for (char& c : anchor) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return anchor;
}

std::string op_reference() {
  std::string text = concat(kIntroduction, "\n| Fusion class | Ops |\n|---|---|\n");
  for (int number = 0; number <= static_cast<int>(FusionClass::end); ++number) {
    const auto fusion_class = static_cast<FusionClass>(number);
    std::string links;
    for (const OpDef& def : all_op_defs()) {
      if (def.fusion_class != fusion_class) continue;
      links += concat(links.empty() ? "" : ", ", "[", def.kind, "](#", anchor_of(def.kind), ")");
    }
    if (!links.empty()) text += concat("| ", fusion_class, " | ", links, " |\n");
  }
  for (const OpDef& def : all_op_defs()) {
    text +=
        concat("\n## ", def.kind, "\n\n", def.doc, "\n\n| Name | Role | Type |\n|---|---|---|\n",
               port_rows(def, def.inputs, "input"), port_rows(def, def.outputs, "output"));
    for (const AttrDef& attr : def.attrs) text += attribute_row(attr);
    for (const std::string_view graph : def.graphs) text += concat("| `", graph, "` | graph | |\n");
  }
  return text;
}

int write(const char* path) {
  std::ofstream file(path);
  if (file << op_reference() << std::flush) return 0;
  std::cerr << "cannot write " << path << "\n";
  return 1;
}

int check(const char* path) {
  std::ostringstream content;
  content << std::ifstream(path).rdbuf();
  std::string text = content.str();
  std::erase(text, '\r');
  if (text == op_reference()) return 0;
  std::cerr << path << " differs from the op definitions; run ./dev build op_reference\n";
  return 1;
}

}  // namespace
}  // namespace kerf::impl

int main(int argc, char** argv) {
  const std::string_view mode = argc == 3 ? argv[1] : "";
  if (mode == "--write") return kerf::impl::write(argv[2]);
  if (mode == "--check") return kerf::impl::check(argv[2]);
  std::cerr << "usage: write_op_reference --write|--check FILE\n";
  return 2;
}
