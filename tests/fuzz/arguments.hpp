// Turns the words of a line into the arguments of a call of the C API. They may be invalid in any
// way, but no pointer dangles and no buffer is too small. A number that is 0 or left out chooses
// something valid, such as the newest handle.
#pragma once

#include <charconv>
#include <deque>
#include <list>
#include <tuple>

#include "fuzz/exercise.hpp"

namespace kerf::fuzz {

template <class T>
struct Array {
  const T* data = nullptr;
  size_t count = 0;
};

class Arguments {
 protected:
  static constexpr size_t kMostItems = 14;

  // ---- Plain arguments ----

  int64_t number() {
    int64_t value = 0;
    if (words_.empty()) return value;
    const std::string& word = words_.front();
    std::from_chars(word.data(), word.data() + word.size(), value);
    words_.pop_front();
    return value;
  }
  size_t below(size_t count) { return static_cast<size_t>(number()) % count; }
  bool strays() { return number() == 1; }
  size_t index() { return number(); }
  int flag() { return static_cast<int>(number()); }
  uint64_t id() { return number(); }
  // Sizes for a compile are never large, since they could make it slow.
  int64_t small() { return number() % 10; }
  // C++ has no negative values of these enums.
  template <class Enum>
  Enum choice() {
    return static_cast<Enum>(number() & INT32_MAX);
  }

  template <class T>
  T* keep(T value) {
    return static_cast<T*>(arguments_.emplace_back(std::make_shared<T>(std::move(value))).get());
  }

  // The word itself, unless it is a number. That picks a name, or null if it is negative.
  const char* text(const std::vector<std::string_view>& names) {
    if (!words_.empty() && words_.front().find_first_not_of("-0123456789") != std::string::npos) {
      const char* word = keep(words_.front())->c_str();
      words_.pop_front();
      return word;
    }
    const int64_t which = number();
    if (which < 0 || names.empty()) return which == -1 ? nullptr : "";
    return keep(std::string(names[which % names.size()]))->c_str();
  }
  const char* name() { return text({"n", "m", "", "\xff\"\n", "then", "body"}); }

  template <class T>
  Array<T> array(std::vector<T> items) {
    const int64_t change = number();
    if (change == 1 && !items.empty()) items.pop_back();
    if (change == 2 && !items.empty()) items.push_back(T(items.front()));
    if (change == 3) std::ranges::reverse(items);
    items.shrink_to_fit();
    const size_t count = items.size();
    return {change == 4 ? nullptr : keep(std::move(items))->data(), count};
  }
  template <class Make>
  auto list(Make make) {
    std::vector<decltype(make())> items(below(kMostItems));
    for (auto& item : items) item = make();
    return array(std::move(items));
  }
  Array<uint64_t> ids() {
    return list([&] { return id(); });
  }
  Array<kerf_symbol_value> symbols() {
    return list([&] { return kerf_symbol_value{name(), small()}; });
  }

  // As from an older or a newer header, if it is not null. No field is cut in two.
  template <class Struct>
  Struct* sized(const Struct& value = {}) {
    const int64_t change = number();
    if (change == 1) return nullptr;
    const size_t words = sizeof(Struct) / sizeof(size_t);
    auto* copy = keep(std::vector<size_t>(change == 2 ? 1 + below(words + 2) : words));
    std::copy_n(reinterpret_cast<const char*>(&value),
                std::min(words, copy->size()) * sizeof(size_t),
                reinterpret_cast<char*>(copy->data()));
    copy->front() = change == 3 ? below(sizeof(size_t)) : copy->size() * sizeof(size_t);
    return reinterpret_cast<Struct*>(copy->data());
  }
  template <class T>
  T* result() {
    return strays() ? nullptr : keep(T{});
  }

  // Up to three of its fields are changed.
  kerf_logical_tensor varied(kerf_logical_tensor port, bool any_size = false) {
    for (size_t left = below(4); left > 0; --left) {
      const size_t field = below(9);
      const size_t axis = below(KERF_MAX_RANK);
      if (field == 0) port.dims[axis] = any_size ? size() : small();
      if (field == 1) port.strides[axis] = number();
      if (field == 2) port.rank = any_size ? flag() : flag() % 5;
      if (field == 3) port.data_type = choice<kerf_data_type>();
      if (field == 4) port.layout = choice<kerf_layout>();
      if (field == 5) port.property = choice<kerf_property>();
      if (field == 6) port.id = id();
      if (field == 7) port.layout_id = id();
      if (field == 8) port.reserved[axis % 4] = id();
    }
    return port;
  }
  int64_t size() {
    const int64_t value = number();
    return value == -2 ? symbolic_size_ : value;
  }
  // An id, a type, a rank and the dims. The rank comes one higher, so that 0 is an unknown one.
  kerf_logical_tensor described() {
    kerf_logical_tensor port = logical_tensor(id()).get();
    port.data_type = static_cast<kerf_data_type>(below(KERF_TYPE_F8_E4M3 + 1));
    port.rank = static_cast<int32_t>(below(KERF_MAX_RANK + 2)) - 1;
    for (int axis = 0; axis < port.rank; ++axis) port.dims[axis] = size();
    return varied(port, true);
  }
  Array<kerf_logical_tensor> ports(const std::vector<logical_tensor>& known, bool are_inputs) {
    const int64_t dim = small() + 2;
    std::vector<kerf_logical_tensor> all;
    for (const auto& port : known)
      all.push_back(varied((are_inputs ? completed(port, dim) : port).get()));
    return array(std::move(all));
  }

  // ---- Handles ----

  template <class T>
  using Pool = std::vector<std::shared_ptr<T>>;
  template <class T>
  Pool<T>& pool() {
    return std::get<Pool<T>>(pools_);
  }
  // Counted from the newest. A negative number is null.
  template <class T>
  T* pick() {
    const int64_t age = number();
    return age < 0 || pool<T>().empty() ? nullptr
                                        : pool<T>().rbegin()[age % pool<T>().size()].get();
  }
  kerf_engine* cpu() {
    return words_.empty() || !strays() ? machine_.cpu().get() : pick<kerf_engine>();
  }
  kerf_stream* queue() { return words_.empty() || !strays() ? stream_.get() : pick<kerf_stream>(); }

  // For the C++ API's queries. It owns nothing.
  template <class Wrapper, class T>
  static Wrapper view(T* handle) {
    struct Borrower : Wrapper {
      explicit Borrower(T* object) : Wrapper(static_cast<T*>(nullptr)) { this->borrow(object); }
    };
    return Borrower(handle);
  }

  // Braces keep the order in which the arguments take their numbers.
  template <class... Values>
  struct With {
    explicit With(Values... given) : all(given...) {}
    std::tuple<Values...> all;
  };
  template <class... Parameters, class... Values>
  static bool call(kerf_status (*function)(Parameters...), const With<Values...>& given) {
    return succeeded(std::apply(function, given.all));
  }
  // The function gives a handle through its first or its last parameter.
  template <class T, class Function, class... Values>
  T* make(void (*destroy)(T*), Function function, const With<Values...>& given) {
    T** made = result<T*>();
    const auto with_result = [&](auto... arguments) {
      if constexpr (std::is_invocable_v<Function, T**, Values...>) {
        return function(made, arguments...);
      } else {
        return function(arguments..., made);
      }
    };
    const bool has_made = succeeded(std::apply(with_result, given.all));
    require(has_made == (made != nullptr && *made != nullptr), "a handle comes only with success");
    return has_made ? pool<T>().emplace_back(*made, destroy).get() : nullptr;
  }
  template <class T, class Info, class... Values>
  void query(kerf_status (*function)(const T*, Info*)) {
    call(function, With{pick<T>(), sized<Info>()});
  }
  template <class T, class Info>
  void query(kerf_status (*function)(const T*, size_t, Info*)) {
    if constexpr (std::is_same_v<Info, kerf_logical_tensor>) {
      call(function, With{pick<T>(), index(), result<Info>()});
    } else {
      call(function, With{pick<T>(), index(), sized<Info>()});
    }
  }

  void destroy() {
    size_t kind = below(std::tuple_size_v<decltype(pools_)>);
    const auto drop = [&](auto& handles) {
      if (kind-- == 0 && !handles.empty()) handles.erase(handles.end() - 1 - below(handles.size()));
    };
    std::apply([&](auto&... each) { (drop(each), ...); }, pools_);
  }

  // ---- Data ----

  // At least this many bytes, which live as long as any handle. They may overlap earlier ones.
  void* memory(size_t bytes) {
    const int64_t change = number();
    if (change == 1 || bytes > kMostBytes) return nullptr;
    const size_t offset = change == 2 ? below(64) : 0;
    if (change == 3 && !blocks_.empty()) {
      std::vector<char>& old = blocks_.rbegin()[below(blocks_.size())];
      if (old.size() >= bytes) return old.data();
    }
    return blocks_.emplace_back(offset + bytes, '\1').data() + offset;
  }
  const kerf_tensor* wrap(const kerf_logical_tensor& port) {
    size_t bytes = 0;
    succeeded(kerf_logical_tensor_get_bytes(&port, &bytes));
    kerf_tensor* made = nullptr;
    if (!succeeded(kerf_tensor_create(&made, &port, machine_.cpu().get(), memory(bytes))))
      return nullptr;
    return pool<kerf_tensor>().emplace_back(made, kerf_tensor_destroy).get();
  }
  Array<const kerf_tensor*> tensors(const std::vector<logical_tensor>& known) {
    std::vector<const kerf_tensor*> all;
    for (const logical_tensor& port : known) {
      all.push_back(strays() ? pick<kerf_tensor>() : wrap(varied(port.get())));
    }
    return array(std::move(all));
  }
  template <class Options>
  Options with_scratch(size_t needed) {
    Options options{};
    if (strays()) {
      options.scratch_bytes = needed - std::min(below(3), needed);
      options.scratch = memory(options.scratch_bytes);
    }
    options.profile = pick<kerf_profile>();
    return options;
  }

  // In the order of their destruction, from the last.
  SmallMachine machine_;
  std::deque<std::vector<char>> blocks_;
  Pool<kerf_tensor> lent_;
  stream stream_{machine_.cpu()};
  std::tuple<Pool<kerf_graph>, Pool<kerf_op>, Pool<kerf_partition_list>, Pool<kerf_partition>,
             Pool<kerf_compiled_partition>, Pool<kerf_executable>, Pool<kerf_plan>,
             Pool<kerf_tensor>, Pool<kerf_engine>, Pool<kerf_stream>, Pool<kerf_event>,
             Pool<kerf_profile>, Pool<kerf_blob>, Pool<kerf_saved_model>, Pool<kerf_explanation>,
             Pool<kerf_state_list>, Pool<kerf_op_list>>
      pools_;
  std::list<std::shared_ptr<void>> arguments_;
  std::deque<std::string> words_;
  int64_t symbolic_size_ = KERF_UNKNOWN_DIM;
};

}  // namespace kerf::fuzz
