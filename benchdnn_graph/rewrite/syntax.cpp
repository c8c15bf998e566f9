#include "rewrite/syntax.hpp"

#include <charconv>
#include <numeric>

#include "case/names.hpp"
#include "case/types.hpp"

namespace benchdnn {
namespace {

template <class Number>
std::optional<Number> as_number(const std::string& text) {
  Number value{};
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value);
  return error == std::errc() && stop == end ? std::optional(value) : std::nullopt;
}

Dims parse_integers(const std::string& text, int64_t lowest) {
  Dims values;
  for (const std::string& part : split(text, 'x')) values.push_back(parse_integer(part, lowest));
  return values;
}

std::pair<std::string, std::string> split_pair(const std::string& text, const char* form) {
  const size_t colon = text.find(':');
  if (colon == 0 || colon == std::string::npos || colon + 1 == text.size()) {
    reject("expected ", form, ", not \"", text, '"');
  }
  return {text.substr(0, colon), text.substr(colon + 1)};
}

// ID:VALUE+ID:VALUE...
std::map<uint64_t, std::string> by_id(const std::string& text) {
  std::map<uint64_t, std::string> values;
  for (const std::string& entry : split(text, '+')) {
    if (entry.empty()) continue;
    const auto [key, value] = split_pair(entry, "ID:VALUE");
    // benchdnn overlooks a tag after the id, and one of oneDNN's own batches relies on that.
    const std::optional<uint64_t> id = as_number<uint64_t>(key.substr(0, key.find('*')));
    if (!id) reject('"', key, "\" is not an id");
    if (!values.emplace(*id, value).second) reject("id ", *id, " is given twice");
  }
  return values;
}

Dims parse_tag(const std::string& tag) {
  if (tag.size() > KERF_MAX_RANK) reject("the rank is over ", KERF_MAX_RANK);
  Dims order;
  for (const char letter : tag) order.push_back(letter - 'a');
  Dims axes(order.size());
  std::iota(axes.begin(), axes.end(), 0);
  if (!std::ranges::is_permutation(order, axes)) {
    reject("the tag \"", tag, "\" must have each of its first ", tag.size(), " letters once");
  }
  return order;
}

Reshaping parse_reshaping(const std::string& text) {
  if (text == "-") return {.dims = Dims{}};
  const std::vector<std::string> parts = split(text, '*');
  if (parts.size() > 2 || parts.back().empty()) {
    reject("expected SHAPE, SHAPE*LAYOUT or *LAYOUT, not \"", text, '"');
  }
  Reshaping reshaping;
  if (!parts[0].empty()) reshaping.dims = parse_integers(parts[0], 0);
  if (reshaping.dims && reshaping.dims->size() > KERF_MAX_RANK) {
    reject("the rank is over ", KERF_MAX_RANK);
  }
  if (parts.size() == 1) return reshaping;
  if (parts[1][0] >= 'A') {
    reshaping.order = parse_tag(parts[1]);
  } else {
    reshaping.strides = parse_integers(parts[1], 0);
  }
  return reshaping;
}

// A value of the type that an attribute has. oneDNN Graph converts none, so its names are listed.
Attribute typical_value(const std::string& name, const std::string& text) {
  const auto is_among = [&](std::string_view names) {
    return names.find(' ' + name + ' ') != std::string_view::npos;
  };
  if (name == "scales") return std::vector<float>();
  if (is_among(" alpha beta epsilon max min momentum ")) return 0.0F;
  if (is_among(" axes dilations dst_shape group_shape kernel order output_padding pads_begin "
               "pads_end shape sizes src_shape strides weights_shape zps ")) {
    return Dims();
  }
  if (text == "true" || text == "false" ||
      is_among(" exclude_pad keep_dims keep_stats per_channel_broadcast special_zero "
               "transpose_a transpose_b use_affine use_dst ")) {
    return false;
  }
  if (as_number<int64_t>(text)) return int64_t{0};
  if (as_number<double>(text)) return 0.0F;
  if (as_number<int64_t>(split(text, 'x')[0])) return Dims();
  return std::string();
}

}  // namespace

std::vector<std::string> split(const std::string& text, char separator) {
  std::vector<std::string> parts(1);
  for (const char c : text) {
    if (c == separator) {
      parts.emplace_back();
    } else {
      parts.back() += c;
    }
  }
  return parts;
}

int64_t parse_integer(const std::string& text, int64_t lowest, int64_t highest) {
  const std::optional<int64_t> value = as_number<int64_t>(text);
  if (!value) reject('"', text, "\" is not an integer");
  if (*value < lowest) reject(text, " is less than ", lowest);
  if (*value > highest) reject(text, " is more than ", highest);
  return *value;
}

double parse_real(const std::string& text) {
  const std::optional<double> value = as_number<double>(text);
  if (!value) reject('"', text, "\" is not a number");
  return *value;
}

bool parse_bool(const std::string& text) {
  return value_of<bool>(text, {{"true", true}, {"false", false}, {"1", true}, {"0", false}});
}

void parse_shapes(const std::string& text, Rewrite& rewrite) {
  for (const auto& [id, value] : by_id(text)) rewrite.shapes[id] = parse_reshaping(value);
}

void parse_attributes(const std::string& text, Rewrite& rewrite) {
  for (const auto& [id, list] : by_id(text)) {
    for (const std::string& entry : split(list, '*')) {
      const auto [name, value] = split_pair(entry, "NAME:VALUE");
      rewrite.attributes[id][name] = value;
    }
  }
}

void parse_kinds(const std::string& text, Rewrite& rewrite) { rewrite.kinds = by_id(text); }

void parse_types(const std::string& text, Rewrite& rewrite) {
  if (text.find(':') == std::string::npos) {
    rewrite.floating_type = value_of<std::optional<kerf_data_type>>(
        text,
        {{"f32", KERF_TYPE_F32}, {"bf16", KERF_TYPE_BF16}, {"f16", KERF_TYPE_F16}, {"undef", {}}});
    return;
  }
  for (const auto& [id, name] : by_id(text)) rewrite.types[id] = type_named(name);
}

void parse_properties(const std::string& text, Rewrite& rewrite) {
  for (const auto& [id, name] : by_id(text))
    rewrite.properties[id] = value_of(name, kPropertyNames);
}

void parse_math_mode(const std::string& text, Rewrite& rewrite) {
  const size_t colon = text.find(':');
  rewrite.math_mode = value_of(text.substr(0, colon), kMathModeNames);
  rewrite.math_mode_covers_integers =
      colon != std::string::npos && parse_bool(text.substr(colon + 1));
}

Attribute parse_attribute(const Op& op, const std::string& name, const std::string& text) {
  const Attribute old =
      op.attributes.contains(name) ? op.attributes.at(name) : typical_value(name, text);
  if (std::holds_alternative<bool>(old)) return parse_bool(text);
  if (std::holds_alternative<int64_t>(old)) return parse_integer(text, INT64_MIN);
  if (std::holds_alternative<float>(old)) return static_cast<float>(parse_real(text));
  if (std::holds_alternative<std::string>(old)) return text;
  if (std::holds_alternative<Dims>(old)) return parse_integers(text, INT64_MIN);
  std::vector<float> values;
  for (const std::string& part : split(text, 'x'))
    values.push_back(static_cast<float>(parse_real(part)));
  return values;
}

}  // namespace benchdnn
