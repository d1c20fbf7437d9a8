/* Prints the bits of a model's logits after a fixed prompt. */
#include <quern.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char** argv) {
  enum { kTokens = 50 };
  quern_model* model = NULL;
  const quern_error* error = quern_load(argc == 2 ? argv[1] : "", NULL, &model);
  if (error != NULL) {
    fprintf(stderr, "%s\n", quern_error_message(error));
    return 1;
  }
  int32_t tokens[kTokens];
  for (int i = 0; i < kTokens; ++i) tokens[i] = i * 37 % 200;
  float* logits = malloc(sizeof(float) * quern_vocabulary_size(model));
  const int failed = quern_logits(model, tokens, kTokens, NULL, logits) != NULL;
  for (int i = 0; !failed && i < quern_vocabulary_size(model); ++i) {
    const union {
      float value;
      unsigned bits;
    } logit = {logits[i]};
    printf("%08x\n", logit.bits);
  }
  free(logits);
  quern_free(model);
  return failed;
}
