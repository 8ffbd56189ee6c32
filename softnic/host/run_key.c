#include "softnic/host/run_key.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

struct sn_run_key_text sn_run_key_format(const struct sn_run_key *key)
{
	struct sn_run_key_text out;

	snprintf(out.text, sizeof(out.text), "%" PRIu64 ".%016" PRIx64, key->uid, key->secret);
	return out;
}

struct sn_run_key sn_run_key_parse(const char *text)
{
	struct sn_run_key key = { 0 };
	char *end;

	if (!text)
		return key;
	key.uid = strtoul(text, &end, 10);
	if (*end == '.')
		key.secret = strtoull(end + 1, &end, 16);
	return *end ? (struct sn_run_key){ 0 } : key;
}
