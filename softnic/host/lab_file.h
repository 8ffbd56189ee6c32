/* A file in a lab's folder that the processes of all its hosts map. It starts zeroed. */
#ifndef SOFTNIC_HOST_LAB_FILE_H
#define SOFTNIC_HOST_LAB_FILE_H

#include <stddef.h>

#include "softnic/host/names.h"

/* The ports of --network, as netem/switch_table.h lays them out. */
#define SN_LAB_PORTS_FILE SN_LAB_FOLDER "/ports"

enum {
	/* This is enough for several addresses on each rail of the largest lab. */
	SN_LAB_PORTS_BYTES = 1 << 20
};

/* Create the file @path with @len_bytes, for every user. Returns 0 or an errno. */
int sn_lab_file_create(const char *path, size_t len_bytes);

#endif
