// Objective-C's objects from plain C++, so that a build needs none of Apple's headers.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

namespace quern::gpu::objc {

using Id = void*;

// A function of the Objective-C runtime or of Metal. Throws if there is none.
void* runtime_symbol(const char* name);

template <class Result, class... Parameters>
auto function(const char* name) {
  return reinterpret_cast<Result (*)(Parameters...)>(runtime_symbol(name));
}

// The types must be exactly the method's: `uint64_t` for NSUInteger and enums, `bool` for BOOL, and `Id` for objects.
template <class Result = void, class... Arguments>
Result send(Id object, const char* selector, Arguments... arguments) {
  static const auto register_name = function<void*, const char*>("sel_registerName");
  static const auto class_of = function<Id, Id>("object_getClass");
  static const auto method_of = function<void*, Id, void*>("class_getMethodImplementation");
  void* name = register_name(selector);
  return reinterpret_cast<Result (*)(Id, void*, Arguments...)>(method_of(class_of(object), name))(object, name,
                                                                                                  arguments...);
}

struct Release {
  void operator()(Id object) const { send(object, "release"); }
};
// For the results of methods whose names begin with `new`, and of `init` and `retain`.
using Owned = std::unique_ptr<void, Release>;

inline Id class_named(const char* name) { return function<Id, const char*>("objc_getClass")(name); }
inline Owned make(const char* class_name) {
  return Owned(send<Id>(send<Id>(class_named(class_name), "alloc"), "init"));
}
inline Id string_of(const char* text) {
  constexpr uint64_t kUtf8 = 4;
  return send<Id>(class_named("NSString"), "stringWithCString:encoding:", text, kUtf8);
}
inline std::string text_of(Id string) { return send<const char*>(string, "UTF8String"); }
inline std::string message_of(Id error) {
  return error != nullptr ? text_of(send<Id>(error, "localizedDescription")) : "no reason is given";
}

// The results of all other methods last until the innermost of these ends.
class AutoreleasePool {
 public:
  AutoreleasePool() = default;
  AutoreleasePool(const AutoreleasePool&) = delete;
  AutoreleasePool& operator=(const AutoreleasePool&) = delete;
  ~AutoreleasePool() { pop_(pool_); }

 private:
  void (*pop_)(void*) = function<void, void*>("objc_autoreleasePoolPop");
  void* pool_ = function<void*>("objc_autoreleasePoolPush")();
};

}  // namespace quern::gpu::objc
