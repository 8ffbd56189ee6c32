#include "verbs_provider/handles.h"

#include <errno.h>
#include <stdlib.h>

enum {
	MIN_CAPACITY = 64
};

int sn_handles_reserve(struct sn_handles *handles)
{
	if (handles->returned_count || handles->issued < handles->capacity)
		return 0;

	uint32_t capacity = handles->capacity ? 2 * handles->capacity : MIN_CAPACITY;
	uint32_t *returned = reallocarray(handles->returned, capacity, sizeof(*returned));

	if (!returned)
		return ENOMEM;
	handles->returned = returned;
	handles->capacity = capacity;
	return 0;
}

uint32_t sn_handles_get(struct sn_handles *handles)
{
	return handles->returned_count ? handles->returned[--handles->returned_count]
				       : handles->issued++;
}

void sn_handles_put(struct sn_handles *handles, uint32_t handle)
{
	handles->returned[handles->returned_count++] = handle;
}

void sn_handles_free(struct sn_handles *handles)
{
	free(handles->returned);
}
