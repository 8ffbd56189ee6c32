/*
 * Who has made a call. libibverbs and librdmacm make calls of their own inside those of the
 * program, and a rule's nth= must not count them. Only the stack tells the two kinds apart.
 */
#ifndef VERBS_PROVIDER_CALLER_H
#define VERBS_PROVIDER_CALLER_H

#include "softnic/netem/calls.h"

/* A zeroed struct stands for a call that the program has made straight into softnic. */
struct sn_caller {
	unsigned int library_frames; /* how many frames of the stack are in the two libraries */
	bool is_librdmacm;	     /* the outermost of these frames is librdmacm's */
	bool is_named;		     /* it is that of an exported function */
	bool is_reentered;	     /* that function is on the stack twice */
	enum sn_call call;	     /* the call of that function, or SN_CALLS */
};

/*
 * Inspect this thread's stack. That takes the dynamic linker's lock, under which a library's
 * constructor may call verbs, so the caller holds no lock of softnic's. This keeps errno.
 */
struct sn_caller sn_caller_find(void);

/* Return whether rules count @call when it comes from @caller. */
bool sn_caller_counts(const struct sn_caller *caller, enum sn_call call);

#endif
