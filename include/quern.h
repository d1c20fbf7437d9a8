/* Quern's C API. Text is UTF-8. Any number of threads may use one model at once; their requests run in one batch, and
 * each gets the bits that it would get alone. A function that can fail returns NULL, or an error for the caller to
 * free.
 *
 * In a struct of options, set `size` to its sizeof and leave the rest zero for the defaults. Later versions add fields
 * only at the end. A NULL pointer stands for all the defaults. */
#ifndef QUERN_H
#define QUERN_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* NOLINTBEGIN(modernize-use-using) */
typedef struct quern_error quern_error;
typedef struct quern_model quern_model;
typedef struct quern_cancel quern_cancel;
typedef struct quern_requests quern_requests;

typedef struct quern_load_options {
  size_t size;
  int32_t context;         /* the most tokens in a sequence; 0 for the model's own length, as far as memory allows */
  int32_t threads;         /* 0 for one on each core */
  int32_t sequences;       /* how many requests run at once, while the others wait; 0 for 8 */
  int32_t cpu_only;        /* if not 0, no GPU is used */
  const char* draft_model; /* a smaller model with the same tokens, named as for quern_load; changes only the speed */
  const char* const* adapters; /* LoRA adapters: GGUF files or PEFT folders */
  size_t adapter_count;
  const char* projector; /* for pictures: a GGUF file or a safetensors folder; NULL for the model's own, "" for none */
  const quern_cancel* cancel; /* ends a download or a conversion, with an error */
} quern_load_options;

/* A JPEG, PNG or WebP file. */
typedef struct quern_picture {
  const void* data;
  size_t size;
} quern_picture;

/* Takes one whole call of a tool, as quern_on_text takes text. `arguments` is a JSON object. */
typedef int (*quern_on_tool_call)(void* user, const char* id, const char* name, const char* arguments);

typedef struct quern_reply_options {
  size_t size;
  int32_t max_tokens; /* 0 for no limit */
  float temperature;  /* 0 takes the most probable token */
  int32_t top_k;      /* 0 turns it off, as for the next three */
  float top_p;
  float min_p;
  float repeat_penalty; /* over the last 64 tokens */
  uint64_t seed;
  const char* const* stops; /* the reply ends before any of these texts */
  size_t stop_count;
  const quern_cancel* cancel;
  const char* grammar;     /* GBNF that the answer must match */
  const char* json_schema; /* or a schema that it must be valid against */
  /* The rest is only for chats. */
  const char* tools;               /* a JSON array, as in OpenAI's chat completions */
  const char* tool_choice;         /* "auto", "none", "required" or a tool's name */
  quern_on_tool_call on_tool_call; /* needed with `tools`; it gets the same `user` as the text */
  const char* template_variables;  /* a JSON object, such as {"enable_thinking": false} */
  int64_t reasoning_budget;        /* the most tokens of reasoning; 0 for no limit */
  /* For any reply: a scale for each of the model's adapters, or NULL for 1. */
  const float* adapter_scales;
  /* Only for chats: these go before the text of the last message. */
  const quern_picture* pictures;
  size_t picture_count;
} quern_reply_options;

typedef struct quern_embed_options {
  size_t size;
  int32_t pooling;            /* QUERN_POOLING_...; not for reranking */
  int32_t truncate;           /* if not 0, a text that is too long is cut, and is no error */
  const quern_cancel* cancel; /* if it ends the call, that is an error */
} quern_embed_options;

typedef struct quern_message {
  const char* role; /* "system", "user" or "assistant" */
  const char* content;
} quern_message;

enum {
  QUERN_ENDED = 0, /* by the model, or at one of `stops` */
  QUERN_MAX_TOKENS = 1,
  QUERN_CONTEXT_FULL = 2,
  QUERN_CANCELLED = 3 /* by `cancel` or by the callback */
};

enum {
  QUERN_POOLING_DEFAULT = 0, /* the model's own; an error unless it is an embedding model */
  QUERN_POOLING_MEAN = 1,
  QUERN_POOLING_LAST = 2,
  QUERN_POOLING_FIRST = 3
};

typedef struct quern_outcome {
  int32_t finish; /* one of the above */
  int32_t prompt_tokens;
  int32_t cached_tokens; /* those of them that an earlier request had computed */
  int32_t reply_tokens;
} quern_outcome;

/* A whole response, or the next events of a streamed one. */
typedef struct quern_response {
  int64_t tag;     /* of its request */
  int32_t status;  /* as in HTTP */
  int32_t is_last; /* nothing more comes for this request */
  const char* text;
  size_t length;
} quern_response;

/* Takes the next whole characters of a reply, on the thread that asked for it. `text` ends in a zero byte, and lasts
 * until the callback returns. Only a chat tells reasoning from the answer. Return 0 to go on. It may call any function
 * here but quern_free. */
typedef int (*quern_on_text)(void* user, const char* text, size_t length, int is_reasoning);
/* NOLINTEND(modernize-use-using) */

const char* quern_version(void);

const char* quern_error_message(const quern_error* error);
/* The part of the input that is at fault, such as "messages[1].role", or "" if that is not known. */
const char* quern_error_field(const quern_error* error);
void quern_error_free(quern_error* error);

/* `name` is a GGUF file, a folder of safetensors, or hf:OWNER/REPO[:QUANT], whose download is shown on stderr. */
quern_error* quern_load(const char* name, const quern_load_options* options, quern_model** model);
/* No call on the model may be in progress. */
void quern_free(quern_model* model);

int32_t quern_context_size(const quern_model* model);
int32_t quern_vocabulary_size(const quern_model* model);
int32_t quern_embedding_size(const quern_model* model);

/* Sets `*count` to the number of tokens, and writes as many as `capacity` allows. With `special`, the text is read as a
 * prompt: markers such as <|im_end|> are single tokens, and BOS is added if the model wants it. */
quern_error* quern_tokenize(const quern_model* model, const char* text, size_t length, int special, int32_t* tokens,
                            size_t capacity, size_t* count);
/* The bytes of a token, which may be part of a character and are not followed by a zero. They last as long as the
 * model. A token that it does not have gives none. */
const char* quern_token_text(const quern_model* model, int32_t token, size_t* length);

/* Both return when the reply has ended. `outcome` may be NULL. A chat's last message is continued if it is the
 * assistant's. The start of a prompt that the model has seen is not computed again. */
quern_error* quern_complete(quern_model* model, const char* prompt, const quern_reply_options* options,
                            quern_on_text on_text, void* user, quern_outcome* outcome);
quern_error* quern_chat(quern_model* model, const quern_message* messages, size_t count,
                        const quern_reply_options* options, quern_on_text on_text, void* user, quern_outcome* outcome);

/* quern_chat for a JSON array of messages, as in OpenAI's chat completions. They may hold reasoning, tool calls and
 * their results, and pictures as data URIs. */
quern_error* quern_chat_json(quern_model* model, const char* messages, const quern_reply_options* options,
                             quern_on_text on_text, void* user, quern_outcome* outcome);

/* Writes quern_vocabulary_size logits for the token after `tokens`. `cancel` may be NULL; if it ends the call, that is
 * an error. */
quern_error* quern_logits(quern_model* model, const int32_t* tokens, size_t count, const quern_cancel* cancel,
                          float* logits);

/* Writes quern_embedding_size values, of Euclidean length 1 unless the model's files say otherwise. `pooling` is one of
 * the above, and `cancel` is as for quern_logits. */
quern_error* quern_embed(quern_model* model, const char* text, int32_t pooling, const quern_cancel* cancel,
                         float* embedding);

/* The same for `count` texts, which share a batch. Their embeddings are written one after another. */
quern_error* quern_embed_all(quern_model* model, const char* const* texts, size_t count,
                             const quern_embed_options* options, float* embeddings);

/* Writes a reranker's score for each document. The higher it is, the better the document answers the query. */
quern_error* quern_rerank(quern_model* model, const char* query, const char* const* documents, size_t count,
                          const quern_embed_options* options, float* scores);

/* The server's POST routes, with all their fields, and no socket. Any number of requests share a batch, and their
 * responses arrive in one queue, which is for one thread at a time. What a request leaves out is as for `quern serve`.
 * Freeing the queue cancels its requests, and must come before quern_free. */
quern_error* quern_requests_new(quern_model* model, quern_requests** requests);
void quern_requests_free(quern_requests* requests);
/* Returns at once. `route` is a path such as "/v1/chat/completions". A fault in the JSON comes back as a response. */
quern_error* quern_requests_add(quern_requests* requests, const char* route, const char* body, size_t length,
                                int64_t tag);
/* Sets `*response` to the next one, which lasts until the next call, or to NULL if none comes in that time. */
quern_error* quern_requests_next(quern_requests* requests, int32_t milliseconds, const quern_response** response);

/* Loads a model as quern_load does, runs it over `text` in chunks as long as the context (512 tokens for 0), and writes
 * an importance matrix to `path`. */
quern_error* quern_write_imatrix(const char* name, const quern_load_options* options, const char* text,
                                 const char* path);

/* Raising one, from any thread or a signal handler, ends every call that has it within a step. It stays raised, and
 * must outlive those calls. quern_cancel_new returns NULL if memory has run out. */
quern_cancel* quern_cancel_new(void);
void quern_cancel_raise(quern_cancel* cancel);
void quern_cancel_free(quern_cancel* cancel);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
