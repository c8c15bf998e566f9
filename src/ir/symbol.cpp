#include "ir/symbol.hpp"

#include "ir/limits.hpp"

#include <algorithm>
#include <charconv>
#include <deque>
#include <map>
#include <mutex>
#include <tuple>
#include <unordered_map>

namespace kerf::impl {
namespace {

// Values are this far apart, so that arithmetic on one by mistake does not give another.
constexpr int64_t kSpacing = int64_t{1} << 16;
// It also bounds the depth of every recursion here.
constexpr size_t kLongestText = 2048;

enum class Form : char {
  symbol = 's',
  add = '+',
  subtract = '-',
  multiply = '*',
  divide = '/',
  remainder = '%',
  minimum = '<',
  maximum = '>',
};

struct Formula {
  Form form = Form::symbol;
  Symbol symbol;
  int64_t left = 0;  // a number or another symbolic size
  int64_t right = 0;
  std::string text;
};

class Formulas {
 public:
  int64_t intern(Formula formula) {
    if (formula.text.size() > kLongestText) {
      fail(KERF_INVALID_FORMAT, "a size may have at most ", kLongestText, " characters");
    }
    const std::scoped_lock lock(mutex_);
    if (const auto found = by_text_.find(formula.text); found != by_text_.end()) {
      return found->second;
    }
    const int64_t size = kFirstSymbolic + std::ssize(all_) * kSpacing + kSpacing / 2;
    if (!is_symbolic(size))
      fail(KERF_OUT_OF_MEMORY, "a process may have at most ", all_.size(), " symbolic sizes");
    const std::string& text = all_.emplace_back(std::move(formula)).text;
    try {
      by_text_.emplace(text, size);
    } catch (...) {
      all_.pop_back();
      throw;
    }
    return size;
  }

  const Formula& at(int64_t size) {
    const int64_t offset = size - kFirstSymbolic;
    const std::scoped_lock lock(mutex_);
    if (offset % kSpacing != kSpacing / 2 || offset / kSpacing >= std::ssize(all_)) {
      fail(KERF_INVALID_ARGUMENT, size, " is reserved for symbolic sizes, but stands for none; ",
           "put arithmetic on a symbol in the size's text");
    }
    return all_[offset / kSpacing];
  }

 private:
  std::mutex mutex_;
  std::deque<Formula> all_;
  std::unordered_map<std::string_view, int64_t> by_text_;
};

Formulas& formulas() {
  // Never destroyed, because a caller's static handles may outlive the library's statics.
  static auto* const table = new Formulas;
  return *table;
}

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_in_name(char c) {
  return is_digit(c) || c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

int64_t compute(Form form, int64_t a, int64_t b) {
  if (form == Form::add) return checked_add(a, b);
  if (form == Form::subtract) return checked_add(a, checked_mul(b, -1));
  if (form == Form::multiply) return checked_mul(a, b);
  if (form == Form::minimum) return std::min(a, b);
  if (form == Form::maximum) return std::max(a, b);
  if (b <= 0) fail(KERF_INVALID_SHAPE, "a size's divisor must be positive, not ", b);
  const int64_t borrow = a % b < 0 ? 1 : 0;
  return form == Form::divide ? a / b - borrow : a % b + borrow * b;
}

enum class Precedence : uint8_t { sum, product, atom };

Precedence precedence_of(Form form) {
  if (form == Form::add || form == Form::subtract) return Precedence::sum;
  const bool product = form == Form::multiply || form == Form::divide || form == Form::remainder;
  return product ? Precedence::product : Precedence::atom;
}

std::string operand_text(int64_t size, Precedence least) {
  if (!is_symbolic(size)) return to_text(size);
  const Formula& formula = formulas().at(size);
  return precedence_of(formula.form) < least ? "(" + formula.text + ")" : formula.text;
}

int64_t combine(Form form, int64_t a, int64_t b) {
  if (!is_symbolic(a) && !is_symbolic(b)) return compute(form, a, b);
  const Precedence own = precedence_of(form);
  const Precedence tighter = own == Precedence::sum ? Precedence::product : Precedence::atom;
  std::string text =
      own == Precedence::atom
          ? concat(form == Form::minimum ? "min(" : "max(", operand_text(a, Precedence::sum), ",",
                   operand_text(b, Precedence::sum), ")")
          : operand_text(a, own) + static_cast<char>(form) + operand_text(b, tighter);
  return formulas().intern({.form = form, .left = a, .right = b, .text = std::move(text)});
}

// NOLINTBEGIN(misc-no-recursion)
class Parser {
 public:
  explicit Parser(std::string_view text) : rest_(text) {}

  int64_t whole() {
    const int64_t size = sum();
    if (next() != '\0' || !rest_.empty()) refuse("an operator");
    return size;
  }

 private:
  [[noreturn]] void refuse(std::string_view wanted) const {
    fail(KERF_INVALID_FORMAT, "expected ", wanted, " at ",
         rest_.empty() ? "its end" : concat("\"", rest_, "\""));
  }

  char next() {
    while (rest_.starts_with(' ')) rest_.remove_prefix(1);
    return rest_.empty() ? '\0' : rest_.front();
  }

  bool take(std::string_view token) {
    next();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!take(token)) refuse(concat("\"", token, "\""));
  }

  int64_t chain(std::string_view operators, int64_t (Parser::*operand)()) {
    int64_t size = (this->*operand)();
    while (operators.find(next()) != std::string_view::npos) {
      const auto form = static_cast<Form>(rest_.front());
      rest_.remove_prefix(1);
      size = combine(form, size, (this->*operand)());
    }
    return size;
  }
  int64_t sum() { return chain("+-", &Parser::product); }
  int64_t product() { return chain("*/%", &Parser::atom); }

  int64_t number() {
    int64_t value = 0;
    const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value);
    if (error != std::errc()) refuse("a 64-bit number");
    rest_.remove_prefix(end - rest_.data());
    return value;
  }

  int64_t atom() {
    if (is_digit(next())) return number();
    if (take("-")) return combine(Form::multiply, -1, atom());
    if (take("(")) {
      const int64_t inner = sum();
      expect(")");
      return inner;
    }
    Symbol symbol{std::string(rest_.begin(), std::ranges::find_if_not(rest_, is_in_name))};
    if (symbol.name.empty()) refuse("a number or a name");
    rest_.remove_prefix(symbol.name.size());
    if ((symbol.name == "min" || symbol.name == "max") && take("(")) {
      const int64_t first = sum();
      expect(",");
      const int64_t second = sum();
      expect(")");
      return combine(symbol.name == "min" ? Form::minimum : Form::maximum, first, second);
    }
    if (take("[")) {
      if (is_digit(next())) symbol.lowest = number();
      expect("..");
      if (is_digit(next())) symbol.highest = number();
      expect("]");
    }
    return make_symbol(symbol);
  }

  std::string_view rest_;
};

std::string range_text(const Symbol& symbol) {
  return concat(symbol.lowest, "..", symbol.highest == INT64_MAX ? "" : to_text(symbol.highest));
}

void narrow(Symbol& symbol, const Symbol& other) {
  if (symbol.lowest > other.highest || other.lowest > symbol.highest) {
    fail(KERF_INVALID_SHAPE, "the symbol ", symbol.name, " has the ranges ", range_text(symbol),
         " and ", range_text(other), ", which share no value");
  }
  symbol.lowest = std::max(symbol.lowest, other.lowest);
  symbol.highest = std::min(symbol.highest, other.highest);
}

// Multiplies formulas out, so that equal ones compare equal whatever their order and ranges.
class Expander {
 public:
  using Factors = std::vector<int>;          // sorted; each is a symbol or a part that stays whole
  using Terms = std::map<Factors, int64_t>;  // with their coefficients, of which none is 0

  Terms expand(int64_t size) {
    if (!is_symbolic(size)) return size == 0 ? Terms() : Terms{{Factors(), size}};
    const Formula& formula = formulas().at(size);
    if (formula.form == Form::symbol) return named(formula.symbol.name);
    Terms left = expand(formula.left);
    Terms right = expand(formula.right);
    if (precedence_of(formula.form) == Precedence::sum) {
      for (const auto& [factors, times] : right) {
        add(left, factors, compute(formula.form, 0, times));
      }
      return left;
    }
    if (formula.form == Form::multiply && left.size() * right.size() <= kMostTerms) {
      return product(left, right);
    }
    const bool commutes = formula.form != Form::divide && formula.form != Form::remainder;
    if (commutes && right < left) std::swap(left, right);
    return factor({formula.form, "", std::move(left), std::move(right)});
  }

  Terms named(const std::string& name) { return factor({Form::symbol, name, Terms(), Terms()}); }

 private:
  using Part = std::tuple<Form, std::string, Terms, Terms>;
  // A product of sums grows exponentially.
  static constexpr size_t kMostTerms = 64;

  static void add(Terms& terms, const Factors& factors, int64_t times) {
    int64_t& total = terms[factors];
    total = checked_add(total, times);
    if (total == 0) terms.erase(factors);
  }

  static Terms product(const Terms& left, const Terms& right) {
    Terms terms;
    for (const auto& [a, a_times] : left) {
      for (const auto& [b, b_times] : right) {
        Factors both(a.size() + b.size());
        std::ranges::merge(a, b, both.begin());
        add(terms, both, checked_mul(a_times, b_times));
      }
    }
    return terms;
  }

  Terms factor(Part part) {
    const auto next = static_cast<int>(parts_.size());
    return {{Factors{parts_.try_emplace(std::move(part), next).first->second}, 1}};
  }

  std::map<Part, int> parts_;
};

// `symbols` has each of the size's.
int64_t with_ranges(int64_t size, const std::vector<Symbol>& symbols) {
  if (!is_symbolic(size)) return size;
  const Formula& formula = formulas().at(size);
  if (formula.form == Form::symbol) {
    return make_symbol(*std::ranges::find(symbols, formula.symbol.name, &Symbol::name));
  }
  return combine(formula.form, with_ranges(formula.left, symbols),
                 with_ranges(formula.right, symbols));
}

// The size with its symbol's range narrowed to the one value that makes it `value`. Nothing if
// there is no such value, or if the size is not linear in one symbol.
std::optional<int64_t> pinned(int64_t size, int64_t value) {
  if (SymbolValues().evaluate(size) == value) return size;
  std::vector<Symbol> symbols;
  collect_symbols(size, symbols);
  if (symbols.size() != 1) return std::nullopt;
  Symbol& symbol = symbols.front();
  Expander expander;
  Expander::Terms terms = expander.expand(size);
  const int64_t rest = compute(Form::subtract, value, terms[{}]);
  const int64_t times = terms[expander.named(symbol.name).begin()->first];
  if (terms.size() != 2 || times == 0 || rest == INT64_MIN || rest % times != 0) {
    return std::nullopt;
  }
  const int64_t only = rest / times;
  if (only < symbol.lowest || only > symbol.highest) {
    fail(KERF_INVALID_SHAPE, "a dim is both ", symbolic_text(size), " and ", value,
         ", so the symbol ", symbol.name, " is ", only, ", which is outside its range, ",
         range_text(symbol));
  }
  symbol.lowest = symbol.highest = only;
  return with_ranges(size, symbols);
}

}  // namespace

bool any_symbolic(std::span<const int64_t> sizes) {
  return std::ranges::any_of(sizes, is_symbolic);
}

int64_t make_symbol(const Symbol& symbol) {
  const std::string& name = symbol.name;
  if (name.empty() || is_digit(name.front()) || !std::ranges::all_of(name, is_in_name)) {
    fail(KERF_INVALID_ARGUMENT, "a symbol's name has ASCII letters, digits and underscores, and ",
         "begins with no digit; \"", name, "\" does not");
  }
  if (symbol.lowest < 0 || symbol.lowest > symbol.highest) {
    fail(KERF_INVALID_ARGUMENT, "the range of the symbol ", name,
         " must begin at 0 or more and not be empty, unlike ", range_text(symbol));
  }
  const bool bounded = symbol.lowest != 0 || symbol.highest != INT64_MAX;
  return formulas().intern(
      {.symbol = symbol, .text = bounded ? concat(name, "[", range_text(symbol), "]") : name});
}

int64_t parse_size(std::string_view text) {
  if (text.size() > kLongestText) {
    fail(KERF_INVALID_FORMAT, "a size may have at most ", kLongestText, " characters");
  }
  return with_context([&] { return Parser(text).whole(); }, "the size \"", text, "\"");
}

const std::string& symbolic_text(int64_t size) { return formulas().at(size).text; }

std::optional<int64_t> common_size(int64_t a, int64_t b) {
  if (a == b || b == kUnknownDim) return a;
  if (a == kUnknownDim) return b;
  if (is_symbolic(a) != is_symbolic(b)) return is_symbolic(a) ? pinned(a, b) : pinned(b, a);
  if (!is_symbolic(a)) return std::nullopt;
  std::vector<Symbol> symbols;
  collect_symbols(a, symbols);
  collect_symbols(b, symbols);
  Expander expander;
  if (expander.expand(a) == expander.expand(b)) return with_ranges(a, symbols);
  return std::nullopt;
}

void collect_symbols(int64_t size, std::vector<Symbol>& symbols) {
  if (!is_symbolic(size)) return;
  const Formula& formula = formulas().at(size);
  if (formula.form != Form::symbol) {
    collect_symbols(formula.left, symbols);
    collect_symbols(formula.right, symbols);
    return;
  }
  const auto place = std::ranges::lower_bound(symbols, formula.symbol.name, {}, &Symbol::name);
  if (place != symbols.end() && place->name == formula.symbol.name) {
    narrow(*place, formula.symbol);
  } else {
    kSymbolLimit.check(symbols.size() + 1, KERF_INVALID_GRAPH);
    symbols.insert(place, formula.symbol);
  }
}

const SymbolValues::Value* SymbolValues::entry(std::string_view name) const {
  const auto found = std::ranges::lower_bound(values_, name, std::less(), &Value::name);
  return found != values_.end() && found->name == name ? &*found : nullptr;
}

std::optional<int64_t> SymbolValues::find(std::string_view name) const {
  const Value* known = entry(name);
  return known != nullptr ? std::optional(known->value) : std::nullopt;
}

void SymbolValues::set(std::string_view name, int64_t value, const std::string& origin) {
  const Value* known = entry(name);
  if (known == nullptr) {
    kSymbolLimit.check(values_.size() + 1, KERF_INVALID_ARGUMENT);
    values_.insert(std::ranges::lower_bound(values_, name, std::less(), &Value::name),
                   {std::string(name), value, origin});
    return;
  }
  if (known->value == value) return;
  fail(KERF_INVALID_SHAPE, "the symbol ", name, " has two values: ", known->value, " by ",
       known->origin, ", and ", value, " by ", origin);
}

std::optional<int64_t> SymbolValues::evaluate(int64_t size) const {
  if (!is_symbolic(size)) return size;
  const Formula& formula = formulas().at(size);
  if (formula.form != Form::symbol) {
    const std::optional<int64_t> left = evaluate(formula.left);
    const std::optional<int64_t> right = evaluate(formula.right);
    if (!left || !right) return std::nullopt;
    return with_context([&] { return compute(formula.form, *left, *right); }, formula.text);
  }
  const Value* known = entry(formula.symbol.name);
  if (known == nullptr) {
    if (formula.symbol.lowest == formula.symbol.highest) return formula.symbol.lowest;
    return std::nullopt;
  }
  if (known->value < formula.symbol.lowest || known->value > formula.symbol.highest) {
    fail(KERF_INVALID_SHAPE, "the symbol ", known->name, " is ", known->value, " by ",
         known->origin, ", which is outside its range, ", range_text(formula.symbol));
  }
  return known->value;
}

bool SymbolValues::solve(int64_t size, int64_t value, const std::string& origin) {
  const Formula& formula = formulas().at(size);
  if (formula.form == Form::symbol) {
    set(formula.symbol.name, value, origin);
    return true;
  }
  const std::optional<int64_t> left = evaluate(formula.left);
  const std::optional<int64_t> right = evaluate(formula.right);
  if (left.has_value() == right.has_value()) return left.has_value();
  const int64_t known = left.value_or(right.value_or(0));
  const int64_t rest = left ? formula.right : formula.left;
  if (formula.form == Form::add) return solve(rest, compute(Form::subtract, value, known), origin);
  if (formula.form == Form::subtract) {
    return solve(rest, compute(left ? Form::subtract : Form::add, known, value), origin);
  }
  // A quotient that is not whole is found out when the result is checked.
  return formula.form == Form::multiply && known > 0 && solve(rest, value / known, origin);
}
// NOLINTEND(misc-no-recursion)

std::string SymbolValues::describe(int64_t size) const {
  std::vector<Symbol> symbols;
  collect_symbols(size, symbols);
  std::string text;
  for (const Symbol& symbol : symbols) {
    if (const Value* known = entry(symbol.name)) {
      text += concat("; the symbol ", known->name, " is ", known->value, " by ", known->origin);
    }
  }
  return text;
}

void SymbolValues::bind(std::span<const LogicalTensor> declared,
                        std::span<const LogicalTensor> given) {
  struct Equation {
    int64_t size;
    int64_t value;
    std::string origin;
  };
  // Dims that are a symbol alone go first, so that a wrong formula is the one to be blamed.
  std::vector<Equation> open;
  std::vector<Equation> compound;
  for (size_t i = 0; i < declared.size(); ++i) {
    // Whoever merges the two reports ranks that differ.
    if (declared[i].rank() != given[i].rank()) continue;
    for (int axis = 0; axis < declared[i].rank(); ++axis) {
      if (!is_symbolic(declared[i].dims[axis]) || given[i].dims[axis] < 0) continue;
      const bool is_alone = formulas().at(declared[i].dims[axis]).form == Form::symbol;
      (is_alone ? open : compound)
          .push_back({declared[i].dims[axis], given[i].dims[axis],
                      concat("dim ", axis, " of tensor ", given[i].id)});
    }
  }
  for (const Equation& it : compound) {
    std::vector<Symbol> symbols;
    collect_symbols(it.size, symbols);
    for (const Symbol& symbol : symbols) {
      if (symbol.lowest == symbol.highest) set(symbol.name, symbol.lowest, "its range");
    }
  }
  open.insert(open.end(), compound.begin(), compound.end());
  const auto settle = [&](const Equation& it) {
    if (!solve(it.size, it.value, it.origin)) return false;
    if (evaluate(it.size) == it.value) return true;
    fail(KERF_INVALID_SHAPE, it.origin, " is ", it.value, " but must be ", symbolic_text(it.size),
         describe(it.size));
  };
  while (std::erase_if(open, settle) != 0) continue;
}

}  // namespace kerf::impl
