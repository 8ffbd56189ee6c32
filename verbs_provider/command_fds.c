#include "verbs_provider/command_fds.h"

#include <stdatomic.h>

#include "softnic/os/descriptors.h"
#include "softnic/os/owner.h"
#include "softnic/util/util.h"

static atomic_bool is_command[SN_MAX_FD];
static atomic_uint commands_below;

void sn_command_fds_add(int fd)
{
	if (fd < 0 || fd >= SN_MAX_FD)
		return;
	is_command[fd] = true;
	sn_raise_to(&commands_below, fd + 1);
}

void sn_command_fds_remove(unsigned int first, unsigned int last)
{
	for (unsigned int fd = first; fd <= last && fd < commands_below; fd++)
		if (is_command[fd] && sn_is_owner())
			is_command[fd] = false;
}

bool sn_is_command_fd(int fd)
{
	return (unsigned int)fd < commands_below && is_command[fd];
}
