#include "verbs_provider/port_tables.h"

#include <stdlib.h>
#include <string.h>

#include "softnic/device/interfaces.h"
#include "verbs_provider/context.h"
#include "verbs_provider/entry.h"

#define DEVICE_PATH_PREFIX SN_SYSFS_CLASS "/" SN_DEVICE_PREFIX
#define GIDS_IN_USE "the port has GIDs 0 to %u, which `ibv_devinfo -v` lists"

struct query {
	unsigned int device_index;
	long port;
	long index;
	bool is_gid; /* or else a P_Key */
};

static bool parse_query(const char *path, struct query *query)
{
	char *rest;

	if (strncmp(path, DEVICE_PATH_PREFIX, strlen(DEVICE_PATH_PREFIX)) != 0)
		return false;
	query->device_index = strtoul(path + strlen(DEVICE_PATH_PREFIX), &rest, 10);
	if (strncmp(rest, "/ports/", strlen("/ports/")) != 0)
		return false;
	query->port = strtol(rest + strlen("/ports/"), &rest, 10);
	query->is_gid = !strncmp(rest, "/gids/", strlen("/gids/"));
	if (!query->is_gid && strncmp(rest, "/pkeys/", strlen("/pkeys/")) != 0)
		return false;

	const char *name = strchr(rest + 1, '/') + 1;

	query->index = strtol(name, &rest, 10);
	return rest != name && !rest[0];
}

/* Correct programs read one index after another, up to the table's end or the first failure. */
static bool continues_scan(const struct sn_device *device, long index)
{
	return index > 0 && index <= SN_MAX_GID_INDEXES && device->was_gid_queried[index - 1];
}

static void explain_gid(struct sn_device *device, long index)
{
	struct sn_nic *nic = &device->nic;
	unsigned int table_size = nic->profile->port.gid_table_len;
	unsigned int last_used = sn_min(sn_interfaces_gid_count(device->config), table_size) - 1;
	bool is_in_table = index >= 0 && index < table_size;

	/* An interface may lack its address for a while, which is no mistake of the program. */
	if (!sn_gids_is_used(nic->gids, 0))
		return;
	if (continues_scan(device, index) || (is_in_table && index <= last_used))
		sn_log_drop_held(nic->subject.log, SN_TOPIC_GID, 0);
	else if (is_in_table)
		sn_log_hold(
			nic->subject.log, SN_TOPIC_GID, 0,
			"ibv_query_gid: index %ld is not in use, so its GID is zero; " GIDS_IN_USE,
			index, last_used);
	else
		sn_log_warn(nic, "ibv_query_gid: index is %ld; " GIDS_IN_USE, index, last_used);
	if (is_in_table)
		device->was_gid_queried[index] = true;
}

static void explain_query(struct sn_device *device, const void *arg)
{
	const struct query *query = arg;
	struct sn_nic *nic = &device->nic;

	sn_device_follow_interfaces(device);
	if (query->port != 1)
		sn_log_warn(nic, "%s: port_num is %ld; the only port is 1",
			    query->is_gid ? "ibv_query_gid" : "ibv_query_pkey", query->port);
	else if (query->is_gid)
		explain_gid(device, query->index);
	/* ibv_get_pkey_index() reads until it fails, just after the table's end. */
	else if (query->index >= 0 && query->index <= sn_profile_pkey_count(nic->profile))
		return;
	else if (sn_profile_is_ib(nic->profile))
		sn_log_warn(nic, "ibv_query_pkey: index is %ld; the table has %d entries",
			    query->index, SN_MAX_PKEYS);
	else
		sn_log_warn(nic, "ibv_query_pkey: index is %ld; the only P_Key is at 0",
			    query->index);
}

struct check {
	enum sn_call call;
	struct sn_caller caller;
	int *err;
};

static void check_query(struct sn_device *device, const void *arg)
{
	const struct check *check = arg;

	*check->err = sn_call_check_from(device, check->call, &check->caller);
}

int sn_port_table_on_open(const char *path)
{
	int saved_errno = errno;
	struct query query;
	int err = 0;

	if (parse_query(path, &query)) {
		sn_context_with_device(query.device_index, explain_query, &query);
		if (sn_process_rules_have(SN_FAULT_FAIL_CALL))
			sn_context_with_device(query.device_index, check_query,
					       &(struct check){ query.is_gid ? SN_CALL_QUERY_GID
									     : SN_CALL_QUERY_PKEY,
								sn_caller_find(), &err });
	}
	errno = saved_errno;
	return err;
}
