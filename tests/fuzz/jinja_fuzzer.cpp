#include <nlohmann/json.hpp>

#include "fuzz/driver.h"
#include "support/testing.h"
#include "text/chat/chat_template.h"

namespace quern::fuzz {

std::vector<std::string> seeds() {
  return {
      std::string(*named_chat_template("chatml")),
      test::read_file("tests/chat/templates/reasoning.jinja"),
      test::read_file("tests/chat/templates/typed_tools.jinja"),
      "{% macro f(a, b=2) %}{{ a ** b // 3 % 5 - -a * 1e3 }}{{ caller() }}{% endmacro %}{% call f(7) %}x{% endcall %}",
      "{% set ns = namespace(n=0) %}{% for k, v in {'a': (1,), 'b': none}|dictsort if k %}{% endfor %}",
      "{% set ns = namespace() %}{% for k in 'ab' %}{% set ns.n = loop.index %}{% continue %}{% else %}x{% endfor %}",
      "{% for k in [1, 2, 3] %}{{ loop.cycle(1, 2) ~ loop.previtem }}{% if k > 1 %}{% break %}{% endif %}{% endfor %}",
      "{{ 'héllo'[1:-1:2] }}{{ [3, 1, 2][::-1]|sort(reverse=true)|join(',') }}{{ range(1, 9, 3)|list * 2 }}",
      "{{ '%5.2f %s %x' % (1.5, 'a', 255) }}{{ '{0:>8} {a!r}'.format(1, a='b') }}{{ strftime_now('%d %b %Y') }}",
      "{{ messages|selectattr('role', 'equalto', 'user')|map(attribute='content')|unique|first|indent(2)|title }}",
      "{{ ' a,b '.strip().split(',', 1)[0].replace('a', 'b', 2).upper().startswith(('B',)) }}{{ 'ab'.find('b', 1) }}",
      "{{ tools|tojson(indent=2) }}{{ '12'|int(0, 16) + '1.5'|float|round(1)|abs }}{{ x|default([])|length is odd }}",
      "{#- c -#}{% raw %}{{{% endraw %}{% filter trim %} \\u00e9 {% endfilter %}{% set b %}x{% endset %}{{ b in 'x' }}",
  };
}

void feed(std::string_view input) {
  static const auto messages = nlohmann::ordered_json::parse(R"([
      {"role": "system", "content": "Be brief."}, {"role": "user", "content": "Héllo"},
      {"role": "assistant", "content": "<think>a</think>b",
       "tool_calls": [{"type": "function", "function": {"name": "f", "arguments": {"n": 1.5}}}]},
      {"role": "tool", "content": "3"}])");
  static const auto tools = nlohmann::ordered_json::parse(R"([{"type": "function", "function": {"name": "f",
      "description": "d", "parameters": {"type": "object", "properties": {"n": {"type": "number"}}}}}])");
  ChatTemplate(input, "<s>", "</s>").render(messages, {.tools = &tools, .now = 0});
}

}  // namespace quern::fuzz
