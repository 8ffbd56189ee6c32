/* Line wrapping for text reports. */
#ifndef DECODE_WRAP_H
#define DECODE_WRAP_H

#include <stdio.h>

/*
 * Print @text and a newline, breaking lines at spaces so that they fit in 100 columns.
 *
 * The caller has already printed @margin columns of the first line. Later lines are indented by
 * @margin. If a word does not fit on a line, the rest of @text is printed without a break.
 */
void dec_put_wrapped(FILE *out, int margin, const char *text);

#endif
