#include "backend/cpu/onednn/thread_count.hpp"

#include <dlfcn.h>
#include <omp.h>
#include <oneapi/dnnl/dnnl.h>

#include <algorithm>
#include <span>

namespace kerf::impl::cpu::onednn {
namespace {

// Null if the address is in no shared library. The library stays loaded.
void* library_with(const void* address) {
  Dl_info place{};
  return dladdr(address, &place) != 0 ? dlopen(place.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : nullptr;
}

template <class Function>
bool find(void* scope, const char* name, Function*& function) {
  function = reinterpret_cast<Function*>(dlsym(scope, name));
  return function != nullptr;
}

// One OpenMP library, which at first is the one that Kerf calls.
struct OpenMp {
  bool take_from(void* scope) {
    return find(scope, "omp_get_max_threads", threads) &&
           find(scope, "omp_set_num_threads", set_threads) &&
           find(scope, "omp_get_dynamic", dynamic) && find(scope, "omp_set_dynamic", set_dynamic) &&
           find(scope, "omp_get_thread_limit", thread_limit) &&
           find(scope, "omp_get_max_active_levels", active_levels);
  }
  // Intel's is a build of LLVM's.
  bool is_llvms() const {
    void* library = library_with(reinterpret_cast<const void*>(threads));
    return library != nullptr && dlsym(library, "__kmpc_fork_call") != nullptr;
  }

  int (*threads)() = omp_get_max_threads;
  void (*set_threads)(int) = omp_set_num_threads;
  int (*dynamic)() = omp_get_dynamic;
  void (*set_dynamic)(int) = omp_set_dynamic;
  int (*thread_limit)() = omp_get_thread_limit;
  int (*active_levels)() = omp_get_max_active_levels;
};

// Where GCC built one of Kerf and oneDNN and Clang the other, the order in which libraries were
// loaded decides whose OpenMP oneDNN calls: Kerf's, the first in the process, or its own.
struct Candidates {
  Candidates() {
    consider(RTLD_DEFAULT);
    if (void* onednn = library_with(dnnl_version())) consider(onednn);
  }

  void consider(void* scope) {
    OpenMp found;
    if (!found.take_from(scope)) return;
    // Two of LLVM's kind serve the same symbols, and starting the second would end the process.
    const auto stands_for_it = [&](const OpenMp& known) {
      return known.threads == found.threads || (known.is_llvms() && found.is_llvms());
    };
    if (std::ranges::none_of(all(), stands_for_it)) libraries[count++] = found;
  }
  std::span<const OpenMp> all() const { return {libraries.data(), count}; }

  std::array<OpenMp, 3> libraries;
  size_t count = 1;
};

std::span<const OpenMp> candidates() {
  static const Candidates found;
  return found.all();
}

}  // namespace

bool can_set_thread_count() {
  const unsigned runtime = dnnl_version()->cpu_runtime;
  return runtime == DNNL_RUNTIME_OMP || runtime == DNNL_RUNTIME_SEQ;
}

ThreadCount::ThreadCount(int threads) {
  for (const OpenMp& library : candidates()) {
    threads = library.active_levels() == 0 ? 1 : std::min(threads, library.thread_limit());
  }
  for (size_t i = 0; const OpenMp& library : candidates()) {
    previous_[i++] = {library.threads(), library.dynamic()};
    library.set_threads(threads);
    library.set_dynamic(0);
  }
}

// Backwards, since a program without position-independent code has two addresses for a function.
ThreadCount::~ThreadCount() {
  const std::span<const OpenMp> libraries = candidates();
  for (size_t i = libraries.size(); i-- > 0;) {
    libraries[i].set_threads(previous_[i].threads);
    libraries[i].set_dynamic(previous_[i].dynamic);
  }
}

}  // namespace kerf::impl::cpu::onednn
