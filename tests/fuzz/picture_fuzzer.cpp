#include "fuzz/driver.h"
#include "pictures/decode.h"
#include "pictures/tiling.h"
#include "text/base64.h"

namespace quern::fuzz {

std::vector<std::string> seeds() {
  // Three by two pixels, each with an EXIF orientation.
  return {from_base64("/9j/4AAQSkZJRgABAQAAAQABAAD/4QAiRXhpZgAATU0AKgAAAAgAAQESAAMAAAABAAYAAAAAAAD/2wBDAAgGBgcGBQgHBwcJ"
                      "CQgKDBQNDAsLDBkSEw8UHRofHh0aHBwgJC4nICIsIxwcKDcpLDAxNDQ0Hyc5PTgyPC4zNDL/wAALCAACAAMBAREA/8QAFAAB"
                      "AAAAAAAAAAAAAAAAAAAABv/EABQQAQAAAAAAAAAAAAAAAAAAAAD/2gAIAQEAAD8AMv/Z"),
          from_base64("iVBORw0KGgoAAAANSUhEUgAAAAMAAAACCAYAAACddGYaAAAAGmVYSWZNTQAqAAAACAABARIAAwAAAAEABgAAAAAAANZnS2kA"
                      "AAAQSURBVHjaY4xiQAAmJDYDAAkYAF77BgY/AAAAAElFTkSuQmCC"),
          from_base64("UklGRk4AAABXRUJQVlA4WAoAAAAYAAAAAgAAAQAAVlA4TA0AAAAvAkAAEAcQERGIiP4HAEVYSUYaAAAATU0AKgAAAAgAAQES"
                      "AAMAAAABAAYAAAAAAAA=")};
}

void feed(std::string_view input) {
  const pictures::Size size = pictures::read_header(input).size;
  if (size.area() > 1 << 16) return;
  const pictures::Image image = pictures::decode(input);
  expect(image.size == size, "a picture has the size that its header tells");
  const pictures::Tiling tiling = {pictures::Tiling::Style::kLfm2, pictures::Filter::kLanczos, 2, 4, 0, 2, 6, 2, 4, 2};
  const pictures::Layout layout = plan_layout(tiling, size);
  expect(cut_tiles(image, layout, tiling.filter).size() == layout.tiles().size(),
         "a picture has the tiles of its layout");
}

}  // namespace quern::fuzz
