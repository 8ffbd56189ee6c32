/* The devices' files in sysfs. The preload serves them from here, and in a lab softnic-sysfs also
 * writes them out. */
#ifndef VERBS_PROVIDER_SYSFS_H
#define VERBS_PROVIDER_SYSFS_H

#include "verbs_provider/entry.h"

/* Return the tree of all devices, which the first call builds. sn_config must have been loaded. */
const struct sn_tree *sn_sysfs_tree(void);

#endif
