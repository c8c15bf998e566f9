// Mutates graphs' JSON, and the JSON inside saved models.
#include <functional>
#include <nlohmann/json.hpp>

#include "case/case_json.hpp"
#include "fuzz/exercise.hpp"
#include "fuzz/fuzzer/mutation.hpp"
#include "ops/op_def.hpp"
#include "random/recipes.hpp"
#include "rewrite/syntax.hpp"
#include "run/to_kerf.hpp"

namespace kerf::fuzz {
namespace {

using Json = nlohmann::json;

const std::vector<std::string> kFormulas{"n",     "m",      "n[1..4]", "n[3..3]",  "n*m",
                                         "2*n+1", "n/2",    "n-5",     "min(n,m)", "n%m",
                                         "n*n",   "n[9..]", "n+m-n",   "0*n+2",    "-n"};

std::vector<std::string> dictionary() {
  std::vector<std::string> words = benchdnn::split(
      "f32 bf16 f16 s8 u8 s4 u4 s32 s64 boolean f8_e5m2 f8_e4m3 undef strided any opaque variable "
      "constant host_scalar bool string s64[] f32[] nan inf -inf strict tf32 then else condition "
      "body exact generalised max fusion debug cpu cuda level_zero",
      ' ');
  for (const impl::OpDef& def : impl::all_op_defs()) {
    words.emplace_back(def.kind);
    for (const impl::AttrDef& attr : def.attrs) {
      words.emplace_back(attr.name);
      words.insert(words.end(), attr.choices.begin(), attr.choices.end());
    }
  }
  for (const pass_info& pass : passes(engine(engine_kind::cpu))) words.emplace_back(pass.name);
  return words;
}

std::string text_of(const Json& root) {
  return root.dump(-1, ' ', false, Json::error_handler_t::replace);
}

// Every value, with the key that it or its list has.
using Places = std::vector<std::pair<Json*, std::string>>;
void collect(Json& value, const std::string& key, Places& places) {
  places.emplace_back(&value, key);
  if (!value.is_structured()) return;
  for (auto item = value.begin(); item != value.end(); ++item) {
    collect(*item, value.is_object() ? item.key() : key, places);
  }
}

// Short inputs are fast.
void drop_defaults(Json& root) {
  if (!root.is_structured()) return;
  for (auto item = root.begin(); item != root.end();) {
    const bool is_default = root.is_object() && item.key() != "dtype" &&
                            (*item == "undef" || *item == "variable" || *item == "strided" ||
                             *item == "" || *item == Json::object() || *item == Json{INT64_MIN});
    if (!is_default) drop_defaults(*item);
    item = is_default ? root.erase(item) : std::next(item);
  }
}

class Mutator {
 public:
  Mutator(Json& root, Dice& dice) : root_(root), dice_(dice) { collect(root, "", places_); }

  void change_graph() {
    Json* node = find([](const Json& value, auto&) { return value.contains("kind"); });
    Json* port = find([](const Json& value, auto&) { return value.contains("dtype"); });
    if (node == nullptr || port == nullptr) return change_value();
    switch (dice_.between(0, 15)) {
      case 0:
      case 1:
      case 2:
        return set_attribute(*node);
      case 3:
        return change_kind(*node);
      case 4:
      case 5:
        return replace_size();
      case 6:
      case 7:
        return change_tensor(*port);
      case 8:
        return forget_results();
      case 9:
        return add_ops(*port);
      case 10:
        return change_settings();
      default:
        return change_value();
    }
  }

  // Of any JSON.
  void change_value() {
    const bool wants_number = dice_.chance(0.5);
    Json* found = find([&](const Json& value, const std::string& key) {
      return !wants_number || (value.is_number() && key != "id");
    });
    Json& value = found != nullptr ? *found : root_;
    const std::string key = key_;
    if (dice_.chance(0.03)) {
      value = dice_.pick<Json>(
          {nullptr, true, 1.5, 1e39, "", Json::array(), Json::object(), UINT64_MAX});
    } else if (dice_.chance(0.2) || (key == "id" && dice_.chance(0.8))) {
      value = Json(*find([&](const Json& other, const std::string& its_key) {
        return its_key == key && other.type() == value.type();
      }));
    } else if (value.is_number_float()) {
      value = dice_.pick<Json>({0.0, -1.0, 0.5, 3e38, 1e-45, "nan", "inf", "-inf"});
    } else if (value.is_number()) {
      value = dice_.chance(0.3)
                  ? static_cast<int64_t>(value.get<uint64_t>() + dice_.pick({-1, 1, 64}))
                  : any_integer(dice_);
    } else if (value.is_string()) {
      value = dice_.chance(0.7) ? any_word(dice_) : mutate_bytes(value);
    } else if (value.is_boolean()) {
      value = !value.get<bool>();
    } else if (!value.empty()) {
      change_items(value);
    }
  }

  void change_option() {
    const Json tensor = number("id");
    Json* port = find([](const Json& value, auto&) { return value.contains("dtype"); });
    const Json ports = port != nullptr ? Json::array({*port}) : Json::array();
    const Json symbols = Json::array({{{"name", "n"}, {"value", any_integer(dice_)}}});
    const Json options{
        {"mode", dice_.pick({"exact", "generalised"})},
        {"policy", dice_.pick({"max", "fusion", "debug"})},
        {"cache_bytes", any_integer(dice_)},
        {"nesting_limit", any_integer(dice_)},
        {"min_partition_flops", any_integer(dice_)},
        {"omitted_outputs", Json::array({tensor})},
        {"taps", Json::array({{{"name", any_word(dice_)}, {"tensor", tensor}}})},
        {"pins", Json::array({{{"op", tensor}, {"engine", dice_.between(0, 1)}, {"backend", ""}}})},
        {"shapes", {{"inputs", ports}, {"outputs", Json::array()}, {"symbols", symbols}}}};
    const auto chosen = std::next(options.begin(), dice_.between(0, std::ssize(options) - 1));
    Json& manifest = root_["manifest"];
    if (dice_.chance(0.05)) manifest["further_engines"] = {dice_.pick({"cpu", "cuda"})};
    manifest["options"][chosen.key()] = *chosen;
  }

 private:
  Json* find(const std::function<bool(const Json&, const std::string&)>& fits) {
    Places fitting;
    for (const auto& place : places_) {
      if (fits(*place.first, place.second)) fitting.push_back(place);
    }
    if (fitting.empty()) return nullptr;
    const auto [value, key] = dice_.pick(fitting);
    key_ = key;
    return value;
  }

  Json number(const std::string& wanted) {
    const Json* found = find([&](const Json& value, const std::string& key) {
      return key == wanted && value.is_primitive();
    });
    return found != nullptr ? *found : Json(0);
  }

  void change_items(Json& list) {
    const auto any = [&] {
      return std::next(list.begin(), dice_.between(0, std::ssize(list) - 1));
    };
    if (list.is_object() || dice_.chance(0.5)) {
      list.erase(any());
    } else if (dice_.chance(0.5)) {
      list.push_back(Json(*any()));
    } else {
      std::iter_swap(any(), any());
    }
  }

  Json integers(int64_t count) {
    Json list = Json::array();
    while (std::ssize(list) < count) {
      list.push_back(dice_.chance(0.8) ? dice_.between(0, 3) : any_integer(dice_));
    }
    return list;
  }

  void set_attribute(Json& node) {
    const impl::OpDef* def = impl::find_op_def(node.at("kind").get<std::string>());
    if (def == nullptr || def->attrs.empty()) return change_value();
    const impl::AttrDef& attr = def->attrs[dice_.between(0, std::ssize(def->attrs) - 1)];
    Json& entry = node["attrs"][std::string(attr.name)];
    const int64_t count = entry.contains("value") && dice_.chance(0.8) ? std::ssize(entry["value"])
                                                                       : dice_.between(0, 4);
    const std::array<Json, 6> values{
        dice_.between(0, 1), any_integer(dice_),
        dice_.real(-2, 2),   attr.choices.empty() ? "" : dice_.pick(attr.choices),
        integers(count),     integers(count)};
    entry = {{"type", to_text(attr.type)}, {"value", values.at(static_cast<size_t>(attr.type))}};
    if (dice_.chance(0.8)) forget_results();
  }

  void change_kind(Json& node) {
    const impl::OpDef* old = impl::find_op_def(node.at("kind").get<std::string>());
    std::vector<std::string_view> kinds;
    for (const impl::OpDef& def : impl::all_op_defs()) {
      const bool is_alike = old != nullptr && def.fusion_class == old->fusion_class;
      if (is_alike || dice_.chance(0.02)) kinds.push_back(def.kind);
    }
    node["kind"] = kinds.empty() || dice_.chance(0.1) ? "Wildcard" : dice_.pick(kinds);
    if (dice_.chance(0.5)) node.erase("attrs");
    if (dice_.chance(0.5)) forget_results();
  }

  // Wherever it stands, so that the shapes may still agree.
  void replace_size() {
    const Json old = number("shape");
    const Json size = dice_.chance(0.3) ? Json(dice_.pick(kFormulas)) : Json(any_integer(dice_));
    for (const auto& [value, key] : places_) {
      if (key == "shape" && *value == old) *value = size;
    }
    if (dice_.chance(0.7)) forget_results();
  }

  // In each op that names it.
  void change_tensor(const Json& port) {
    const auto rank = std::ssize(port.value("shape", Json::array()));
    const Json change =
        dice_.pick<Json>({{{"dtype", dice_.pick({"f32", "bf16", "f16", "s8", "u8", "s4", "u4",
                                                 "s32", "s64", "boolean", "f8_e4m3", "undef"})}},
                          {{"property_type", dice_.pick({"variable", "constant", "host_scalar"})}},
                          {{"stride", integers(rank)}},
                          {{"shape", integers(dice_.between(0, rank + 1))}, {"stride", nullptr}},
                          {{"shape", nullptr}, {"stride", nullptr}},
                          {{"layout_type", dice_.pick({"any", "opaque"})},
                           {"layout_id", dice_.pick({1, 0x10, 0x110, 0x1021, 0x10231})}}});
    const Json id = port.at("id");
    edit_tensors(root_, [&](Json& other) {
      if (other["id"] == id) other.merge_patch(change);
    });
    if (dice_.chance(0.5)) forget_results();
  }

  static void edit_tensors(Json& value, const std::function<void(Json&)>& edit) {
    if (value.contains("dtype")) return edit(value);
    if (!value.is_structured()) return;
    for (Json& item : value) edit_tensors(item, edit);
  }

  // Kerf then infers their shapes, whatever has changed.
  void forget_results() {
    std::set<Json> produced;
    for (const Json& node : root_.at("graph")) {
      for (const Json& output : node.at("outputs")) produced.insert(output.at("id"));
    }
    edit_tensors(root_, [&](Json& port) {
      if (produced.contains(port["id"]))
        port.merge_patch({{"shape", nullptr}, {"stride", nullptr}});
    });
  }

  // The first of them reads a tensor of this graph.
  void add_ops(const Json& port) {
    Json more = Json::parse(new_graph(dice_)).at("graph");
    more.at(0).at("inputs").at(0) = port;
    for (const Json& node : more) root_["graph"].push_back(node);
    forget_results();
  }

  void change_settings() {
    if (dice_.chance(0.4)) root_["output_ports"].push_back(number("id"));
    if (dice_.chance(0.4)) root_["fpmath_mode"] = dice_.pick({"tf32", "bf16", "f16", "any"});
    if (dice_.chance(0.2)) root_["fpmath_mode_apply_to_int"] = true;
    if (dice_.chance(0.3))
      root_["disabled_passes"] = {dice_.pick(passes(engine(engine_kind::cpu))).name};
  }

  Json& root_;
  Dice& dice_;
  Places places_;  // valid until a value's structure changes
  std::string key_;
};

std::string new_model(const std::string& json, Dice& dice) {
  const SmallMachine machine;
  const graph whole = graph::from_json(json);
  const Survey found = survey(whole, machine.cpu());
  if (!found.small) return "";
  executable_options options{
      .mode = found.complete && dice.chance(0.7) ? compile_mode::exact : compile_mode::generalised,
      .callbacks = stand_in_callbacks()};
  for (const auto& [id, input] : benchdnn::parse_case(json).inputs()) {
    if (input.property != KERF_PROPERTY_CONSTANT && dice.chance(0.7)) continue;
    options.constants.push_back(filled(benchdnn::to_kerf(input), machine.cpu()));
  }
  const executable compiled(whole, machine.cpu(), options);
  exercise(compiled, machine.cpu(), false);
  return compiled.save_to_buffer();
}

// The changed graph or index goes after the other pieces, in the place of an earlier such one.
void change_piece(std::string& body, Json& extent, Dice& dice) {
  const auto offset = extent.at("offset").get<size_t>();
  const auto size = extent.at("size").get<size_t>();
  const std::string piece = mutate_json(body.substr(offset, size), dice);
  if (offset >= 64 && offset + size + 64 > body.size()) body.resize(offset);
  extent = {{"offset", body.size()}, {"size", piece.size()}};
  body += piece;
}

}  // namespace

int64_t any_integer(Dice& dice) {
  if (dice.chance(0.6)) return dice.between(-2, 6);
  if (dice.chance(0.4)) return dice.between(-20, 70);
  const int64_t edge =
      dice.pick<int64_t>({1 << 8, 1 << 16, 1L << 31, 1L << 32, 1L << 61, 1L << 62});
  return dice.pick<int64_t>(
      {edge, edge - 1, edge + 1, -edge, INT64_MAX, INT64_MAX - 1, INT64_MIN, INT64_MIN + 1});
}

std::string any_word(Dice& dice) {
  static const std::vector<std::string> kWords = dictionary();
  return dice.chance(0.4) ? kWords[dice.between(0, 40)]
                          : dice.pick(dice.chance(0.1) ? kFormulas : kWords);
}

std::string new_graph(Dice& dice) {
  benchdnn::Case source = benchdnn::random::generate(dice.between(0, INT32_MAX));
  const int64_t count =
      std::min<int64_t>(dice.pick({1, 1, 1, 2, 2, 3, 5, 9}), std::ssize(source.ops));
  source.ops.erase(source.ops.begin(),
                   source.ops.begin() + dice.between(0, std::ssize(source.ops) - count));
  source.ops.resize(count);
  Json root = Json::parse(benchdnn::to_kerf(source).to_json());
  drop_defaults(root);
  return text_of({{"graph", root["graph"]}});
}

std::vector<std::string> ids_in(std::string_view graph) {
  Json root = Json::parse(graph, nullptr, false);
  Places places;
  collect(root, "", places);
  std::vector<std::string> ids{"0"};
  for (const auto& [value, key] : places) {
    if (key == "id" && value->is_number()) ids.push_back(value->dump());
  }
  return ids;
}

// Wherever an input lacks the structure that a change needs, its bytes are changed instead.
std::string mutate_json(const std::string& input, Dice& dice) try {
  if (dice.chance(0.04)) return mutate_bytes(input);
  Json root = Json::parse(input, nullptr, false);
  const bool is_graph = root.contains("graph");
  if (root.is_discarded() || (is_graph && dice.chance(0.06))) return new_graph(dice);
  Mutator mutator(root, dice);
  is_graph ? mutator.change_graph() : mutator.change_value();
  return text_of(root);
} catch (const std::exception&) {
  return mutate_bytes(input);
}

std::string mutate_saved_model(const std::string& input, Dice& dice) try {
  std::string body = before_manifest(input);
  if (body.empty() || dice.chance(0.06)) return new_model(new_graph(dice), dice);
  if (dice.chance(0.08)) {
    const size_t at =
        dice.chance(0.3) ? dice.between(0, 6) * 8 : dice.between(0, std::ssize(input) - 1);
    const std::string part = input.substr(at, 8);
    return std::string(input).replace(at, part.size(),
                                      (mutate_bytes(part) + part).substr(0, part.size()));
  }
  Json manifest = Json::parse(manifest_of(input));
  const int64_t part = dice.between(0, 9);
  if (part < 2) {
    change_piece(body, manifest.at("graph"), dice);
  } else if (part < 4 && !manifest.at("caches").empty()) {
    change_piece(body, manifest["caches"].at(0).at("index"), dice);
  } else if (part < 7) {
    // Options name the graph's tensors.
    const Json& extent = manifest.at("graph");
    Json both{{"graph", Json::parse(body.substr(extent.at("offset"), extent.at("size")))},
              {"manifest", manifest}};
    Mutator(both, dice).change_option();
    manifest = both["manifest"];
  } else {
    Mutator(dice.chance(0.5) ? manifest : manifest.at(dice.pick({"options", "constants"})), dice)
        .change_value();
  }
  return with_manifest(body, text_of(manifest));
} catch (const std::exception&) {
  return mutate_bytes(input);
}

}  // namespace kerf::fuzz
