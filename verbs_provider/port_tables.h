/*
 * Explanations for ibv_query_gid() and ibv_query_pkey(). No provider takes part in those verbs:
 * libibverbs reads a file in sysfs, so the path that it opens is all that we learn.
 */
#ifndef VERBS_PROVIDER_PORT_TABLES_H
#define VERBS_PROVIDER_PORT_TABLES_H

/* struct sn_tree's on_open. It says nothing in a process that has not opened the device. */
void sn_port_table_on_open(const char *path);

#endif
