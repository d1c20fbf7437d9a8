// The functions that Transformers gives to chat templates.
#pragma once

#include <ctime>

#include "text/jinja/value.h"

namespace quern::chat {

// raise_exception(message)
jinja::Value make_raise_exception();

// strftime_now(format), which reports `now` in the local time zone.
jinja::Value make_strftime_now(std::time_t now);

}  // namespace quern::chat
