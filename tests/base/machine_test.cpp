#include "base/os/machine.h"

#include <fmt/ranges.h>
#include <sched.h>

#include <numeric>
#include <thread>

#include "base/os/numa.h"
#include "support/testing.h"

namespace quern::test {
namespace {

// A machine that exists only as the files under a folder.
class Machine : public ::testing::Test {
 protected:
  void put(const std::string& name, std::string_view text) const { write_file(root_ / name, text); }
  int64_t memory() const { return available_memory(root_.path()); }
  // The numbers are moved beyond the real CPUs, so each counts as a core.
  int threads(std::vector<int> cpus) const {
    for (int& cpu : cpus) cpu += 100'000;
    return default_threads(cpus, root_.path());
  }
  std::vector<int> units() const { return matrix_unit_of_each_cpu(root_.path()); }
  int threads_of_64() const {
    std::vector<int> cpus(64);
    std::iota(cpus.begin(), cpus.end(), 0);
    return threads(cpus);
  }

 private:
  TempFolder root_;
};

TEST_F(Machine, WithNoLimitEveryAllowedCpuGetsAThread) {
  EXPECT_EQ(threads_of_64(), 64);
  EXPECT_EQ(threads({3, 9, 10, 40}), 4);
}

TEST_F(Machine, VersionTwoQuotaIsRoundedDown) {
  put("proc/self/cgroup", "0::/\n");
  for (const auto& [quota, wanted] : {std::pair{"400000", 4}, {"765000", 7}, {"20000", 1}, {"max", 64}, {"?", 64}}) {
    put("sys/fs/cgroup/cpu.max", fmt::format("{} 100000\n", quota));
    EXPECT_EQ(threads_of_64(), wanted) << quota;
  }
}

TEST_F(Machine, VersionOneQuotaIsRoundedDown) {
  // Inside a container the group's own folder is mounted as the root, although /proc gives the host's path.
  put("proc/self/cgroup", "5:memory:/docker/abc\n4:cpu,cpuacct:/docker/abc\n");
  put("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  for (const auto& [quota, wanted] : {std::pair{"400000", 4}, {"765000", 7}, {"20000", 1}, {"-1", 64}}) {
    put("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", quota);
    EXPECT_EQ(threads_of_64(), wanted) << quota;
  }
}

TEST_F(Machine, TheTightestAncestorOrMaskDecides) {
  put("proc/self/cgroup", "0::/pod/container\n");
  put("sys/fs/cgroup/pod/cpu.max", "300000 100000\n");
  put("sys/fs/cgroup/pod/container/cpu.max", "800000 100000\n");
  EXPECT_EQ(threads_of_64(), 3);
  EXPECT_EQ(threads({0, 1}), 2);
}

// The topology is read once, so a made-up one needs a process of its own.
TEST(TopologyDeathTest, SiblingsShareAThread) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto count_cores = [] {
    setenv("HWLOC_SYNTHETIC", "core:4 pu:2", 1);
    const auto threads = [](const std::vector<int>& cpus) { return default_threads(cpus, "/absent"); };
    fmt::print(stderr, "cores: {} {} {}", threads({0, 1, 2, 3, 4, 5, 6, 7}), threads({1, 2}), threads({2, 3}));
    std::_Exit(0);
  };
  EXPECT_EXIT(count_cores(), ::testing::ExitedWithCode(0), "cores: 4 2 1");
}

// Each package has a second node, as one with HBM has.
TEST(TopologyDeathTest, EachCpuBelongsToOneNumaNode) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto list_nodes = [] {
    setenv("HWLOC_SYNTHETIC", "package:3 [numa] [numa] core:2 pu:1", 1);
    for (const NumaNode& node : numa_nodes({0, 1, 5})) fmt::print(stderr, "{}:{};", node.id, fmt::join(node.cpus, ","));
    std::_Exit(0);
  };
  EXPECT_EXIT(list_nodes(), ::testing::ExitedWithCode(0), "0:0,1;4:5;");
}

TEST_F(Machine, MatrixUnitsAreThoseThatTheCpusName) {
  const char* ids[] = {"0x0000000041000001", "0x0000000041000001", "0x0000000041000002", "0x0000000041000000",
                       "0x0000000041000000"};
  for (int cpu = 0; cpu < 5; ++cpu)
    put(fmt::format("sys/devices/system/cpu/cpu{}/regs/identification/smidr_el1", cpu), ids[cpu]);
  EXPECT_EQ(units(), std::vector({0, 0, 1, 2, 3}));
}

TEST_F(Machine, OtherwiseEachClusterHasAMatrixUnit) {
  EXPECT_EQ(units(), std::vector({0}));
  for (int cpu = 0; cpu < 4; ++cpu)
    put(fmt::format("sys/devices/system/cpu/cpu{}/topology/cluster_id", cpu), cpu < 3 ? "7" : "9");
  EXPECT_EQ(units(), std::vector({0, 0, 0, 1}));
}

TEST_F(Machine, TheRealAffinityMaskIsRead) {
  std::thread([] {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
    EXPECT_EQ(default_threads(), 1);
  }).join();
}

TEST(Affinity, LastsForItsScope) {
  const auto allowed_by_kernel = [] {
    cpu_set_t mask;
    sched_getaffinity(0, sizeof mask, &mask);
    return CPU_COUNT(&mask);
  };
  const std::vector<int> all = allowed_cpus();
  {
    const ScopedAffinity pinned({all.back()});
    EXPECT_EQ(allowed_by_kernel(), 1);
    EXPECT_EQ(current_cpu(), all.back());
  }
  EXPECT_EQ(allowed_by_kernel(), std::ssize(all));
}

TEST_F(Machine, MemoryIsTheLeastOfTheSystemsAndTheGroups) {
  put("proc/meminfo", "MemTotal: 9000 kB\nMemFree: 10 kB\nMemAvailable: 4000 kB\n");
  EXPECT_EQ(memory(), 4000 * 1024);

  put("proc/self/cgroup", "5:memory:/\n0::/job\n");
  put("sys/fs/cgroup/job/memory.max", "max\n");
  EXPECT_EQ(memory(), 4000 * 1024);
  put("sys/fs/cgroup/job/memory.max", "3000000\n");
  put("sys/fs/cgroup/job/memory.stat", "anon 1000000\nfile 1900000\n");
  EXPECT_EQ(memory(), 2000000);

  put("sys/fs/cgroup/memory/memory.limit_in_bytes", "1500000\n");
  put("sys/fs/cgroup/memory/memory.stat", "total_cache 700000\ntotal_rss 500000\n");
  EXPECT_EQ(memory(), 1000000);
  put("sys/fs/cgroup/memory/memory.stat", "total_rss 1600000\n");
  EXPECT_EQ(memory(), 0);
}

}  // namespace
}  // namespace quern::test
