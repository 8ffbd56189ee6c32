/* Errors that end the analysis, and allocation that treats a lack of memory as one of them. */
#ifndef DECODE_FATAL_H
#define DECODE_FATAL_H

#include "decode/decode.h"

/* Make dec_fatal() call @handler. Call this before anything that can fail. */
void dec_set_fatal_handler(dec_fatal_handler *handler);

/* Format one sentence and pass it to the fatal handler, which does not return. */
_Noreturn void dec_fatal(const char *format, ...) SN_PRINTF(1);

/* Return @memory, the result of an allocation. Calls dec_fatal() if it is NULL. */
void *dec_check_alloc(void *memory) __attribute__((returns_nonnull));

/* Allocate a zeroed array, to be freed with free(). Calls dec_fatal() if memory runs out. */
void *dec_alloc(size_t count, size_t item_bytes) __attribute__((returns_nonnull));

#endif
