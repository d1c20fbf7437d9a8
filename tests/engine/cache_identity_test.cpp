// State belongs to one model: which saved caches load, and where they are kept.
#include "backends/cpu/cpu_backend.h"
#include "engine/cache_folder.h"
#include "engine/harness.h"

namespace quern::test {
namespace {

namespace fs = std::filesystem;
using ::testing::SizeIs;

const Tokens kPrompt = {1, 2, 3, 4, 5, 6};

Runner on_cpu(const Loaded& model, const EngineOptions& options = {}) {
  return Runner(model, options, make_cpu_backend({.thread_config = {1}}));
}

TinyModel with_other_last_embedding(TinyModel model) {
  model.tensors.at("token_embd.weight").values.back() += 1;
  return model;
}

// As cp does it. The time is set back since a clock's tick may outlast the test.
void overwrite(const fs::path& path, const std::string& bytes) {
  const auto time = fs::last_write_time(path);
  write_file(path, bytes);
  fs::last_write_time(path, time - std::chrono::seconds(1));
}

TEST(CacheIdentity, ACopyOfTheModelLoadsItButNoOtherModelDoes) {
  const TempFolder folder;
  const TinyModel tiny = make_tiny_model("mixtral");
  const Loaded original(tiny);
  Runner saver = on_cpu(original);
  saver.prefill(kPrompt);
  saver.engine.save_cache(folder / "cache");
  EXPECT_EQ(fs::status(folder / "cache").permissions(), fs::perms::owner_read | fs::perms::owner_write);

  const auto error_with = [&](const TinyModel& model) {
    const Loaded loaded(model);
    return error_of([&] { on_cpu(loaded).engine.load_cache(folder / "cache"); });
  };
  const auto with_key = [&](const char* key, gguf::Value value) {
    TinyModel model = tiny;
    model.set(key, std::move(value));
    return model;
  };
  EXPECT_EQ(error_with(tiny), "(no error)");
  EXPECT_THAT(error_with(with_other_last_embedding(tiny)), HasSubstr("another model"));
  EXPECT_THAT(error_with(with_key("expert_used_count", uint32_t{3})), HasSubstr("another model"));
  EXPECT_THAT(error_with(with_key("attention.layer_norm_rms_epsilon", 1e-3F)), HasSubstr("another model"));
}

// Release 0.1.0 wrote these. If their bits are no longer those of a cold run, Backend::state_format must change.
TEST(CacheIdentity, Version1FilesOfTheSameModelLoad) {
  for (const std::string name : {"gemma3", "qwen35"}) {
    const fs::path path = "engine/version_1/" + name + ".cache";
    const Loaded model(make_tiny_model(name, WeightType::kQ4_0));
    Runner warm = on_cpu(model);
    warm.engine.load_cache(path);
    EXPECT_TRUE(same_bits(warm.logits(kPrompt, 1), on_cpu(model).logits(kPrompt, 1))) << name;
    EXPECT_EQ(warm.cached, 5);
    const Loaded other(name);
    EXPECT_THAT(error_of([&] { on_cpu(other).engine.load_cache(path); }), HasSubstr("another model"));
  }
}

TEST(CacheIdentity, AModelThatIsWrittenToNeitherAnswersNorSaves) {
  const TempFolder folder;
  const TinyModel tiny = make_tiny_model("llama");
  with_other_last_embedding(tiny).write(folder / "new.gguf");
  for (const std::string& bytes : {read_file(folder / "new.gguf"), std::string()}) {
    const Loaded model(tiny);
    Runner runner = on_cpu(model);
    runner.prefill(first(kPrompt, 3));
    overwrite(model.path(), bytes);
    EXPECT_THAT(error_of([&] { runner.engine.save_cache(folder / "cache"); }), HasSubstr("while in use"));
    EXPECT_THAT(error_of([&] { runner.prefill(kPrompt); }), HasSubstr("while in use"));
    EXPECT_FALSE(fs::exists(folder / "cache"));
  }
}

TEST(CacheIdentity, AModelThatIsReplacedByRenamingGoesOnAndKeepsItsCacheToItself) {
  const TempFolder folder;
  const TinyModel tiny = make_tiny_model("llama");
  const Loaded model(tiny);
  const Loaded copy(tiny);
  const Loaded next(with_other_last_embedding(tiny));
  Runner runner = on_cpu(model);
  fs::rename(next.path(), model.path());
  EXPECT_TRUE(same_bits(runner.logits(kPrompt, 1), on_cpu(copy).logits(kPrompt, 1)));
  runner.engine.save_cache(folder / "cache");
  EXPECT_THAT(error_of([&] { on_cpu(next).engine.load_cache(folder / "cache"); }), HasSubstr("another model"));
}

class SavedCaches : public ::testing::Test {
 protected:
  // One run of a server, which gives the tokens that its one request found cached.
  int run(const Loaded& model, const EngineOptions& options = {}, int64_t max_bytes = 1 << 30) {
    Runner runner = on_cpu(model, options);
    CacheFolder saved(runner.engine, folder_.path(), "Q8_0.gguf", max_bytes);
    trouble_ = error_of([&] { saved.load(); });
    runner.logits(kPrompt, 1);
    saved.save();
    return runner.cached;
  }
  std::vector<fs::path> files() const { return {fs::directory_iterator(folder_.path()), {}}; }

  TempFolder folder_;
  std::string trouble_;
};

TEST_F(SavedCaches, EachModelAndSettingHasItsOwnFile) {
  const Loaded llama("llama");
  const Loaded tuned(with_other_last_embedding(make_tiny_model("llama")));
  const Loaded mixtral("mixtral");
  for (const int expected : {0, 5}) {
    EXPECT_EQ(run(llama), expected);
    EXPECT_EQ(trouble_, "(no error)");
    for (const Loaded* other : {&tuned, &mixtral}) {
      EXPECT_EQ(run(*other), expected);
      EXPECT_THAT(trouble_, HasSubstr(expected == 0 ? "another model" : "(no error)"));
    }
    EXPECT_EQ(run(llama, {.key_type = WeightType::kQ8_0}), expected);
  }
  EXPECT_EQ(run(Loaded("llama")), 5) << "a copy takes the file over";
  EXPECT_THAT(files(), SizeIs(4));
}

TEST_F(SavedCaches, AnIdleRunWithLessRoomLeavesTheFileAlone) {
  const Loaded model("llama");
  run(model);
  Runner small = on_cpu(model, {.context = 2});
  CacheFolder saved(small.engine, folder_.path(), "Q8_0.gguf", 1 << 30);
  saved.load();
  saved.save();
  EXPECT_EQ(run(model), 5);
}

TEST_F(SavedCaches, TheLongestUnusedGoWhenTheFolderIsFullButNoOtherKindOfFile) {
  const Loaded model("llama");
  const EngineOptions keys = {.key_type = WeightType::kQ8_0};
  write_file(folder_ / "notes.cache", std::string(1 << 20, 'x'));
  run(model, keys);
  for (const fs::path& path : files()) fs::last_write_time(path, fs::last_write_time(path) - std::chrono::hours(1));
  run(model, {.value_type = WeightType::kQ8_0});
  run(model, {}, 70'000);
  EXPECT_THAT(files(), SizeIs(3));
  EXPECT_EQ(run(model, keys, 0), 0);
  EXPECT_THAT(files(), SizeIs(2));
  EXPECT_EQ(run(model, keys), 5);
  EXPECT_TRUE(fs::exists(folder_ / "notes.cache"));
}

TEST_F(SavedCaches, AVersion1FileIsTakenOver) {
  const Loaded model(make_tiny_model("gemma3", WeightType::kQ4_0));
  fs::copy("engine/version_1/gemma3.cache", folder_ / "Q8_0.gguf.cache");
  EXPECT_EQ(run(model), 5);
  EXPECT_THAT(files(), ElementsAre(::testing::Ne(folder_ / "Q8_0.gguf.cache")));
  EXPECT_EQ(run(model), 5);
}

}  // namespace
}  // namespace quern::test
