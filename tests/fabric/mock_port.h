/*
 * Verbs that give the provider a device with other traits than the real one has, and record the
 * paths that it asks for. A program that links this must export its symbols.
 */
#ifndef TESTS_FABRIC_MOCK_PORT_H
#define TESTS_FABRIC_MOCK_PORT_H

#include "tests/fabric/spy.h"

/* The provider reads the first five members when it scans the devices. */
extern struct mock {
	bool has_second_port; /* Port 2 is another name for port 1. */
	bool requires_grh;
	bool is_in_other_subnet; /* The GID of an InfiniBand port has another prefix. */
	bool starts_link_local;	 /* The first two GIDs are link-local. */
	uint32_t part_id;	 /* 0 leaves the device's own. */
	int prefetch_error;

	/* These count the address handles and the connected QPs. */
	atomic_size_t paths, global_paths;
	/* Each of these has the bit 1 << N set if some path or QP has had the value N. */
	atomic_uint ports, pkey_indexes, gid_indexes, service_levels;
	/* These are the OR and the inverted AND of the traffic classes of all paths. */
	atomic_uint class_ones, class_zeros;
} mock;

/* Forget the recorded paths. No endpoint may be open. */
void mock_forget_paths(void);

#endif
