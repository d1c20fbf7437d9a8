#include <ctime>
#include <map>

#include "base/hash.h"
#include "base/os/machine.h"
#include "base/progress.h"
#include "cli/batch/batch_input.h"
#include "cli/batch/batch_output.h"
#include "cli/batch/fingerprint.h"
#include "cli/commands/commands.h"
#include "cli/console.h"
#include "cli/flags/values.h"
#include "cli/ranks.h"
#include "cli/serving/hosted_model.h"
#include "server/local_service.h"

namespace quern::cli {
namespace {

using server::Json;

// Nobody waits for a single reply, so it is more than the server's.
constexpr int kDefaultSequences = 32;

// Ids that are random in the server's responses come from the row here, so that every run writes the same.
void replace_ids(Json& value, std::string_view stem, int& count) {
  constexpr size_t kRandomLength = 24;
  if (!value.is_structured()) return;
  for (auto item = value.begin(); item != value.end(); ++item) {
    const std::string key = value.is_object() ? item.key() : "";
    if (key == "input" || key == "arguments") continue;  // a tool's, which the model wrote
    replace_ids(*item, stem, count);
    if ((key != "id" && key != "call_id") || !item->is_string()) continue;
    auto& id = item->get_ref<std::string&>();
    if (id.size() > kRandomLength && id.find_first_of("_-") == id.size() - kRandomLength - 1)
      id.replace(id.size() - kRandomLength, kRandomLength, fmt::format("{}{:08x}", stem, count++));
  }
}

class Batch {
 public:
  Batch(const BatchInput& input, BatchOutput& output, server::ModelService model)
      : input_(input), output_(output), server_(model.context), service_(model) {
    const uint64_t defaults = defaults_hash(server_.options, server_.model.program);
    std::vector<uint64_t> ids(input.size());
    for (size_t row = 0; row < ids.size(); ++row)
      ids[row] = Hash().add(server_.options.fingerprint).add(std::array{defaults, input.hash(row)}).value();
    output.expect(std::move(ids));
  }

  void run() {
    std::vector<size_t> missing = input_.by_prefix();
    std::erase_if(missing, [this](size_t row) { return output_.is_done(row); });
    const size_t kept = input_.size() - missing.size();
    if (kept > 0) note(fmt::format("{} of the {} requests have their replies already", kept, input_.size()));
    {
      Progress progress("Answering", std::ssize(missing), "requests");
      // Enough wait for the engine to fill a place at once. An encoder's step takes many short texts.
      const size_t window = size_t{2} * server_.sequences;
      for (size_t next = 0; next < missing.size() || !running_.empty();) {
        next < missing.size() && running_.size() < window ? start(missing[next++]) : await_one();
        progress.update(static_cast<int64_t>(next - running_.size()));
      }
    }
    output_.finish();
    if (failures_ > 0)
      warn(fmt::format("{} of the {} requests failed, and their rows say why", failures_, input_.size()));
  }

 private:
  // The request's own, or else one that depends only on its custom_id and on --seed.
  Json seed_of(const BatchRequest& request) const {
    constexpr uint64_t kMask = (1U << 31) - 1;
    Json seed = request.body.value("seed", Json());
    if (!seed.is_null() && seed != -1 && seed != ~uint32_t{0}) return seed;
    return Hash().add(std::array{server_.options.sampling.seed}).add(to_text(request.custom_id)).value() & kMask;
  }

  void start(size_t row) {
    BatchRequest request = input_.request(row);
    Json fields = {{"custom_id", request.custom_id}};
    if (!request.fault.empty()) {
      ++failures_;
      fields.update({{"response", nullptr}, {"error", {{"code", "invalid_request"}, {"message", request.fault}}}});
      return output_.add(row, fields);
    }
    fields.update({{"seed", seed_of(request)},
                   {"created", *server_.options.now},
                   {"system_fingerprint", server_.options.fingerprint}});
    request.body.update({{"seed", fields["seed"]}, {"stream", false}});
    requests_.start(request.url, to_text(request.body), static_cast<int64_t>(row));
    running_[row] = std::move(fields);
  }

  void await_one() {
    const std::optional<server::ResponsePart> part = requests_.next(std::chrono::hours(1));
    if (!part) return;
    const auto row = static_cast<size_t>(part->tag);
    Json fields = std::move(running_.extract(row).mapped());
    Json body = Json::parse(part->text);
    const std::string stem = fmt::format("{:016x}", input_.hash(row));
    int ids = 0;
    replace_ids(body, stem, ids);
    if (body.is_object()) body.erase("timings");
    Json error;
    if (part->status != 200) {
      ++failures_;
      error = {{"code", body["error"]["type"]}, {"message", body["error"]["message"]}};
    }
    fields["response"] = {{"status_code", part->status}, {"request_id", "req_" + stem}, {"body", std::move(body)}};
    fields["error"] = std::move(error);
    output_.add(row, fields);
  }

  const BatchInput& input_;
  BatchOutput& output_;
  const server::ServerContext& server_;
  server::LocalService service_;
  server::LocalRequests requests_{service_};
  std::map<size_t, Json> running_;  // the start of each one's row
  int64_t failures_ = 0;
};

}  // namespace

void batch(Arguments arguments) {
  ServingFlags serving;
  std::string input_path;
  std::string output_path;
  std::optional<int64_t> created;
  Flags flags(
      "quern batch (-m FILE | -hf OWNER/REPO) -i IN.jsonl -o OUT.jsonl [flags]",
      "Answers a file of requests in OpenAI's batch format. Run it again after a break to do only what is missing.");
  flags.heading("Batch");
  flags.add("-i, --input, --input-file FILE", "a request on each line", input_path);
  flags.add("-o, --output, --output-file FILE", "gets a row for each", output_path);
  flags.add("--created SECONDS", "the time for chat templates, as in a row's `created` (default: the first run's)",
            [&created](const std::string& text) { created = to_integer(text, 0, int64_t{1} << 36); });
  serving.add_to(flags, kDefaultSequences);
  flags.read_environment(VariableScope::kReplies);
  flags.parse(arguments);
  serving.finish();
  if (input_path.empty() || output_path.empty()) fail("give both -i IN.jsonl and -o OUT.jsonl");
  if (serving.service.random_seed) serving.service.sampling.seed = 0;

  return_large_blocks();
  ModelOptions options = serving.load.options();
  Ranks ranks(options);
  const BatchInput input(input_path);
  if (input.size() == 0) fail("{} holds no request", input_path);
  options.source.resolve();  // so that a misspelt model leaves no empty file
  BatchOutput output(output_path);
  HostedModel hosted(serving, options, [&](Model& model, server::ServiceOptions& service) {
    service.now = created.value_or(output.created().value_or(std::time(nullptr)));
    service.fingerprint = system_fingerprint(model, service);
  });
  Batch(input, output, hosted.service()).run();
  hosted.close();
  ranks.dismiss();
  exit_now(0);
}

}  // namespace quern::cli
