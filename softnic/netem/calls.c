#include "softnic/netem/calls.h"

#include <string.h>

enum {
	MAX_ERRNO = 255
};

const char *sn_call_failure_add(struct sn_call_failure *failure, const char *name)
{
	if (strcmp(name, "REG_MR") != 0)
		return "a rule whose verb is reg_mr";
	failure->calls[0] |= 1U << SN_CALL_REG_MR;
	return NULL;
}

const char *sn_call_failure_set_errno(struct sn_call_failure *failure, const char *name)
{
	for (failure->err = 1; failure->err <= MAX_ERRNO; failure->err++)
		if (strerrorname_np(failure->err) && !strcmp(strerrorname_np(failure->err), name))
			return NULL;
	return "a rule whose errno is a name such as ENOMEM, EINVAL or EIO";
}
