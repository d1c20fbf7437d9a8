#include "base/json.h"

#include "support/testing.h"

namespace quern::test {
namespace {

TEST(Json, NamesTheDocumentAndThePlaceOfAFault) {
  const Json json = Json::parse(R"({"a": {"b": [1, "two"], "none": null}, "big": 1e300})", "c.json");
  EXPECT_EQ(error_of([&] { json["a"]["b"].items()[1].integer(); }), "c.json: a.b.1 must be a whole number");
  EXPECT_EQ(error_of([&] { json["a"]["none"].count(); }), "c.json: a.none is missing");
  EXPECT_EQ(error_of([&] { json["big"].positive(); }), "c.json: big must be a positive number");
  EXPECT_EQ(error_of([&] { json["big"].require_real(1); }), "c.json: big is supported only as 1");
}

TEST(Json, LooksBehindForAbsentKeysInOrder) {
  const Json front = Json::parse(R"({"a": 1, "b": null, "inner": {}})", "front");
  const Json json = front.over(Json::parse(R"({"a": 2, "b": 2})", "middle")).with_defaults(R"({"b": 3, "c": 3})");
  EXPECT_EQ(json["a"].integer(), 1);
  EXPECT_EQ(json["b"].integer(), 2);
  EXPECT_EQ(json["c"].integer(), 3);
  EXPECT_FALSE(json["inner"]["c"]);
  EXPECT_EQ(error_of([&] { json["d"].integer(); }), "front: d is missing");
}

}  // namespace
}  // namespace quern::test
