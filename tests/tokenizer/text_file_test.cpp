#include "text/text_file.h"

#include <sys/stat.h>

#include <algorithm>
#include <thread>

#include "support/testing.h"

namespace quern::test {
namespace {

using namespace std::string_view_literals;

template <class Unit>
std::string bytes_of(std::basic_string_view<Unit> text, bool big_endian = false) {
  std::string bytes(reinterpret_cast<const char*>(text.data()), text.size() * sizeof(Unit));
  for (auto unit = bytes.begin(); big_endian && unit != bytes.end(); unit += sizeof(Unit)) {
    std::reverse(unit, unit + sizeof(Unit));
  }
  return bytes;
}

std::string decode(std::string_view bytes) { return decode_text(bytes, "prompt.txt"); }

std::string error_in(std::string_view bytes) {
  return error_of([&] { decode(bytes); });
}

TEST(TextFile, LeavesCleanTextAlone) {
  for (const auto text : {"", "a", "ab", "\t\t", "\n\n\n\n", "é中🙂\n\n", "10%\r20%\n"}) EXPECT_EQ(decode(text), text);
}

TEST(TextFile, RemovesMarksAndConvertsLineEnds) {
  for (const auto text : {"\uFEFFa\n\nb\n", "a\r\n\r\nb\r\n", "a\r\rb\r", "a\r\r\n\nb\r\n"}) {
    EXPECT_EQ(decode(text), "a\n\nb\n");
  }
}

TEST(TextFile, ReadsUtf16AndUtf32) {
  for (const bool big_endian : {false, true}) {
    EXPECT_EQ(decode(bytes_of(u"\uFEFF中🙂\r\n"sv, big_endian)), "中🙂\n");
    EXPECT_EQ(decode(bytes_of(U"\uFEFF中🙂\r\n"sv, big_endian)), "中🙂\n");
  }
}

TEST(TextFile, RefusesUtf16AndUtf32WithoutAMark) {
  for (const bool big_endian : {false, true}) {
    for (const std::string& bytes : {bytes_of(u"Café 一🙂\r\n"sv, big_endian), bytes_of(u"Привет, мир"sv, big_endian),
                                     bytes_of(U"Café"sv, big_endian)}) {
      EXPECT_THAT(error_in(bytes), HasSubstr("UTF-16 with no byte order mark; save it as UTF-8"));
    }
  }
}

TEST(TextFile, NamesTheLineThatCannotBeRead) {
  EXPECT_THAT(error_in("a\r\ncaf\xE9\r\n"), AllOf(HasSubstr("prompt.txt, line 2: byte 0xE9"), HasSubstr("iconv")));
  EXPECT_THAT(error_in("a\rb\r\xE4\xB8"), HasSubstr("line 3: byte 0xE4"));
  EXPECT_THAT(error_in("abc\0"sv), HasSubstr("line 1: found a zero byte"));
  EXPECT_THAT(error_in(bytes_of(u"\uFEFFa\nb"sv) + "c"), HasSubstr("line 2: the UTF-16 text is damaged"));
  EXPECT_THAT(error_in(bytes_of(u"\uFEFF\xD83Dx"sv)), HasSubstr("line 1: the UTF-16 text is damaged"));
}

TEST(TextFile, ReadsFilesAndPipes) {
  const TempFolder folder;
  const std::string line(200'000, 'a');
  write_file(folder / "file", line + "\r\n");
  EXPECT_EQ(read_text_file(folder / "file"), line + "\n");

  ASSERT_EQ(mkfifo((folder / "pipe").c_str(), 0600), 0);
  std::thread writer([&] { write_file(folder / "pipe", line + "\r\n"); });
  EXPECT_EQ(read_text_file(folder / "pipe"), line + "\n");
  writer.join();

  EXPECT_THAT(error_of([&] { read_text_file(folder / "absent"); }), HasSubstr("absent: No such file"));
  EXPECT_THAT(error_of([&] { read_text_file(folder.path()); }), HasSubstr("Is a directory"));
}

}  // namespace
}  // namespace quern::test
