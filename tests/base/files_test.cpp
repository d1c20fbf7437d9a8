#include <sys/stat.h>

#include <algorithm>
#include <csignal>

#include "base/os/atomic_file.h"
#include "base/os/mapped_file.h"
#include "base/os/region.h"
#include "support/testing.h"

namespace quern::test {
namespace {

int64_t files_in(const TempFolder& folder) {
  return std::distance(std::filesystem::directory_iterator(folder.path()), {});
}

TEST(AtomicFile, ReplacesTheOldFileOnlyOnCommit) {
  const TempFolder folder;
  write_file(folder / "file", "old");
  AtomicFile file(folder / "file");
  file.write("new text", 8);
  EXPECT_EQ(read_file(folder / "file"), "old");
  file.commit();
  EXPECT_EQ(read_file(folder / "file"), "new text");
  EXPECT_EQ(files_in(folder), 1);
}

TEST(AtomicFile, LeavesNothingIfAbandoned) {
  const TempFolder folder;
  AtomicFile(folder / "file").write("half", 4);
  EXPECT_EQ(files_in(folder), 0);
}

TEST(AtomicFileDeathTest, KeepsTheOldFileIfKilled) {
  const TempFolder folder;
  write_file(folder / "file", "old");
  const auto die_writing = [&] {
    AtomicFile file(folder / "file");
    file.write(std::string(100000, 'x').data(), 100000);
    std::raise(SIGKILL);
  };
  EXPECT_EXIT(die_writing(), ::testing::KilledBySignal(SIGKILL), "");
  EXPECT_EQ(read_file(folder / "file"), "old");
}

TEST(AtomicFile, NamesWhatCannotBeWritten) {
  const TempFolder folder;
  EXPECT_THAT(error_of([&] { const AtomicFile file(folder / "absent/file"); }), HasSubstr("absent/file: No such file"));
  EXPECT_THAT(error_of([&] { const AtomicFile file(folder.path()); }), HasSubstr("not a regular file"));
}

TEST(AtomicFile, KeepsALinkAndAMode) {
  namespace fs = std::filesystem;
  const TempFolder folder;
  fs::create_directory(folder / "links");
  fs::create_symlink("../file", folder / "links/near");
  fs::create_symlink(folder / "links/near", folder / "far");
  const auto write = [&](const std::string& text) {
    AtomicFile file(folder / "far");
    file.write(text.data(), text.size());
    file.commit();
    EXPECT_EQ(read_file(folder / "file"), text);
    EXPECT_TRUE(fs::is_symlink(folder / "far") && fs::is_symlink(folder / "links/near"));
  };
  write("first");
  for (const auto mode : {fs::perms{0600}, fs::perms{0666}}) {
    fs::permissions(folder / "file", mode);
    write("later");
    EXPECT_EQ(fs::status(folder / "file").permissions(), mode);
  }
  fs::create_symlink("loop", folder / "loop");
  EXPECT_THAT(error_of([&] { const AtomicFile file(folder / "loop"); }), HasSubstr("symbolic links"));
}

TEST(MappedFile, StaysReadableAfterRelease) {
  const TempFolder folder;
  write_file(folder / "file", std::string(20000, 'q'));
  const MappedFile file(folder / "file");
  file.release(file.bytes().subspan(5000, 9000));
  EXPECT_EQ(std::ranges::count(file.bytes(), 'q'), 20000);
}

TEST(MappedFile, MapsOnlyRegularFiles) {
  const TempFolder folder;
  write_file(folder / "empty", "");
  ASSERT_EQ(mkfifo((folder / "pipe").c_str(), 0600), 0);
  EXPECT_TRUE(MappedFile(folder / "empty").bytes().empty());
  EXPECT_THAT(error_of([&] { const MappedFile file(folder / "absent"); }), HasSubstr("absent: No such file"));
  EXPECT_THAT(error_of([&] { const MappedFile file(folder.path()); }), HasSubstr("is a folder"));
  EXPECT_THAT(error_of([&] { const MappedFile file(folder / "pipe"); }), HasSubstr("not a regular file"));
}

TEST(Region, IsZeroedAndAligned) {
  for (const int64_t bytes : {1, 5000, (2 << 20) + 1}) {
    const Region region(bytes, "a test");
    EXPECT_EQ(reinterpret_cast<uintptr_t>(region.data()) % 64, 0);
    EXPECT_EQ(std::count(region.data(), region.data() + bytes, 0), bytes);
  }
  EXPECT_THAT(error_of([] { const Region region(int64_t{1} << 60, "a test"); }), HasSubstr("memory for a test"));
}

}  // namespace
}  // namespace quern::test
