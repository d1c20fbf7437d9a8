// Writes a picture as Quern decodes it, or with a projector its tiles, as 0.ppm, 1.ppm and so on.
//
//   write_pixels PICTURE FOLDER [PROJECTOR]
#include <fstream>
#include <iostream>

#include "models/vision/vision_model.h"
#include "pictures/decode.h"

int main(int argc, char** argv) try {
  using namespace quern;
  const std::vector<std::filesystem::path> paths(argv + 1, argv + argc);
  const MappedFile file(paths.at(0));
  std::vector images = {pictures::decode({reinterpret_cast<const char*>(file.bytes().data()), file.bytes().size()})};
  if (paths.size() > 2) {
    const pictures::Tiling tiling = build_vision_model(gguf::File(paths[2])).tiling;
    images = cut_tiles(images[0], plan_layout(tiling, images[0].size), tiling.filter);
  }
  for (int index = 0; const pictures::Image& image : images) {
    std::ofstream out(paths.at(1) / (std::to_string(index++) + ".ppm"), std::ios::binary);
    out << "P6\n" << image.size.width << ' ' << image.size.height << "\n255\n";
    out.write(reinterpret_cast<const char*>(image.bytes.data()), std::ssize(image.bytes));
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
