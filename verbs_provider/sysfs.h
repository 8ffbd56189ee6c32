/* The devices' files in sysfs. None of them is ever on disk: the preload serves them from here. */
#ifndef VERBS_PROVIDER_SYSFS_H
#define VERBS_PROVIDER_SYSFS_H

#include "verbs_provider/entry.h"

/* Return the tree of all devices, which the first call builds. sn_config must have been loaded. */
const struct sn_tree *sn_sysfs_tree(void);

#endif
