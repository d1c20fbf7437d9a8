#include "server/http_error.h"

#include "base/error.h"
#include "server/json.h"

namespace quern::server {
namespace {

const char* type_of(const HttpError& error, Api api) {
  const bool anthropic = api == Api::kAnthropic;
  if (error.context > 0 && api == Api::kLlama) return "exceed_context_size_error";
  switch (error.status) {
    case 401: return "authentication_error";
    case 403: return "permission_error";
    case 404: return "not_found_error";
    case 413: return anthropic ? "request_too_large" : "invalid_request_error";
    case 429: return "rate_limit_error";
    case 500: return anthropic ? "api_error" : "server_error";
    case 501: return "not_supported_error";
    case 503: return anthropic ? "overloaded_error" : "unavailable_error";
    default: return "invalid_request_error";
  }
}

Json details_of(const HttpError& error, Api api) {
  Json details = {{"type", type_of(error, api)}, {"message", error.message}};
  if (api == Api::kAnthropic) {
    // With this code, the SDK's tool runner goes on by sending whole conversations.
    if (error.field == "thread") details["details"] = {{"error_code", "thread_unsupported_request"}};
    return details;
  }
  details["param"] = error.field.empty() ? Json() : Json(error.field);
  details["code"] = api == Api::kLlama    ? Json(error.status)
                    : error.context > 0   ? Json("context_length_exceeded")
                    : error.status == 401 ? Json("invalid_api_key")
                                          : Json();
  if (error.context > 0) {
    details["n_prompt_tokens"] = error.prompt_tokens;
    details["n_ctx"] = error.context;
  }
  return details;
}

Json body_of(const HttpError& error, Api api) {
  if (api == Api::kOllama) return {{"error", error.message}};
  Json body = api == Api::kAnthropic ? Json{{"type", "error"}} : Json::object();
  body["error"] = details_of(error, api);
  return body;
}

}  // namespace

HttpError HttpError::too_long(const std::string& field, int64_t prompt_tokens, int context) {
  // Coding agents compact their history when they see this wording.
  HttpError error(
      400, fmt::format("{}: prompt is too long: {} tokens > {} maximum context length", field, prompt_tokens, context),
      field);
  error.prompt_tokens = prompt_tokens;
  error.context = context;
  return error;
}

HttpError HttpError::out_of_memory() {
  return {503, "the server has no memory left for this request; try again later"};
}

void reserve(Reservation& memory, int64_t bytes) {
  if (memory.resize(bytes)) return;
  if (bytes <= memory.max()) throw HttpError::out_of_memory();
  throw HttpError(413, fmt::format("the request needs more than the {} MiB that all requests share; divide it",
                                   memory.max() >> 20));
}

HttpError HttpError::current(int error_status) {
  try {
    throw;
  } catch (const HttpError& error) {
    return error;
  } catch (const FieldError& error) {
    return {400, error.what(), error.field()};
  } catch (const Error& error) {
    return {error_status, error.what()};
  } catch (const std::bad_alloc&) {
    return out_of_memory();
  } catch (const std::exception& error) {
    return {500, error.what()};
  }
}

HttpResponse HttpError::response(Api api) const {
  HttpResponse result{status, to_text(body_of(*this, api))};
  if (status == 429 || status == 503) result.headers.emplace_back("Retry-After", "1");
  if (status == 401) result.headers.emplace_back("WWW-Authenticate", "Bearer");
  return result;
}

std::string HttpError::event(Api api) const {
  Json body = body_of(*this, api);
  if (api == Api::kOllama) return json_line(body);
  if (api == Api::kResponses) {
    body.update(details_of(*this, api));
    body["type"] = "error";
  }
  return body.contains("type") ? named_event(body) : data_event(body);
}

}  // namespace quern::server
