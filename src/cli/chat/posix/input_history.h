#pragma once

#include <filesystem>
#include <memory>
#include <string>

struct history;

namespace quern::cli {

// The lines typed in this chat and in earlier ones. Their file is $QUERN_HISTORY, or quern/history in the user's state
// folder, and only its owner can read it. Trouble with the file gets one warning, and then lines are only kept in
// memory.
class InputHistory {
 public:
  InputHistory();

  void add(const std::string& line);
  // libedit's handle.
  struct history* get() const { return list_.get(); }

 private:
  void load();
  void save();
  void attempt(void (InputHistory::*action)());

  std::unique_ptr<struct history, void (*)(struct history*)> list_;
  std::filesystem::path path_;  // empty for none
};

}  // namespace quern::cli
