// Caps what the process may take from now on, so that a refusal is shown to come before the work.
#pragma once

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <ctime>
#include <fstream>

// Past the memory an allocation fails, and past the CPU time the process ends. A sanitizer needs
// more of both, so nothing is capped under one.
class ResourceCap {
 public:
  explicit ResourceCap(rlim_t megabytes, rlim_t seconds = 10) {
    getrlimit(RLIMIT_AS, &memory_);
    getrlimit(RLIMIT_CPU, &time_);
    if (kIsSanitized) return;
    rlim_t pages = 0;
    std::ifstream("/proc/self/statm") >> pages;
    lower(RLIMIT_AS, memory_, pages * getpagesize() + (megabytes << 20));
    lower(RLIMIT_CPU, time_, std::clock() / CLOCKS_PER_SEC + 1 + seconds);
  }
  ResourceCap(const ResourceCap&) = delete;
  ResourceCap& operator=(const ResourceCap&) = delete;
  ~ResourceCap() {
    setrlimit(RLIMIT_AS, &memory_);
    setrlimit(RLIMIT_CPU, &time_);
  }

 private:
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
  static constexpr bool kIsSanitized = true;
#else
  static constexpr bool kIsSanitized = false;
#endif

  static void lower(int resource, rlimit limit, rlim_t most) {
    limit.rlim_cur = std::min(limit.rlim_cur, most);
    setrlimit(resource, &limit);
  }

  rlimit memory_{};
  rlimit time_{};
};
