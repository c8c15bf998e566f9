// Part of <kerf/kerf.hpp>: saved models. An executable saves itself, and is made from one.
#ifndef KERF_CPP_SAVED_HPP
#define KERF_CPP_SAVED_HPP

#include <kerf/cpp/graph.hpp>

namespace kerf {

struct save_options {
  bool portable_only = false;  // without packed weights and device binaries
};

enum class open_mode {
  automatic = KERF_OPEN_AUTOMATIC,  // maps a file, and copies a buffer
  copy = KERF_OPEN_COPY,
  in_place = KERF_OPEN_IN_PLACE,
};

// Checked in every byte.
class saved_model : public detail::handle<kerf_saved_model, kerf_saved_model_destroy> {
 public:
  using handle::handle;
  static saved_model open(const std::string& path, open_mode mode = open_mode::automatic) {
    const kerf_open_options raw{sizeof(raw), kerf_open_mode(mode), 0};
    return saved_model(detail::create(kerf_saved_model_open, path.c_str(), &raw));
  }
  static saved_model from_buffer(const void* data, std::size_t size,
                                 open_mode mode = open_mode::automatic) {
    const kerf_open_options raw{sizeof(raw), kerf_open_mode(mode), 0};
    return saved_model(detail::create(kerf_saved_model_open_buffer, data, size, &raw));
  }

  std::uint32_t format_version() const { return info().format_version; }
  std::string saved_by() const { return info().saved_by; }
  // That it was compiled for. It loads on any.
  kerf::engine_kind engine_kind() const { return kerf::engine_kind(info().engine_kind); }
  kerf::graph graph() const {
    return kerf::graph(detail::query<kerf_graph*>(kerf_saved_model_get_graph, get()));
  }
  bool has_cache_for(const engine& device) const {
    return detail::query<int>(kerf_saved_model_has_cache_for, get(), device.get()) != 0;
  }

  struct constant {
    logical_tensor logical;
    const void* data = nullptr;  // in host memory, while the model lives
  };
  std::vector<constant> constants() const {
    const auto all = info();
    std::vector<constant> result(all.constant_count);
    for (std::size_t i = 0; i < result.size(); ++i) {
      result[i] = {all.constants[i], all.constant_data[i]};
    }
    return result;
  }

 private:
  kerf_saved_model_info info() const {
    return detail::query_info<kerf_saved_model_info>(kerf_saved_model_get_info, get());
  }
};

}  // namespace kerf

#endif  // KERF_CPP_SAVED_HPP
