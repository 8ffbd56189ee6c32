/* Opening the device, and agreeing with the peer on what both devices can do. */
#include "tests/harness/client_server/side.h"

#include <endian.h>
#include <string.h>
#include <sys/param.h>

#include "tests/harness/verbs/deadline.h"
#include "tests/harness/verbs/fail.h"

enum {
	MAX_READ_DEPTH = 16,
	/* A wait may last this long, and longer for large messages. */
	BASE_TIMEOUT_MS = 60000,
	SLOWEST_BYTES_PER_MS = 4096,
};

static void read_gid(struct side *side)
{
	struct ibv_gid_entry entry;
	int error =
		ibv_query_gid_ex(side->context, DEVICE_PORT, side->options.gid_index, &entry, 0);

	if (error)
		test_fail("no GID at index %u: %s", side->options.gid_index, strerror(error));
	side->gid = entry.gid;
	side->is_roce_v2 = entry.gid_type == IBV_GID_TYPE_ROCE_V2;
}

static void agree_on_options(const struct side *side)
{
	oob_agree(&side->oob, "-s", side->options.size_bytes);
	oob_agree(&side->oob, "-m", side->options.mtu_bytes);
	oob_agree(&side->oob, "--seed", side->options.seed);
}

static void swap_addresses(struct side *side, const struct ibv_port_attr *port)
{
	const struct oob *oob = &side->oob;

	side->peer_lid = oob_swap(oob, port->lid);
	side->peer_gid.global.subnet_prefix =
		htobe64(oob_swap(oob, be64toh(side->gid.global.subnet_prefix)));
	side->peer_gid.global.interface_id =
		htobe64(oob_swap(oob, be64toh(side->gid.global.interface_id)));
}

static void agree_on_port_limits(struct side *side, const struct ibv_port_attr *port)
{
	uint32_t active_mtu_bytes = oob_min(&side->oob, 128U << port->active_mtu);
	uint32_t max_message_bytes = oob_min(&side->oob, port->max_msg_sz);

	if (side->options.mtu_bytes > active_mtu_bytes)
		test_fail("-m is above the smaller active MTU, %u", active_mtu_bytes);
	if (side->options.size_bytes > max_message_bytes)
		test_fail("-s is above the longest message that both ports take, %u",
			  max_message_bytes);
	side->mtu_bytes = side->options.mtu_bytes ? side->options.mtu_bytes : active_mtu_bytes;
}

static void agree_on_device_limits(struct side *side)
{
	const struct oob *oob = &side->oob;
	struct ibv_device_attr device;
	int read_depth;

	must_succeed("ibv_query_device", ibv_query_device(side->context, &device));
	read_depth = MIN(device.max_qp_rd_atom, device.max_qp_init_rd_atom);
	side->max_sge = oob_min(oob, MIN(device.max_sge, SIDE_MAX_SGE));
	side->max_read_sge = oob_min(oob, MIN((uint32_t)device.max_sge_rd, side->max_sge));
	side->read_depth = oob_min(oob, MIN(read_depth, MAX_READ_DEPTH));
	side->has_atomics = oob_min(oob, device.atomic_cap != IBV_ATOMIC_NONE);
	side->access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ |
		       (side->has_atomics ? IBV_ACCESS_REMOTE_ATOMIC : 0);
}

struct side side_open(const struct options *options)
{
	struct side side = { .options = *options, .context = open_device(options->device) };
	struct ibv_port_attr port;

	deadline_set_default(BASE_TIMEOUT_MS + options->size_bytes / SLOWEST_BYTES_PER_MS);
	side.pd = must_exist("ibv_alloc_pd", ibv_alloc_pd(side.context));
	must_succeed("ibv_query_port", ibv_query_port(side.context, DEVICE_PORT, &port));
	read_gid(&side);

	side.oob = oob_open(options->host, options->tcp_port);
	agree_on_options(&side);
	swap_addresses(&side, &port);
	agree_on_port_limits(&side, &port);
	agree_on_device_limits(&side);
	return side;
}

void side_close(struct side *side)
{
	must_succeed("ibv_dealloc_pd", ibv_dealloc_pd(side->pd));
	must_succeed("ibv_close_device", ibv_close_device(side->context));
	oob_close(&side->oob);
}

bool side_is_client(const struct side *side)
{
	return side->options.host != NULL;
}

struct ibv_ah_attr side_path_to_peer(const struct side *side)
{
	return path_to_gid(side->options.gid_index, side->peer_gid, side->peer_lid);
}
