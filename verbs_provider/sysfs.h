/* What the device has in sysfs. None of it is ever on disk: the preload serves it from here. */
#ifndef VERBS_PROVIDER_SYSFS_H
#define VERBS_PROVIDER_SYSFS_H

#include "verbs_provider/entry.h"

/* The host must have been loaded. */
const struct sn_tree *sn_sysfs_tree(void);

#endif
