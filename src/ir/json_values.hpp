// The pieces of Kerf's JSON formats. Each reader throws KERF_INVALID_FORMAT with the fault's place.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "ir/error.hpp"
#include "ir/json_type.hpp"
#include "ir/logical_tensor.hpp"

namespace kerf::impl::json {

Json parse(std::string_view text);
[[noreturn]] void fail_expecting(std::string_view what, const Json& found);
// Null if it is absent or null.
const Json* find_member(const Json& object, const char* key);

template <class Read>
auto member(const Json& object, const char* key, Read read) {
  const Json* value = find_member(object, key);
  if (value == nullptr) fail(KERF_INVALID_FORMAT, "\"", key, "\" is missing");
  return with_context([&] { return read(*value); }, key);
}

template <class Read, class Value>
void optional_member(const Json& object, const char* key, Read read, Value& value) {
  if (find_member(object, key) != nullptr) value = member(object, key, read);
}

template <class Read>
auto read_items(const Json& list, Read read) {
  if (!list.is_array()) fail_expecting("an array", list);
  std::vector<decltype(read(list))> values;
  values.reserve(list.size());
  for (const Json& item : list) {
    values.push_back(with_context([&] { return read(item); }, "item ", values.size()));
  }
  return values;
}

template <auto kRead>
auto read_list(const Json& list) {
  return read_items(list, kRead);
}

std::string read_string(const Json& value);
uint64_t read_id(const Json& value);
int64_t read_integer(const Json& value);
bool read_boolean(const Json& value);
LogicalTensor read_tensor(const Json& object);

Json written_tensor(const LogicalTensor& tensor);

}  // namespace kerf::impl::json
