#include "cli/ranks.h"

#include <cstdlib>
#include <numeric>
#include <thread>
#include <utility>

#include "backends/pipeline/pipeline.h"
#include "base/error.h"
#include "base/os/shared_library.h"
#include "base/os/system.h"
#include "cli/console.h"
#include "cli/flags/values.h"

namespace quern::cli {
namespace {

int count_from_mpirun(const char* variable) {
  const char* text = std::getenv(variable);
  return text == nullptr ? 1 : static_cast<int>(to_integer(text, 1));
}

// By default mpirun keeps a rank on one core or socket, which suits programs of one thread.
bool is_bound_unasked() {
  for (const char* choice : {"OMPI_MCA_hwloc_base_binding_policy", "OMPI_MCA_rmaps_base_mapping_policy",
                             "OMPI_MCA_hwloc_base_cpu_set", "OMPI_MCA_orte_rankfile"}) {
    if (std::getenv(choice) != nullptr) return false;
  }
  return std::getenv("OMPI_MCA_orte_bound_at_launch") != nullptr;
}

pipeline::Ring* join_ring() {
  void* entry = nullptr;
  try {
    entry = load_symbol(fmt::format("libquern-mpi{}", kLibrarySuffix), pipeline::kRingEntry, SymbolScope::kGlobal);
  } catch (const Error& error) {
    fail(
        "mpirun started several ranks, but the MPI module, which is built when Open MPI is found, cannot be loaded: {}",
        error.what());
  }
  return reinterpret_cast<pipeline::Ring* (*)()>(entry)();
}

// Ranks on one machine share its cores, unless the user has placed them or given a number of threads.
void share_cores(ThreadConfig& thread_config, int ranks) {
  const bool placed = !thread_config.cpus.empty() || std::ssize(allowed_cpus()) < std::thread::hardware_concurrency();
  if (thread_config.threads <= 0 && !placed) thread_config.threads = std::max(1, default_threads() / ranks);
}

}  // namespace

bool Ranks::in_job() { return count_from_mpirun("OMPI_COMM_WORLD_SIZE") > 1; }

Ranks::Ranks(ModelOptions& options) {
  if (!in_job()) return;
  if (is_bound_unasked()) {
    std::vector<int> every_cpu(std::thread::hardware_concurrency());
    std::iota(every_cpu.begin(), every_cpu.end(), 0);
    affinity_.emplace(every_cpu);
  }
  options.ring = ring_ = join_ring();
  options.ranks_on_machine = count_from_mpirun("OMPI_COMM_WORLD_LOCAL_SIZE");
  share_cores(options.cpu.thread_config, options.ranks_on_machine);
  if (options.cpu.batch_thread_config) share_cores(*options.cpu.batch_thread_config, options.ranks_on_machine);
  if (ring_->rank() == 0) return;

  try {
    serve_layers(options);
  } catch (const Error& error) {
    fail("rank {}: {}", ring_->rank(), error.what());
  }
  delete ring_;
  exit_now(0);
}

void Ranks::dismiss() {
  if (ring_ == nullptr) return;
  pipeline::dismiss(*ring_);
  delete std::exchange(ring_, nullptr);
}

}  // namespace quern::cli
