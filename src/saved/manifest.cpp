#include "saved/manifest.hpp"

#include <array>

#include "ir/json_values.hpp"

namespace kerf::impl::saved {
namespace {

using namespace json;

// Each in the order of its enum's values.
constexpr auto kEngines = std::to_array<std::string_view>({"cpu", "cuda", "level_zero"});
constexpr auto kModes = std::to_array<std::string_view>({"exact", "generalised"});
constexpr auto kPolicies = std::to_array<std::string_view>({"max", "fusion", "debug"});

template <const auto& kNames, class Enum>
Enum read_name(const Json& value) {
  const auto* found = std::ranges::find(kNames, read_string(value));
  if (found == kNames.end()) fail(KERF_INVALID_FORMAT, value.dump(), " is not known");
  return static_cast<Enum>(found - kNames.begin());
}

Json written(const Extent& extent) { return {{"offset", extent.offset}, {"size", extent.size}}; }
Extent read_extent(const Json& object) {
  return {member(object, "offset", read_id), member(object, "size", read_id)};
}

template <class Item, class Write>
Json written_list(const std::vector<Item>& items, Write write) {
  Json list = Json::array();
  for (const Item& item : items) list.push_back(write(item));
  return list;
}

Json written(const Shapes& shapes) {
  const auto symbol = [](const auto& entry) {
    return Json{{"name", entry.first}, {"value", entry.second}};
  };
  const auto location = [](const Location& each) {
    return Json{{"tensor", each.tensor_id}, {"engine", each.engine}};
  };
  Json object{{"inputs", written_list(shapes.inputs, written_tensor)},
              {"outputs", written_list(shapes.outputs, written_tensor)},
              {"symbols", written_list(shapes.symbols, symbol)}};
  if (!shapes.locations.empty()) object["locations"] = written_list(shapes.locations, location);
  return object;
}

std::pair<std::string, int64_t> read_symbol(const Json& object) {
  return {member(object, "name", read_string), member(object, "value", read_integer)};
}

Location read_location(const Json& object) {
  return {member(object, "tensor", read_id), member(object, "engine", read_id)};
}

Shapes read_shapes(const Json& object) {
  Shapes shapes{member(object, "inputs", read_list<read_tensor>),
                member(object, "outputs", read_list<read_tensor>),
                member(object, "symbols", read_list<read_symbol>)};
  optional_member(object, "locations", read_list<read_location>, shapes.locations);
  return shapes;
}

Json written_pin(const Pin& pin) {
  return {{"op", pin.op_id}, {"engine", pin.engine}, {"backend", pin.backend}};
}

Pin read_pin(const Json& object) {
  return {member(object, "op", read_id), member(object, "engine", read_id),
          member(object, "backend", read_string)};
}

Json written(const ExecutableOptions& options) {
  const auto tap = [](const Tap& each) {
    return Json{{"name", each.name}, {"tensor", each.tensor_id}};
  };
  Json object{{"mode", kModes.at(options.generalised ? 1 : 0)},
              {"policy", kPolicies.at(static_cast<size_t>(options.policy))},
              {"force_large_partition", options.force_large_partition},
              {"cache_bytes", options.cache_bytes},
              {"nesting_limit", options.nesting_limit},
              {"taps", written_list(options.taps, tap)}};
  if (!options.omitted_outputs.empty()) object["omitted_outputs"] = options.omitted_outputs;
  if (options.shapes) object["shapes"] = written(*options.shapes);
  const PlacementOptions& placement = options.placement;
  if (!placement.pins.empty()) object["pins"] = written_list(placement.pins, written_pin);
  if (placement.min_partition_flops != 0) {
    object["min_partition_flops"] = placement.min_partition_flops;
  }
  return object;
}

Tap read_tap(const Json& object) {
  return {member(object, "name", read_string), member(object, "tensor", read_id)};
}

int read_depth(const Json& value) {
  return static_cast<int>(std::min<uint64_t>(read_id(value), kDeepestNesting));
}

ExecutableOptions read_options(const Json& object) {
  ExecutableOptions options;
  optional_member(object, "mode", read_name<kModes, bool>, options.generalised);
  optional_member(object, "policy", read_name<kPolicies, Policy>, options.policy);
  optional_member(object, "force_large_partition", read_boolean, options.force_large_partition);
  optional_member(object, "cache_bytes", read_id, options.cache_bytes);
  optional_member(object, "nesting_limit", read_depth, options.nesting_limit);
  optional_member(object, "taps", read_list<read_tap>, options.taps);
  optional_member(object, "shapes", read_shapes, options.shapes);
  optional_member(object, "omitted_outputs", read_list<read_id>, options.omitted_outputs);
  optional_member(object, "pins", read_list<read_pin>, options.placement.pins);
  optional_member(object, "min_partition_flops", read_integer,
                  options.placement.min_partition_flops);
  return options;
}

StoredConstant read_constant(const Json& object) {
  return {member(object, "tensor", read_tensor), member(object, "data", read_extent)};
}

StoredCache read_cache(const Json& object) {
  return {member(object, "fingerprint", read_string), member(object, "index", read_extent)};
}

StoredBackend read_backend(const Json& object) {
  return {member(object, "name", read_string), member(object, "version", read_string)};
}

StoredResults read_results(const Json& object) {
  return {member(object, "recipe", read_extent), member(object, "sources", read_list<read_id>),
          member(object, "data", read_extent)};
}

StoredBinary read_binary(const Json& object) {
  return {member(object, "key", read_extent), member(object, "data", read_extent)};
}

}  // namespace

std::string_view name_of(kerf_engine_kind kind) { return kEngines.at(kind); }

std::string to_json(const Manifest& manifest) {
  const auto constant = [](const StoredConstant& each) {
    return Json{{"tensor", written_tensor(each.tensor)}, {"data", written(each.data)}};
  };
  const auto cache = [](const StoredCache& each) {
    return Json{{"fingerprint", each.fingerprint}, {"index", written(each.index)}};
  };
  const auto backend = [](const StoredBackend& each) {
    return Json{{"name", each.name}, {"version", each.version}};
  };
  Json root{{"saved_by", manifest.saved_by},
            {"engine", kEngines.at(manifest.engine_kind)},
            {"graph", written(manifest.graph)},
            {"options", written(manifest.options)},
            {"constants", written_list(manifest.constants, constant)},
            {"caches", written_list(manifest.caches, cache)}};
  if (!manifest.backends.empty()) root["backends"] = written_list(manifest.backends, backend);
  for (const kerf_engine_kind kind : manifest.further_engines) {
    root["further_engines"].push_back(kEngines.at(kind));
  }
  try {
    return root.dump();
  } catch (const Json::type_error&) {
    fail(KERF_INVALID_ARGUMENT,
         "a tap's or a symbol's name, or a back end's version, is not UTF-8");
  }
}

std::string to_json(const CacheIndex& index) {
  const auto results = [](const StoredResults& each) {
    return Json{
        {"recipe", written(each.recipe)}, {"sources", each.sources}, {"data", written(each.data)}};
  };
  const auto binary = [](const StoredBinary& each) {
    return Json{{"key", written(each.key)}, {"data", written(each.data)}};
  };
  return Json{{"results", written_list(index.results, results)},
              {"binaries", written_list(index.binaries, binary)}}
      .dump();
}

Manifest parse_manifest(std::string_view text) {
  const Json root = parse(text);
  Manifest manifest{member(root, "saved_by", read_string),
                    member(root, "engine", read_name<kEngines, kerf_engine_kind>),
                    member(root, "graph", read_extent),
                    member(root, "options", read_options),
                    member(root, "constants", read_list<read_constant>),
                    member(root, "caches", read_list<read_cache>)};
  optional_member(root, "backends", read_list<read_backend>, manifest.backends);
  optional_member(root, "further_engines", read_list<read_name<kEngines, kerf_engine_kind>>,
                  manifest.further_engines);
  const auto check_engine = [&](const auto& entry) {
    if (entry.engine <= manifest.further_engines.size()) return;
    fail(KERF_INVALID_FORMAT, "there is no engine ", entry.engine);
  };
  const ExecutableOptions& options = manifest.options;
  std::ranges::for_each(options.placement.pins, check_engine);
  if (options.shapes) std::ranges::for_each(options.shapes->locations, check_engine);
  return manifest;
}

CacheIndex parse_cache_index(std::string_view text) {
  const Json root = parse(text);
  return {member(root, "results", read_list<read_results>),
          member(root, "binaries", read_list<read_binary>)};
}

}  // namespace kerf::impl::saved
