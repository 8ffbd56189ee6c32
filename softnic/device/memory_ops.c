#include "softnic/device/memory_ops.h"

#include "softnic/os/disk_files.h"
#include "softnic/os/guard.h"
#include "softnic/os/pin.h"
#include "softnic/os/syscall.h"

static size_t page_bytes(void)
{
	return sn_page_bytes;
}

const struct sn_memory_ops sn_process_memory = {
	.page_bytes = page_bytes,
	.prepare = sn_guard_install,
	.populate = sn_pages_populate,
	.maps_disk_file = sn_pages_map_disk_file,
	.pin = sn_pin_create,
	.unpin = sn_pin_destroy,
	.access = sn_pin_access,
};
