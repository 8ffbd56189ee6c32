/*
 * The numbers and times in a fault rule or in the value of --network. The text is in capitals, and
 * has no blanks at its ends.
 */
#ifndef SOFTNIC_NETEM_AMOUNT_H
#define SOFTNIC_NETEM_AMOUNT_H

#include <stdbool.h>
#include <stdint.h>

#define SN_BLANKS " \t"

/*
 * Parse @text as a number followed by @unit, and store that number times @scale in *@value. Returns
 * false unless the product is a whole number of at most @max.
 */
bool sn_read_scaled(uint64_t *value, const char *text, const char *unit, uint64_t scale,
		    uint64_t max);

/* Parse @text as a whole number into *@count. Returns false if it is none. */
bool sn_read_count(uint64_t *count, const char *text);

/* Parse @text as a time of up to a day, with its unit, into *@ns. Returns false if it is none. */
bool sn_read_time(uint64_t *ns, const char *text);

/* Return @c as a capital if it is an ASCII letter. toupper() would depend on the locale. */
static inline char sn_ascii_upper(char c)
{
	return (char)(c >= 'a' && c <= 'z' ? c - 'a' + 'A' : c);
}

#endif
