#include "softnic/netem/work_requests.h"

#include <string.h>

const char *sn_work_request_failure_set_status(struct sn_work_request_failure *failure,
					       const char *name)
{
	failure->status = IBV_WC_REM_ACCESS_ERR;
	return strcmp(name, "REM_ACCESS_ERR") ? "a rule whose status is REM_ACCESS_ERR" : NULL;
}

const char *sn_work_request_failure_add_kind(struct sn_work_request_failure *failure,
					     const char *name)
{
	failure->kinds |= 1;
	return strcmp(name, "WRITE") ? "a rule whose opcode is write" : NULL;
}
