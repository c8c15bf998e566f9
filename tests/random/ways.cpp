#include "random/ways.hpp"

#include "case/names.hpp"

namespace benchdnn::random {
namespace {

// The variants of each way.
std::vector<Ways> groups_for(kerf_engine_kind engine) {
  const Way plain{.name = "max", .target = {.engine = engine}};
  std::vector<Ways> groups;
  Ways saved;
  Ways generalised;
  for (const kerf_policy policy : {KERF_POLICY_MAX, KERF_POLICY_FUSION, KERF_POLICY_DEBUG}) {
    const std::string name(name_of(policy, kPolicyNames));
    Target target{.engine = engine, .policy = policy};
    groups.push_back({{name, target}});
    target.compilation = Compilation::kExact;
    saved.push_back({"saved " + name, target, true});
    target.compilation = Compilation::kGeneralised;
    generalised.push_back({"generalised " + name, target});
  }
  groups.push_back({{"large partition", {.engine = engine, .force_large_partition = true}}});
  groups.insert(groups.end(), {saved, generalised});
  if (engine != KERF_ENGINE_CPU) return groups;
  const auto with = [&](const std::string& variable, const std::string& value, int threads) {
    return Way{concat(variable, '=', value, " with ", threads, " threads"),
               plain.target,
               false,
               threads,
               variable,
               value};
  };
  groups.push_back(Ways{with("KERF_MAX_CPU_ISA", "baseline", 2),
                        with("KERF_MAX_CPU_ISA", "avx2", 3), with("KERF_MAX_CPU_ISA", "avx512", 2),
                        with("KERF_CPU_KERNELS", "own", 5)});
#ifdef KERF_WITH_ONEDNN
  groups.back().push_back(with("KERF_CPU_KERNELS", "onednn", 1));
#endif
  return groups;
}

}  // namespace

Ways all_ways(kerf_engine_kind engine) {
  Ways ways;
  for (const Ways& group : groups_for(engine)) ways.insert(ways.end(), group.begin(), group.end());
  return ways;
}

Ways ways_for(uint64_t seed, kerf_engine_kind engine) {
  Ways ways;
  for (const Ways& group : groups_for(engine)) ways.push_back(group[seed % group.size()]);
  return ways;
}

}  // namespace benchdnn::random
