#include "server/access_control.h"

#include "server/http_error.h"
#include "support/testing.h"

namespace quern::server {
namespace {

int status_of(const AccessControl& access, Headers headers) {
  const HttpRequest request{.headers = std::move(headers)};
  Headers added;
  try {
    access.check_origin(request, added);
    access.check_key(request);
    return 200;
  } catch (const HttpError& error) {
    return error.status;
  }
}

TEST(AccessControl, WithoutAKeyOnlyItsOwnPageAndProgramsPass) {
  const AccessControl access({}, "127.0.0.1", true);
  for (const std::string host : {"127.0.0.1:8080", "LocalHost:8080", "[::1]:8080", "chat.localhost"}) {
    EXPECT_EQ(status_of(access, {{"host", host}}), 200) << host;
    EXPECT_EQ(status_of(access, {{"host", host}, {"origin", "http://" + host}}), 200) << host;
  }
  for (const char* origin : {"http://other.test", "null", "", "http://127.0.0.1:3000", "http://127.0.0.1:8080.test"}) {
    EXPECT_EQ(status_of(access, {{"host", "127.0.0.1:8080"}, {"origin", origin}}), 403) << origin;
  }
}

TEST(AccessControl, ANameThatAStrangerControlsIsNotTheServersOwn) {
  const AccessControl local({}, "127.0.0.1", true);
  const AccessControl shared({}, "0.0.0.0", false);
  for (const std::string host :
       {"other.test:8080", "localhost.other.test", "127.0.0.1.other.test", "[::1%other.test]"}) {
    EXPECT_EQ(status_of(local, {{"host", host}}), 403) << host;
    EXPECT_EQ(status_of(shared, {{"host", host}}), 200) << host;
    EXPECT_EQ(status_of(shared, {{"host", host}, {"origin", "http://" + host}}), 403) << host;
  }
}

TEST(AccessControl, AnAllowedOriginPassesAndLendsItsName) {
  const AccessControl access({.origins = {"https://App.test/"}}, "127.0.0.1", true);
  EXPECT_EQ(status_of(access, {{"host", "127.0.0.1"}, {"origin", "https://app.test"}}), 200);
  EXPECT_EQ(status_of(access, {{"host", "127.0.0.1"}, {"origin", "http://app.test"}}), 403);
  EXPECT_EQ(status_of(access, {{"host", "app.test"}}), 200);
  EXPECT_EQ(status_of(AccessControl({.origins = {"*"}}, "", true), {{"host", "a.test"}, {"origin", "null"}}), 200);
}

TEST(AccessControl, AKeyMustMatchInFull) {
  const AccessControl access({.keys = {"one", "two"}}, "127.0.0.1", true);
  EXPECT_EQ(status_of(access, {{"authorization", "Bearer two"}, {"host", "a.test"}, {"origin", "http://b.test"}}), 200);
  EXPECT_EQ(status_of(access, {{"x-api-key", "one"}}), 200);
  EXPECT_EQ(status_of(access, {}), 401);
  for (const char* key : {"", "on", "oneone", "ONE"}) EXPECT_EQ(status_of(access, {{"x-api-key", key}}), 401) << key;
}

}  // namespace
}  // namespace quern::server
