#include "server/refusal.h"

#include "base/error.h"
#include "server/json.h"

namespace quern::server {
namespace {

const char* type_of(const Refusal& refusal, Dialect dialect) {
  const bool anthropic = dialect == Dialect::kAnthropic;
  if (refusal.context > 0 && dialect == Dialect::kLlama) return "exceed_context_size_error";
  switch (refusal.status) {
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

Json details_of(const Refusal& refusal, Dialect dialect) {
  Json details = {{"type", type_of(refusal, dialect)}, {"message", refusal.message}};
  if (dialect == Dialect::kAnthropic) return details;
  details["param"] = refusal.field.empty() ? Json() : Json(refusal.field);
  details["code"] = dialect == Dialect::kLlama ? Json(refusal.status)
                    : refusal.context > 0      ? Json("context_length_exceeded")
                    : refusal.status == 401    ? Json("invalid_api_key")
                                               : Json();
  if (refusal.context > 0) {
    details["n_prompt_tokens"] = refusal.prompt_tokens;
    details["n_ctx"] = refusal.context;
  }
  return details;
}

Json body_of(const Refusal& refusal, Dialect dialect) {
  Json body = dialect == Dialect::kAnthropic ? Json{{"type", "error"}} : Json::object();
  body["error"] = details_of(refusal, dialect);
  return body;
}

}  // namespace

Refusal Refusal::too_long(const std::string& field, int64_t prompt_tokens, int context) {
  // Coding agents compact their history when they see this wording.
  Refusal refusal(
      400, fmt::format("{}: prompt is too long: {} tokens > {} maximum context length", field, prompt_tokens, context),
      field);
  refusal.prompt_tokens = prompt_tokens;
  refusal.context = context;
  return refusal;
}

Refusal Refusal::out_of_memory() { return {503, "the server has no memory left for this request; try again later"}; }

void reserve(Lease& memory, int64_t bytes) {
  if (memory.resize(bytes)) return;
  if (bytes <= memory.most()) throw Refusal::out_of_memory();
  throw Refusal(413, fmt::format("the request needs more than the {} MiB that all requests share; divide it",
                                 memory.most() >> 20));
}

Refusal Refusal::current() {
  try {
    throw;
  } catch (const Refusal& refusal) {
    return refusal;
  } catch (const Error& error) {
    return {400, error.what()};
  } catch (const std::bad_alloc&) {
    return out_of_memory();
  } catch (const std::exception& error) {
    return {500, error.what()};
  }
}

HttpResponse Refusal::response(Dialect dialect) const {
  HttpResponse result{status, to_text(body_of(*this, dialect))};
  if (status == 429 || status == 503) result.headers.emplace_back("Retry-After", "1");
  if (status == 401) result.headers.emplace_back("WWW-Authenticate", "Bearer");
  return result;
}

std::string Refusal::event(Dialect dialect) const {
  Json body = body_of(*this, dialect);
  if (dialect == Dialect::kResponses) {
    body.update(details_of(*this, dialect));
    body["type"] = "error";
  }
  return body.contains("type") ? named_event(body) : data_event(body);
}

}  // namespace quern::server
