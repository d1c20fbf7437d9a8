#pragma once

#include <exception>
#include <string>

#include "server/http/http.h"

namespace quern::server {

// Whose conventions a route follows.
enum class Api { kLlama, kOpenAi, kResponses, kAnthropic, kOllama };

// The status and message with which a request fails.
struct HttpError : std::exception {
  HttpError(int http_status, std::string text, std::string field_path = "")
      : status(http_status), message(std::move(text)), field(std::move(field_path)) {}

  static HttpError too_long(const std::string& field, int64_t prompt_tokens, int context);
  static HttpError out_of_memory();
  static HttpError client_has_left() { return {499, "the client has left"}; }
  // For the exception being handled. A FieldError is the client's fault, and any other Error gets `error_status`.
  static HttpError current(int error_status);

  const char* what() const noexcept override { return message.c_str(); }

  HttpResponse response(Api api) const;
  // The last event of a stream that has already begun.
  std::string event(Api api) const;

  int status;
  std::string message;
  std::string field;
  int64_t prompt_tokens = 0;  // both set if the prompt does not fit
  int context = 0;
};

// Resizes a request's reservation, or throws a HttpError that says whether trying again could help.
void reserve(Reservation& memory, int64_t bytes);

}  // namespace quern::server
