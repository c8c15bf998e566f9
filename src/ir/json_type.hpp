// nlohmann's JSON values, made safe to destroy when memory has run out.
//
// Its own destructor allocates a stack in order to avoid recursion, so a failure there would end
// the process. Kerf's values are at most kJsonDepthLimit deep, and can be destroyed recursively.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
// After a failed allocation, its assertions reject a value that it destroys safely.
#define JSON_ASSERT(condition) static_cast<void>(0)
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

namespace kerf::impl::json {

// Only makes the types below Kerf's own, so that no other user of nlohmann's is affected.
template <class T, class Condition>
struct Serializer : nlohmann::adl_serializer<T, Condition> {};

template <template <class, class, class...> class Object>
using BasicJson = nlohmann::basic_json<Object, std::vector, std::string, bool, int64_t, uint64_t,
                                       double, std::allocator, Serializer>;
using Json = BasicJson<std::map>;
using OrderedJson = BasicJson<nlohmann::ordered_map>;

// The pointer is null if making its value failed.
template <class Value>
void destroy_value(Value& value, Json::value_t type) {
  if (type == Json::value_t::object) delete value.object;
  if (type == Json::value_t::array) delete value.array;
  if (type == Json::value_t::string) delete value.string;
  if (type == Json::value_t::binary) delete value.binary;
}

}  // namespace kerf::impl::json

template <>
inline void kerf::impl::json::Json::json_value::destroy(value_t type) {
  kerf::impl::json::destroy_value(*this, type);
}

template <>
inline void kerf::impl::json::OrderedJson::json_value::destroy(value_t type) {
  kerf::impl::json::destroy_value(*this, type);
}
