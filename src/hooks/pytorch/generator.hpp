// PyTorch's CPU generators: their state, and the lock that PyTorch's own kernels take.
#pragma once

#include <pthread.h>

#include "fill/random/interface.hpp"
#include "hooks/pytorch/libtorch.hpp"

namespace trimtab::hooks::pytorch {

/// A new generator that is never freed. Null if it is not laid out as expected, and then no
/// generator may be locked.
GeneratorImpl* make_private_generator();

/// The generator that a kernel draws from, or null if that is not a plain CPU generator.
GeneratorImpl* cpu_generator(const OptionalGenerator& argument);

class LockedGenerator {
 public:
  /// `make_private_generator` must have succeeded once.
  explicit LockedGenerator(GeneratorImpl* generator);
  LockedGenerator(const LockedGenerator&) = delete;
  LockedGenerator& operator=(const LockedGenerator&) = delete;
  ~LockedGenerator();

  [[nodiscard]] fill::random::GeneratorState state() const;
  void set_state(const fill::random::GeneratorState& state);

 private:
  GeneratorImpl* generator_;
  pthread_mutex_t* mutex_;
};

}  // namespace trimtab::hooks::pytorch
