/* Streams the answer to one question. Ctrl-C stops it.
 *
 *     chat MODEL QUESTION */
#include <quern.h>
#include <signal.h>
#include <stdio.h>

static quern_cancel* cancel;

static void on_interrupt(int number) {
  (void)number;
  quern_cancel_raise(cancel); /* NOLINT(bugprone-signal-handler): quern.h allows it */
}

static int show(void* user, const char* text, size_t length, int is_reasoning) {
  (void)user;
  FILE* stream = is_reasoning ? stderr : stdout;
  fwrite(text, 1, length, stream);
  return fflush(stream);
}

int main(int argc, char** argv) {
  if (argc != 3) {
    fputs("usage: chat MODEL QUESTION\n", stderr);
    return 2;
  }
  quern_model* model = NULL;
  quern_error* error = quern_load(argv[1], NULL, &model);
  if (!error) {
    cancel = quern_cancel_new();
    signal(SIGINT, on_interrupt);
    const quern_message question = {"user", argv[2]};
    const quern_reply_options options = {.size = sizeof options, .max_tokens = 200, .cancel = cancel};
    error = quern_chat(model, &question, 1, &options, show, NULL, NULL);
    signal(SIGINT, SIG_DFL);
    putchar('\n');
  }
  const int status = error ? 1 : 0;
  if (error) fprintf(stderr, "%s\n", quern_error_message(error));
  quern_error_free(error);
  quern_cancel_free(cancel);
  quern_free(model);
  return status;
}
