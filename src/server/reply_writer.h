#pragma once

#include <nlohmann/json_fwd.hpp>

#include "server/responder.h"

namespace quern::server {

// Gives replies the shape of one API. The request gets either `whole`, or the events of the other four in their order.
class ReplyWriter {
 public:
  virtual ~ReplyWriter() = default;

  virtual nlohmann::ordered_json whole(std::span<const Reply> replies) = 0;

  virtual StreamFormat stream_format() const { return kServerSentEvents; }
  // Whether a stream gives calls in parts, and not only whole.
  virtual bool streams_arguments() const { return true; }
  virtual std::string open(std::span<const Reply> /*replies*/) { return ""; }
  // `reply` already includes `update`, but for its logprobs.
  virtual std::string progress(int index, const Reply& reply, const GenerationOutput& update) = 0;
  virtual std::string finish(int index, const Reply& reply) = 0;
  virtual std::string close(std::span<const Reply> /*replies*/) { return ""; }
};

// A request for replies, as any of the APIs makes it.
struct Completion : GenerationRequest {
  bool stream = false;
};

std::shared_ptr<Responder> make_reply_responder(Completion completion, std::unique_ptr<ReplyWriter> writer);

}  // namespace quern::server
