/* Sets the members of a JSON object. A lack of memory is fatal. */
#ifndef DECODE_JSON_MEMBERS_H
#define DECODE_JSON_MEMBERS_H

#include <inttypes.h>
#include <jansson.h>
#include <stdbool.h>

#include "decode/fatal.h"

static inline void dec_set_member(json_t *object, const char *key, json_t *value)
{
	if (json_object_set_new_nocheck(object, key, value))
		dec_fatal("out of memory");
}

static inline void dec_set_number(json_t *object, const char *key, int64_t value)
{
	dec_set_member(object, key, json_integer(value));
}

static inline void dec_set_if(json_t *object, const char *key, bool known, int64_t value)
{
	dec_set_member(object, key, known ? json_integer(value) : json_null());
}

static inline void dec_set_text(json_t *object, const char *key, const char *text)
{
	dec_set_member(object, key, text ? json_string(text) : json_null());
}

/* Store a 64-bit value as a string, because many JSON parsers would round it to a double. */
static inline void dec_set_hex(json_t *object, const char *key, uint64_t value)
{
	dec_set_member(object, key, json_sprintf("0x%016" PRIx64, value));
}

#endif
