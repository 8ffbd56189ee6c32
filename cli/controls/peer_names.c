#include "cli/controls/peer_names.h"

#include <ctype.h>
#include <string.h>

#include "cli/lab/layout.h"
#include "softnic/netem/amount.h"

#define FILTER_ENDS ",;\r\n"

static const char *skip_blanks(const char *text)
{
	return text + strspn(text, SN_BLANKS);
}

/* Return where the value of @filter starts if that is a peer=, or else NULL. */
static const char *find_peer_value(const char *filter)
{
	filter = skip_blanks(filter);
	if (strncasecmp(filter, "peer", strlen("peer")) != 0)
		return NULL;
	filter = skip_blanks(filter + strlen("peer"));
	return *filter == '=' ? filter + 1 : NULL;
}

static void write_addresses(FILE *out, const struct sn_lab *lab, const char *item, size_t len)
{
	struct sn_lab_text name = { "" };
	unsigned int rail;

	for (size_t i = 0; i < len && i < sizeof(name.text) - 1; i++)
		name.text[i] = (char)tolower((unsigned char)item[i]);

	unsigned int host = sn_lab_look_up(lab, name.text, &rail);

	if (host && strchr(name.text, '-')) {
		fputs(sn_lab_address(host, rail).text, out);
		return;
	}
	host = sn_lab_parse_host(lab, name.text);
	for (rail = 0; rail < lab->device_count; rail++)
		fprintf(out, "%s%s", rail ? "+" : "", sn_lab_address(host, rail).text);
}

/* Write the items of the peer= whose value starts at @text. Returns the end of that value. */
static const char *write_peer_value(FILE *out, const struct sn_lab *lab, const char *text)
{
	for (bool has_item = true; has_item;) {
		text = skip_blanks(text);

		size_t len = strcspn(text, "+" SN_BLANKS FILTER_ENDS);

		/* No address starts with an h. */
		if (tolower((unsigned char)*text) == 'h')
			write_addresses(out, lab, text, len);
		else
			fwrite(text, 1, len, out);
		has_item = *skip_blanks(text + len) == '+';
		text += len;
		if (has_item) {
			text = skip_blanks(text) + 1;
			fputc('+', out);
		}
	}
	return text;
}

void sn_write_with_peer_addresses(FILE *out, const struct sn_lab *lab, const char *text)
{
	while (*text) {
		const char *value = lab->host_count ? find_peer_value(text) : NULL;

		if (value) {
			fwrite(text, 1, value - text, out);
			text = write_peer_value(out, lab, value);
		}

		size_t len = strcspn(text, FILTER_ENDS);

		len += text[len] != '\0';
		fwrite(text, 1, len, out);
		text += len;
	}
}
