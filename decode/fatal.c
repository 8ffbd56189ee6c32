#include "decode/fatal.h"

#include <limits.h>
#include <stdarg.h>
#include <stdlib.h>

static dec_fatal_handler *fatal_handler;

void dec_set_fatal_handler(dec_fatal_handler *handler)
{
	fatal_handler = handler;
}

void dec_fatal(const char *format, ...)
{
	char sentence[PATH_MAX];
	va_list args;

	va_start(args, format);
	vsnprintf(sentence, sizeof(sentence), format, args);
	va_end(args);
	/* A file's name may have C1 control characters, which drive a terminal as ESC does. */
	for (unsigned char *at = (unsigned char *)sentence; *at; at++)
		if (at[0] == 0xc2 && at[1] >= 0x80 && at[1] < 0xa0)
			at[0] = at[1] = '?';
	fatal_handler("%s", sentence);
	__builtin_unreachable();
}

void *dec_check_alloc(void *memory)
{
	if (!memory)
		dec_fatal("out of memory");
	return memory;
}

void *dec_alloc(size_t count, size_t item_bytes)
{
	return dec_check_alloc(calloc(count ? count : 1, item_bytes));
}
