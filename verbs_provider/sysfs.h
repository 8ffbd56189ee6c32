/* The device's files in sysfs, where libibverbs reads its GIDs and P_Keys. None is ever on disk. */
#ifndef VERBS_PROVIDER_SYSFS_H
#define VERBS_PROVIDER_SYSFS_H

/* struct sn_provider's open_attribute. */
int sn_sysfs_open(const char *path, int flags);

#endif
