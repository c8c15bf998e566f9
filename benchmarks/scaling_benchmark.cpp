// The CPU time of each step from a graph to a loaded model, at two sizes.
//   scaling_benchmark [SMALL LARGE [FORM...]]
#include <cstdio>
#include <ctime>
#include <random>

#include "compiler/memory_planner.hpp"
#include "large_graphs.hpp"

namespace {

using Times = std::vector<std::pair<const char*, double>>;

// Of this thread alone, since OpenMP's other threads spin while they wait.
double milliseconds_of(const auto& work) {
  const auto now = [] {
    timespec time{};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return static_cast<double>(time.tv_sec) * 1e3 + static_cast<double>(time.tv_nsec) / 1e6;
  };
  const double start = now();
  work();
  return now() - start;
}

Times time_form(const large::Form& form, int ops) {
  Times times;
  large::go_through(form, ops, [&](const char* step, const auto& work) {
    times.emplace_back(step, milliseconds_of(work));
  });
  return times;
}

// Buffers of many sizes, of which each step makes one.
Times time_arena(int count) {
  Times times;
  for (const auto& [name, longest_life] : {std::pair{"short", 8}, {"long", count}}) {
    std::minstd_rand random(count);
    const auto below = [&](int end) { return static_cast<int>(random() % end); };
    std::vector<kerf::impl::Lifetime> lifetimes(count);
    for (int step = 0; step < count; ++step) {
      lifetimes[step] = {step, std::min(step + 1 + below(longest_life), count), 1 + below(1 << 20)};
    }
    times.emplace_back(name, milliseconds_of([&] { kerf::impl::plan_arena(lifetimes); }));
  }
  return times;
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv + 1, argv + argc);
  const int small = words.empty() ? 10'000 : std::stoi(words.at(0));
  const int large = words.empty() ? 100'000 : std::stoi(words.at(1));
  std::printf("ms at %d and at %d ops\n", small, large);
  const auto report = [&](const char* name, const auto& time) {
    if (words.size() > 2 && std::ranges::count(words, name) == 0) return;
    const Times few = time(small);
    const Times many = time(large);
    std::printf("%-12s", name);
    for (size_t i = 0; i < few.size(); ++i) {
      std::printf(" | %s %4.0f %5.0f", few[i].first, few[i].second, many[i].second);
    }
    std::printf("\n");
    std::fflush(stdout);
  };
  for (const large::Form& form : large::kForms) {
    report(form.name, [&](int ops) { return time_form(form, ops); });
  }
  report("arena", time_arena);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\nusage: scaling_benchmark [SMALL LARGE [FORM...]]\n", error.what());
  return 1;
}
