#include "decode/wrap.h"

#include <string.h>

enum {
	COLUMNS = 100
};

void dec_put_wrapped(FILE *out, int margin, const char *text)
{
	size_t room = COLUMNS - margin;

	while (strlen(text) > room) {
		const char *space = memrchr(text, ' ', room + 1);

		if (!space)
			break;
		fprintf(out, "%.*s\n%*s", (int)(space - text), text, margin, "");
		text = space + 1;
	}
	fprintf(out, "%s\n", text);
}
