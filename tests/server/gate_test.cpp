#include "server/gate.h"

#include "server/refusal.h"
#include "support/testing.h"

namespace quern::server {
namespace {

int status_of(const Gate& gate, Headers headers) {
  const HttpRequest request{.headers = std::move(headers)};
  Headers added;
  try {
    gate.check_origin(request, added);
    gate.check_key(request);
    return 200;
  } catch (const Refusal& refusal) {
    return refusal.status;
  }
}

TEST(Gate, WithoutAKeyOnlyItsOwnPageAndProgramsPass) {
  const Gate gate({}, "127.0.0.1", true);
  for (const std::string host : {"127.0.0.1:8080", "LocalHost:8080", "[::1]:8080", "chat.localhost"}) {
    EXPECT_EQ(status_of(gate, {{"host", host}}), 200) << host;
    EXPECT_EQ(status_of(gate, {{"host", host}, {"origin", "http://" + host}}), 200) << host;
  }
  for (const char* origin : {"http://other.test", "null", "", "http://127.0.0.1:3000", "http://127.0.0.1:8080.test"}) {
    EXPECT_EQ(status_of(gate, {{"host", "127.0.0.1:8080"}, {"origin", origin}}), 403) << origin;
  }
}

TEST(Gate, ANameThatAStrangerControlsIsNotTheServersOwn) {
  const Gate local({}, "127.0.0.1", true);
  const Gate shared({}, "0.0.0.0", false);
  for (const std::string host : {"other.test:8080", "localhost.other.test", "127.0.0.1.other.test"}) {
    EXPECT_EQ(status_of(local, {{"host", host}}), 403) << host;
    EXPECT_EQ(status_of(shared, {{"host", host}}), 200) << host;
    EXPECT_EQ(status_of(shared, {{"host", host}, {"origin", "http://" + host}}), 403) << host;
  }
}

TEST(Gate, AnAllowedOriginPassesAndLendsItsName) {
  const Gate gate({.origins = {"https://App.test/"}}, "127.0.0.1", true);
  EXPECT_EQ(status_of(gate, {{"host", "127.0.0.1"}, {"origin", "https://app.test"}}), 200);
  EXPECT_EQ(status_of(gate, {{"host", "127.0.0.1"}, {"origin", "http://app.test"}}), 403);
  EXPECT_EQ(status_of(gate, {{"host", "app.test"}}), 200);
  EXPECT_EQ(status_of(Gate({.origins = {"*"}}, "", true), {{"host", "a.test"}, {"origin", "null"}}), 200);
}

TEST(Gate, AKeyMustMatchInFull) {
  const Gate gate({.keys = {"one", "two"}}, "127.0.0.1", true);
  EXPECT_EQ(status_of(gate, {{"authorization", "Bearer two"}, {"host", "a.test"}, {"origin", "http://b.test"}}), 200);
  EXPECT_EQ(status_of(gate, {{"x-api-key", "one"}}), 200);
  EXPECT_EQ(status_of(gate, {}), 401);
  for (const char* key : {"", "on", "oneone", "ONE"}) EXPECT_EQ(status_of(gate, {{"x-api-key", key}}), 401) << key;
}

}  // namespace
}  // namespace quern::server
