/*
 * Explanations and injected failures for ibv_query_gid() and ibv_query_pkey(). Those verbs call no
 * provider: libibverbs reads a file in sysfs, so the path that it opens is all that softnic sees.
 */
#ifndef VERBS_PROVIDER_PORT_TABLES_H
#define VERBS_PROVIDER_PORT_TABLES_H

/*
 * The program is opening @path. If that is a GID or a P_Key that a device lacks, log the cause,
 * provided that the process has a context on that device. The caller holds no lock. Returns 0,
 * or the errno of an injected failure. This keeps errno.
 */
int sn_port_table_on_open(const char *path);

#endif
