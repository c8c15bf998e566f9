// The count of threads that oneDNN sees.
#pragma once

#include <array>

namespace kerf::impl::cpu::onednn {

// False if oneDNN was built for TBB, a thread pool or SYCL, which ThreadCount does not reach.
bool can_set_thread_count();

// oneDNN plans for OpenMP's current thread count, and expects a team of exactly that size when it
// executes. This gives the calling thread such settings until the end of the scope.
class ThreadCount {
 public:
  explicit ThreadCount(int threads);
  ~ThreadCount();
  ThreadCount(const ThreadCount&) = delete;
  ThreadCount& operator=(const ThreadCount&) = delete;

 private:
  struct Settings {
    int threads;
    int dynamic;
  };
  std::array<Settings, 3> previous_{};  // of each OpenMP library
};

}  // namespace kerf::impl::cpu::onednn
