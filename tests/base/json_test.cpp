#include "base/json.h"

#include <nlohmann/json.hpp>

#include "base/json_parse.h"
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

TEST(Json, AFieldErrorCarriesItsPath) {
  const auto body = parse_json(R"({"a": [{"b": 1.5}]})", "the body");
  EXPECT_THAT([&] { Field(&body)["a"].items()[0]["b"].integer(0); },
              ::testing::Throws<FieldError>(::testing::Property(&FieldError::field, "a[0].b")));
}

TEST(Json, IsMeasuredWithoutBeingBuilt) {
  const JsonSize size = measure_json(R"({"a": [1, "[,:"], "b": {}, "c": null})");
  EXPECT_EQ(size.values, 6);
  EXPECT_EQ(size.key_comparisons, 3);
  EXPECT_FALSE(measure_json(std::string(kMaxInputJsonDepth, '[')).too_deep);
  EXPECT_THAT(error_of([] { parse_json(std::string(kMaxInputJsonDepth + 1, '['), "x"); }),
              HasSubstr("x is nested deeper"));
}

}  // namespace
}  // namespace quern::test
