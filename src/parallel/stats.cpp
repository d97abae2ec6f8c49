#include "parallel/stats.hpp"

#include "parallel/size.hpp"
#include "parallel/wake_cost.hpp"

namespace trimtab::parallel {

void describe(os::Text& json) {
  json << R"({"size": )" << pool_size(now()) << R"(, "shared_loops": )" << counters.shared_loops
       << R"(, "wakeups": )" << counters.wakeups << R"(, "threads_started": )"
       << counters.threads_started << R"(, "threads_refused": )" << counters.threads_refused
       << R"(, "wakeup_seconds": )" << static_cast<std::uint64_t>(wake_cost.get()) << "e-9}";
}

}  // namespace trimtab::parallel
