#include <ucm/api/ucm.h>

#include "tests/interop/hooks/library.h"

static _Atomic uintptr_t watched;

static void on_unmapped(ucm_event_type_t type, ucm_event_t *event, void *arg)
{
	(void)type;
	(void)arg;
	if (watched - (uintptr_t)event->vm_unmapped.address < event->vm_unmapped.size)
		watched = 0;
}

void library_start(void)
{
	assert_int_equal(ucm_set_event_handler(UCM_EVENT_VM_UNMAPPED, 1000, on_unmapped, NULL),
			 UCS_OK);
}

bool library_notices(void (*release)(void *addr, size_t len_bytes), uint8_t *addr, size_t len_bytes)
{
	watched = (uintptr_t)addr;
	release(addr, len_bytes);
	return !watched;
}
