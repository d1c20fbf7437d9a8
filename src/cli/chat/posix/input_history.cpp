#include "cli/chat/posix/input_history.h"

#include <histedit.h>

#include <cerrno>
#include <cstring>

#include "base/error.h"
#include "base/os/atomic_file.h"
#include "base/os/overwrite.h"
#include "base/os/user_folders.h"
#include "cli/console.h"

namespace quern::cli {
namespace {

namespace fs = std::filesystem;

constexpr int kMaxLines = 1000;
constexpr std::string_view kLibeditMagic = "_HiStOrY_V2_";

fs::path history_path() {
  if (const char* chosen = std::getenv("QUERN_HISTORY")) return chosen;
  const fs::path state = user_state_folder();
  return state.empty() ? state : state / "quern/history";
}

}  // namespace

InputHistory::InputHistory() : list_(history_init(), history_end), path_(history_path()) {
  if (!list_) throw std::bad_alloc();
  HistEvent event;
  history(get(), &event, H_SETSIZE, kMaxLines);
  history(get(), &event, H_SETUNIQUE, 1);
  attempt(&InputHistory::load);
}

void InputHistory::add(const std::string& line) {
  attempt(&InputHistory::load);  // another chat may have added to it
  HistEvent event;
  history(get(), &event, H_ENTER, line.c_str());
  attempt(&InputHistory::save);
}

void InputHistory::load() {
  check_same_kind(path_, kLibeditMagic, "a history file");
  if (!fs::is_regular_file(path_)) return;
  HistEvent event;
  history(get(), &event, H_CLEAR);
  history(get(), &event, H_LOAD, path_.c_str());
}

void InputHistory::save() {
  if (!fs::is_regular_file(path_)) {
    // Private from the start, since whoever has opened a file can go on reading it.
    fs::create_directories(fs::absolute(path_).parent_path());
    AtomicFile empty(path_);
    empty.make_private();
    empty.commit();
  }
  fs::permissions(path_, fs::perms::owner_read | fs::perms::owner_write);
  HistEvent event;
  if (history(get(), &event, H_SAVE, path_.c_str()) < 0)
    fail("cannot write {}: {}", path_.string(), std::strerror(errno));
}

void InputHistory::attempt(void (InputHistory::*action)()) {
  try {
    if (!path_.empty()) (this->*action)();
  } catch (const std::runtime_error& error) {
    warn(fmt::format("the history is not saved: {}", error.what()));
    path_.clear();
  }
}

}  // namespace quern::cli
