// The library that doc/backends.md describes.
#include <kerf/backend.hpp>

namespace {

kerf::backend_def describe_acme(const char* /*settings*/) {
  static constexpr auto f32 = kerf::data_type::f32;
  kerf::engine cpu(kerf::engine_kind::cpu);
#include <backends_2.inc>
  return def;
}

}  // namespace

#include <backends_3.inc>
