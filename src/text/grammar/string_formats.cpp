// Where validators disagree about a format, its pattern keeps to what all of them accept.
#include <map>

#include "base/error.h"
#include "text/grammar/pattern.h"

namespace quern::grammar {
namespace {

using Patterns = std::map<std::string, std::string, std::less<>>;

void add_times(Patterns& patterns) {
  const std::string year = R"(([1-9]\d{3}|0[1-9]\d\d|00[1-9]\d|000[1-9]))";
  const std::string leap_year = R"((\d\d(0[48]|[2468][048]|[13579][26])|(0[48]|[2468][048]|[13579][26])00))";
  const std::string day = R"(((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31))";
  const std::string clock = R"(([01]\d|2[0-3]):[0-5]\d)";
  patterns["date"] = fmt::format("({}-{}|{}-02-29)", year, day, leap_year);
  patterns["time"] = clock + R"(:[0-5]\d(\.\d{1,9})?(Z|[+-])" + clock + ")";
  patterns["date-time"] = patterns["date"] + "T" + patterns["time"];

  const auto units = [](char large, char middle, char small) {
    return fmt::format("({0}{1}({0}{2}({0}{3})?)?|{0}{2}({0}{3})?|{0}{3})", R"(\d{1,6})", large, middle, small);
  };
  patterns["duration"] = fmt::format(R"(P({0}(T{1})?|T{1}|\d{{1,6}}W))", units('Y', 'M', 'D'), units('H', 'M', 'S'));
}

void add_addresses(Patterns& patterns) {
  const std::string octet = R"((25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d))";
  patterns["ipv4"] = fmt::format(R"({0}(\.{0}){{3}})", octet);

  const std::string group = "[0-9a-fA-F]{1,4}";
  const auto groups = [&](int min, int max) { return fmt::format("({0}(:{0}){{{1},{2}}})", group, min - 1, max - 1); };
  std::string ipv6 = groups(8, 8) + "|::" + groups(1, 7) + "?|" + groups(7, 7) + "::";
  for (int before = 1; before < 7; ++before) ipv6 += "|" + groups(before, before) + "::" + groups(1, 7 - before) + "?";
  patterns["ipv6"] = "(" + ipv6 + ")";
  patterns["ipvanyaddress"] = patterns["ipv4"] + "|" + patterns["ipv6"];

  const std::string label = "[a-zA-Z0-9]{1,20}(-[a-zA-Z0-9]{1,20}){0,2}";
  const std::string domain = "(" + label + R"(\.){1,3}[a-zA-Z]{2,20})";
  patterns["hostname"] = "(" + label + R"(\.){0,3})" + label;
  patterns["email"] = R"([\w+-]{1,20}(\.[\w+-]{1,20}){0,2}@)" + domain;
  patterns["name-email"] = "([a-zA-Z]+( [a-zA-Z]+)* <" + patterns["email"] + ">|" + patterns["email"] + ")";

  const std::string in_path = R"(([\w.~!$&'()*+,;=:@/-]|%[0-9a-fA-F]{2}))";
  const std::string path = fmt::format(R"((/{0}*)?(\?({0}|\?)*)?(#({0}|\?)*)?)", in_path);
  const std::string host = "(" + domain + "|localhost|" + patterns["ipv4"] + R"()(:([1-5]\d{4}|[1-9]\d{0,3}))?)";
  patterns["uri"] = patterns["url"] = "[a-z][a-z0-9+.-]{0,19}://" + host + path;
  patterns["uri-reference"] = patterns["uri"] + R"(|/?[\w.~-]+)" + path;

  // The international forms include the ASCII ones.
  patterns["idn-hostname"] = patterns["hostname"];
  patterns["idn-email"] = patterns["email"];
  patterns["iri"] = patterns["uri"];
  patterns["iri-reference"] = patterns["uri-reference"];
}

void add_codes(Patterns& patterns) {
  const auto uuid = [](std::string_view version, std::string_view variant) {
    return fmt::format("{0}{{8}}-{0}{{4}}-{1}{0}{{3}}-{2}{0}{{3}}-{0}{{12}}", "[0-9a-fA-F]", version, variant);
  };
  patterns["uuid"] = uuid("[0-9a-fA-F]", "[0-9a-fA-F]");
  for (char version = '1'; version <= '8'; ++version) {
    patterns[std::string("uuid") + version] = uuid({&version, 1}, "[89abAB]");
  }
  const auto base64 = [](std::string_view digit) { return fmt::format("({0}{{4}})*({0}{{2}}==|{0}{{3}}=)?", digit); };
  patterns["base64"] = patterns["byte"] = base64("[A-Za-z0-9+/]");
  patterns["base64url"] = base64("[A-Za-z0-9_-]");
}

void add_notations(Patterns& patterns) {
  patterns["json-pointer"] = "(/([^~/]|~[01])*)*";
  patterns["relative-json-pointer"] = R"((0|[1-9]\d*)(#|)" + patterns["json-pointer"] + ")";

  const std::string variable = R"(\w+(\*|:[1-9]\d{0,2})?)";
  patterns["uri-template"] =
      R"(([\w.~!#$&()*+,;=:@/?-]|%[0-9a-fA-F]{2}|\{[+#./;?&]?)" + variable + "(," + variable + R"()*\})*)";

  const std::string escape = R"(\\[dDwWsSnrt.\\^$|?*+()\[\]{}/])";
  const std::string set = R"(\[\^?(a-[fz]|A-[FZ]|[01]-9|[\w .,:;/@#%+*?!=$]|)" + escape + R"()+-?\])";
  const std::string times = R"((([*+?]|\{\d{1,3},?\}|\{[01],[1-9]\}|\{\d,[1-9]\d{1,2}\})\??)?)";
  const std::string atom = R"([^\\^$|?*+()\[\]{}]|)" + escape + "|" + set;
  const auto sequence_of = [&](const std::string& part) { return "([|^$]|(" + part + ")" + times + ")*"; };
  const auto or_group = [&](const std::string& inner) { return atom + R"(|\((\?:)?)" + inner + R"(\))"; };
  patterns["regex"] = sequence_of(or_group(sequence_of(or_group(sequence_of(atom)))));
}

}  // namespace

std::optional<std::string> format_pattern(std::string_view format) {
  static const Patterns patterns = [] {
    Patterns all;
    add_times(all);
    add_addresses(all);
    add_codes(all);
    add_notations(all);
    for (auto& [name, pattern] : all) pattern = fmt::format("^({})$", pattern);
    return all;
  }();
  const auto found = patterns.find(format);
  return found == patterns.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace quern::grammar
