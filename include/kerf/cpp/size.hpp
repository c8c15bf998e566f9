// Part of <kerf/kerf.hpp>: symbolic sizes.
#ifndef KERF_CPP_SIZE_HPP
#define KERF_CPP_SIZE_HPP

#include <kerf/cpp/base.hpp>

namespace kerf {

inline constexpr std::int64_t unbounded = KERF_UNBOUNDED;

// A number, a symbol or a formula of them. It converts to the integer that stands for it in dims
// and attributes, so do arithmetic on it before that.
class size {
 public:
  explicit size(std::int64_t value) : value_(value) {}
  static size symbol(const std::string& name, std::int64_t lowest = 0,
                     std::int64_t highest = unbounded) {
    std::int64_t value = 0;
    check(kerf_size_from_symbol(&value, name.c_str(), lowest, highest));
    return size(value);
  }
  // Such as "min(2*seq[1..512], 64)".
  static size from_text(const std::string& text) {
    std::int64_t value = 0;
    check(kerf_size_from_text(&value, text.c_str()));
    return size(value);
  }

  operator std::int64_t() const { return value_; }
  bool is_symbolic() const { return formula() != nullptr; }
  std::string text() const { return is_symbolic() ? formula() : std::to_string(value_); }

 private:
  template <class T>
  static constexpr bool is_operand = std::is_integral_v<T> || std::is_same_v<T, size>;
  template <class A, class B>
  using result = std::enable_if_t<is_operand<A> && is_operand<B>, size>;

  static size combine(std::int64_t a, const char* sign, std::int64_t b) {
    return from_text("(" + size(a).text() + ")" + sign + "(" + size(b).text() + ")");
  }
  const char* formula() const { return detail::query<const char*>(kerf_size_get_text, value_); }

  template <class A, class B>
  friend result<A, B> operator+(const A& a, const B& b) {
    return combine(a, "+", b);
  }
  template <class A, class B>
  friend result<A, B> operator-(const A& a, const B& b) {
    return combine(a, "-", b);
  }
  template <class A, class B>
  friend result<A, B> operator*(const A& a, const B& b) {
    return combine(a, "*", b);
  }
  template <class A, class B>
  friend result<A, B> operator/(const A& a, const B& b) {
    return combine(a, "/", b);
  }
  template <class A, class B>
  friend result<A, B> operator%(const A& a, const B& b) {
    return combine(a, "%", b);
  }
  friend size operator-(const size& a) { return combine(-1, "*", a); }

  std::int64_t value_;
};

using symbol = kerf_symbol;
using symbol_value = kerf_symbol_value;

}  // namespace kerf

#endif  // KERF_CPP_SIZE_HPP
