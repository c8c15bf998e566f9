// Part of <kerf/kerf.hpp>: where ops run and tensors lie.
#ifndef KERF_CPP_PLACEMENT_HPP
#define KERF_CPP_PLACEMENT_HPP

#include <kerf/cpp/engine.hpp>

namespace kerf {

// One engine, or several in priority order.
class engine_list : public std::vector<engine> {
 public:
  engine_list(const engine& only) : vector{only} {}
  engine_list(std::initializer_list<engine> all) : vector(all) {}
  engine_list(std::vector<engine> all) : vector(std::move(all)) {}
};

// Where an op must run.
struct pin {
  std::uint64_t op_id = 0;
  kerf::engine engine;
  std::string backend = {};  // empty: any of the engine's
};

inline constexpr std::int64_t no_minimum = KERF_NO_MINIMUM;

// See kerf_placement.
struct placement {
  std::vector<pin> pins = {};
  std::int64_t min_partition_flops = 0;
  kerf::engine callback_engine = {};  // none: the first
};

// The engine in whose memory a run will have a port.
struct location {
  std::uint64_t tensor_id = 0;
  kerf::engine engine;
};

namespace detail {

class raw_placement {
 public:
  raw_placement(const engine_list& engines, const placement& given) {
    if (engines.empty()) throw error(status::invalid_argument, "an executable needs an engine");
    for (const engine& item : engines) engines_.push_back(item.get());
    for (const pin& item : given.pins) {
      pins_.push_back({item.op_id, item.engine.get(), item.backend.c_str()});
    }
    raw_.further_engine_count = engines_.size() - 1;
    raw_.further_engines = engines_.data() + 1;
    raw_.pin_count = pins_.size();
    raw_.pins = pins_.data();
    raw_.min_partition_flops = given.min_partition_flops;
    raw_.callback_engine = given.callback_engine.get();
  }
  raw_placement(const raw_placement&) = delete;
  raw_placement& operator=(const raw_placement&) = delete;
  const kerf_engine* first_engine() const { return engines_.front(); }
  const kerf_placement* get() const { return &raw_; }

 private:
  std::vector<const kerf_engine*> engines_;
  std::vector<kerf_pin> pins_;
  kerf_placement raw_ = sized<kerf_placement>();
};

}  // namespace detail

}  // namespace kerf

#endif  // KERF_CPP_PLACEMENT_HPP
