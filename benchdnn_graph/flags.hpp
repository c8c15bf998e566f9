// The flags that describe a problem: what each one sets, and how their lists multiply.
#pragma once

#include <functional>

#include "problem.hpp"

namespace benchdnn {

struct Flag {
  enum class Scope : uint8_t {
    kRun,     // stays until it is given again
    kReport,  // likewise, but it is no part of the flags that reproduce a problem
    kCase,    // --reset restores it
  };

  const char* name;
  const char* form;  // of the value, for the help; none for a switch
  Scope scope;
  int loop;  // of a comma list: its depth among the loops over problems, from 1. Else 0.
  const char* help;
  void (*apply)(const std::string& value, Problem& problem);
};

// In the order in which a reproducing line has them.
const std::vector<Flag>& problem_flags();

// The values that the flags have at some point of the command line.
class Settings {
 public:
  // Rejects a bad value. An empty one, or an empty item of a list, stands for the default.
  void set(const Flag& flag, const std::string& text);
  void reset();
  // One problem for each combination of the lists' items. The file is a graph or a saved model.
  void expand(const std::string& path, bool is_saved,
              const std::function<void(Problem)>& receive) const;
  // How many problems that gives, and the mean size of the values of one's flags.
  double problem_count() const;
  double mean_bytes() const;

 private:
  std::map<const Flag*, std::vector<std::string>> values_;
};

}  // namespace benchdnn
