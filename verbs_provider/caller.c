#include "verbs_provider/caller.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <string.h>

#include "softnic/os/libc_state.h"

/* This is more than the frames of softnic, a sanitizer and both libraries together. */
enum {
	MAX_FRAMES = 32
};

static bool is_in_library(const Dl_info *frame, const char *library)
{
	return !strncmp(basename(frame->dli_fname), library, strlen(library));
}

struct sn_caller sn_caller_find(void)
{
	struct sn_call_guard guard = sn_call_guard_begin();
	struct sn_caller caller = { 0 };
	void *return_addrs[MAX_FRAMES];
	const void *functions[MAX_FRAMES];
	int count = backtrace(return_addrs, MAX_FRAMES);

	for (int i = 0; i < count; i++) {
		Dl_info frame;

		if (!dladdr((char *)return_addrs[i] - 1, &frame) ||
		    !(is_in_library(&frame, "libibverbs") || is_in_library(&frame, "librdmacm")))
			continue;
		caller.is_librdmacm = is_in_library(&frame, "librdmacm");
		caller.is_named = frame.dli_sname;
		caller.call = frame.dli_sname ? sn_call_of_function(frame.dli_sname) : SN_CALLS;
		caller.is_reentered = false;
		for (unsigned int inner = 0; inner < caller.library_frames; inner++)
			caller.is_reentered |= functions[inner] == frame.dli_saddr;
		functions[caller.library_frames++] = frame.dli_saddr;
	}
	sn_call_guard_end(guard);
	return caller;
}

bool sn_caller_counts(const struct sn_caller *caller, enum sn_call call)
{
	enum sn_call_counting counting = sn_call_traits[call].counting;

	if (counting == SN_COUNT_ALWAYS)
		return true;
	/* The first rdma_create_event_channel() makes another channel, to probe the kernel. */
	if (caller->is_named)
		return caller->call == call && !caller->is_reentered;
	if (counting == SN_COUNT_IF_ON_STACK)
		return false;
	/* The program's function has left the stack by a tail call, if it was ever there. */
	return !caller->is_librdmacm || caller->library_frames == 1;
}
