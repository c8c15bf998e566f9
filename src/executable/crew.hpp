// What a run needs on the engines other than its stream's, and how their work is kept in order.
#pragma once

#include <cstddef>
#include <list>
#include <memory>
#include <mutex>
#include <vector>

#include "executable/stage.hpp"

namespace kerf::impl {

// It serves one run at a time, and only grows, so that a warm run allocates nothing.
class Crew {
 public:
  explicit Crew(Engines engines);
  ~Crew();

  kerf_stream& stream(size_t engine);
  std::byte* scratch(size_t engine, size_t bytes);

  // Runs it after the earlier work of the run's stream, and before the later.
  void perform(const PlannedStage& body, const Run& run, const Addresses& at);
  // After the earlier work of both engines, and before their later work.
  void copy(const Run& run, size_t to_engine, std::byte* to, size_t from_engine,
            const std::byte* from, size_t bytes);

 private:
  struct Member {
    std::unique_ptr<kerf_stream> stream;
    std::unique_ptr<Event> event;
    Block scratch;
  };

  // The later work of one engine waits for the work so far of another.
  void order(const Run& run, size_t earlier, size_t later);

  Engines engines_;
  std::vector<Member> members_;
  Block staging_;  // on the host
};

// Thread-safe. It has as many crews as there have been runs at once.
class CrewPool {
 public:
  explicit CrewPool(Engines engines) : engines_(engines) {}

  class Loan {
   public:
    explicit Loan(CrewPool& pool);
    Loan(const Loan&) = delete;
    Loan& operator=(const Loan&) = delete;
    ~Loan();

    Crew& crew() { return taken_.front(); }

   private:
    CrewPool& pool_;
    std::list<Crew> taken_;
  };

 private:
  Engines engines_;
  std::mutex mutex_;
  std::list<Crew> idle_;
};

}  // namespace kerf::impl
