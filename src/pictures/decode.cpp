#include "pictures/decode.h"

#include <png.h>
#include <turbojpeg.h>
#include <webp/decode.h>

#include <algorithm>
#include <memory>
#include <mutex>

#include "base/error.h"
#include "pictures/orientation.h"

namespace quern::pictures {
namespace {

using namespace std::string_view_literals;

constexpr int kWithAlpha = kColors + 1;

const uint8_t* bytes_of(std::string_view file) { return reinterpret_cast<const uint8_t*>(file.data()); }

[[noreturn]] void fail_damaged(std::string_view format, std::string_view reason) {
  fail("the picture is a {} that is cut off or damaged ({})", format, reason);
}

// `mix(colour, fourth)` gives each colour, from pixels of four bytes.
template <class Mix>
Image from_four_bytes(Size size, const std::vector<uint8_t>& pixels, const Mix& mix) {
  Image image(size);
  for (int64_t pixel = 0; pixel < size.area(); ++pixel) {
    const uint8_t* from = &pixels[pixel * kWithAlpha];
    for (int color = 0; color < kColors; ++color)
      image.bytes[pixel * kColors + color] = mix(from[color], from[kColors]);
  }
  return image;
}

int times(int value, int share) { return (value * share + 127) / 255; }

Image on_white(Size size, const std::vector<uint8_t>& pixels) {
  return from_four_bytes(size, pixels, [](int color, int alpha) { return 255 - times(255 - color, alpha); });
}

class Jpeg {
 public:
  explicit Jpeg(std::string_view file) : file_(file) {
    if (!decoder_) throw std::bad_alloc();
    int subsampling = 0;
    const int status = tjDecompressHeader3(decoder_.get(), bytes_of(file), file.size(), &size.width, &size.height,
                                           &subsampling, &color_space_);
    if (status != 0 && size.area() == 0) fail_damaged("JPEG", tjGetErrorStr2(decoder_.get()));
  }

  Image decode() const {
    if (color_space_ != TJCS_CMYK && color_space_ != TJCS_YCCK) {
      Image image(size);
      decode_to(TJPF_RGB, image.bytes);
      return image;
    }
    // The four inks are stored inverted.
    std::vector<uint8_t> inks(size.area() * kWithAlpha);
    decode_to(TJPF_CMYK, inks);
    return from_four_bytes(size, inks, times);
  }

  Size size;

 private:
  void decode_to(int layout, std::vector<uint8_t>& pixels) const {
    if (tjDecompress2(decoder_.get(), bytes_of(file_), file_.size(), pixels.data(), size.width, 0, size.height, layout,
                      TJFLAG_ACCURATEDCT | TJFLAG_LIMITSCANS) == 0)
      return;
    // Cameras write files that draw harmless warnings. Only the first warning is told, so the end is looked for too.
    const std::string_view message = tjGetErrorStr2(decoder_.get());
    const auto says = [&](std::string_view words) { return message.find(words) != std::string_view::npos; };
    const bool is_harmless = says("extraneous bytes") || says("Invalid SOS") || says("JFIF") || says("Adobe");
    const bool has_end = file_.find("\xFF\xD9", file_.rfind("\xFF\xDA")) != std::string_view::npos;
    if (tjGetErrorCode(decoder_.get()) != TJERR_WARNING || !is_harmless || !has_end) fail_damaged("JPEG", message);
  }

  std::string_view file_;
  std::unique_ptr<void, int (*)(void*)> decoder_{tjInitDecompress(), tjDestroy};
  int color_space_ = TJCS_RGB;
};

class Png {
 public:
  explicit Png(std::string_view file) {
    if (png_image_begin_read_from_memory(&png_, file.data(), file.size()) == 0) fail_damaged("PNG", png_.message);
    size = {static_cast<int>(png_.width), static_cast<int>(png_.height)};
  }
  ~Png() { png_image_free(&png_); }
  Png(const Png&) = delete;
  Png& operator=(const Png&) = delete;

  Image decode() {
    png_.format = PNG_FORMAT_RGBA;
    png_.flags |= PNG_IMAGE_FLAG_16BIT_sRGB;  // as viewers show it, and not as linear light
    std::vector<uint8_t> pixels(size.area() * kWithAlpha);
    if (png_image_finish_read(&png_, nullptr, pixels.data(), 0, nullptr) == 0) fail_damaged("PNG", png_.message);
    return on_white(size, pixels);
  }

  Size size;

 private:
  png_image png_ = {.version = PNG_IMAGE_VERSION};
};

class WebP {
 public:
  explicit WebP(std::string_view file) : file_(file) {
    WebPBitstreamFeatures features = {};
    if (WebPGetFeatures(bytes_of(file), file.size(), &features) != VP8_STATUS_OK) fail_damaged("WebP", "in its header");
    if (features.has_animation != 0) fail("the picture is an animated WebP; only still ones are read");
    size = {features.width, features.height};
  }

  Image decode() const {
    std::vector<uint8_t> pixels(size.area() * kWithAlpha);
    if (WebPDecodeRGBAInto(bytes_of(file_), file_.size(), pixels.data(), pixels.size(), size.width * kWithAlpha) ==
        nullptr)
      fail_damaged("WebP", "in its pixels");
    return on_white(size, pixels);
  }

  Size size;

 private:
  std::string_view file_;
};

struct Signature {
  size_t offset;
  std::string_view bytes;

  bool is_in(std::string_view file) const { return file.substr(std::min(offset, file.size())).starts_with(bytes); }
};

struct Format {
  Signature signature;
  std::string_view media_type;
  std::string_view (*find_exif)(std::string_view file);
  Size (*read_size)(std::string_view file);
  Image (*decode)(std::string_view file);
};

template <class Decoder>
constexpr Format format(Signature signature, std::string_view media_type, decltype(Format::find_exif) find_exif) {
  return {signature, media_type, find_exif, [](std::string_view file) { return Decoder(file).size; },
          [](std::string_view file) { return Decoder(file).decode(); }};
}

constexpr Format kFormats[] = {format<Jpeg>({0, "\xFF\xD8"}, "image/jpeg", exif_of_jpeg),
                               format<Png>({0, "\x89PNG"}, "image/png", exif_of_png),
                               format<WebP>({8, "WEBP"}, "image/webp", exif_of_webp)};

constexpr std::pair<Signature, std::string_view> kOtherFormats[] = {
    {{0, "GIF8"}, "a GIF"},      {{0, "BM"}, "a BMP"},
    {{0, "II*\0"sv}, "a TIFF"},  {{0, "MM\0*"sv}, "a TIFF"},
    {{4, "ftypavi"}, "an AVIF"}, {{4, "ftyp"}, "a HEIC or a video"},
    {{0, "%PDF"}, "a PDF"},      {{0, "<"}, "an SVG or a web page"}};

const Format& format_of(std::string_view file) {
  if (file.empty()) fail("the picture is empty");
  if (std::ssize(file) > kMaxFileBytes)
    fail("the picture has {} bytes, and the limit is {}", file.size(), kMaxFileBytes);
  for (const Format& known : kFormats) {
    if (known.signature.is_in(file)) return known;
  }
  for (const auto& [signature, name] : kOtherFormats) {
    if (signature.is_in(file)) fail("the picture is {}; only JPEG, PNG and WebP are read", name);
  }
  fail("the picture is not a JPEG, PNG or WebP");
}

}  // namespace

Header read_header(std::string_view file) {
  const Format& known = format_of(file);
  const Size size = known.read_size(file);
  if (size.area() <= 0) fail("the picture is cut off or damaged: it has no pixels");
  if (size.area() > kMaxPixels || std::max(size.width, size.height) > kMaxSide) {
    fail("the picture is too large: it has {} by {} pixels, and the limits are {} in all and {} along a side",
         size.width, size.height, kMaxPixels, kMaxSide);
  }
  return {known.media_type, Orientation::of(known.find_exif(file)).upright(size)};
}

Image decode(std::string_view file) {
  read_header(file);
  static std::mutex one_at_a_time;
  const std::lock_guard lock(one_at_a_time);
  const Format& known = format_of(file);
  return Orientation::of(known.find_exif(file)).upright(known.decode(file));
}

}  // namespace quern::pictures
