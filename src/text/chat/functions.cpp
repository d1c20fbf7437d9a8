#include "text/chat/functions.h"

#include "base/error.h"
#include "text/jinja/builtins.h"
#include "text/jinja/printing.h"

namespace quern::chat {
namespace {

using jinja::Builtin;
using jinja::Call;
using jinja::Text;
using jinja::Value;

Value raise_exception(const Call& call) { fail("{}", str(call[0]).view()); }

// Python formats a time that has no zone, and adds %f for microseconds.
std::string format_field(const std::string& field, const std::tm& time) {
  if (field == "%z" || field == "%Z") return {};
  if (field == "%f") return "000000";
  char buffer[256];
  return {buffer, std::strftime(buffer, sizeof(buffer), field.c_str(), &time)};
}

// The call's subject is the time.
Value strftime_now(const Call& call) {
  const std::time_t now = call.self.integer();
  std::tm time{};
  if (localtime_r(&now, &time) == nullptr) fail("the time {} has no date", now);

  const Text& format = call[0].text();
  const std::string_view view = format.view();
  Text result;
  for (size_t at = 0; at < view.size();) {
    const size_t begin = std::min(view.find('%', at), view.size());
    result.append(format, at, begin);
    if (begin == view.size()) break;
    at = std::min(view.find_first_not_of("-_^#0123456789EO", begin + 1), view.size() - 1) + 1;
    result.append(format_field(std::string(view.substr(begin, at - begin)), time), format.is_literal(begin));
  }
  return Value(std::move(result));
}

constexpr Builtin kRaiseException = {"raise_exception", "message", raise_exception};
constexpr Builtin kStrftimeNow = {"strftime_now", "format", strftime_now};

}  // namespace

Value make_raise_exception() { return bind_builtin(kRaiseException); }
Value make_strftime_now(std::time_t now) { return bind_builtin(kStrftimeNow, Value::of_int(now)); }

}  // namespace quern::chat
