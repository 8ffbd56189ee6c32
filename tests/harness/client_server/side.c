/* Opening the device and settling with the peer what both can do. */
#include "tests/harness/client_server/side.h"

#include <endian.h>
#include <string.h>
#include <sys/param.h>

#include "tests/harness/verbs/deadline.h"
#include "tests/harness/verbs/fail.h"

enum {
	MAX_READ_DEPTH = 16,
	HOP_LIMIT = 64,
};

static struct ibv_context *open_device(const char *name)
{
	struct ibv_device **list = must_exist("ibv_get_device_list", ibv_get_device_list(NULL));
	struct ibv_device **device = list;
	struct ibv_context *context;

	while (*device && name && strcmp(ibv_get_device_name(*device), name) != 0)
		device++;
	if (!*device)
		fail("found no RDMA device%s%s", name ? " named " : "", name ? name : "");
	context = must_exist("ibv_open_device", ibv_open_device(*device));
	ibv_free_device_list(list);
	return context;
}

static void read_gid(struct link *link)
{
	struct ibv_gid_entry entry;
	int error = ibv_query_gid_ex(link->context, LINK_PORT, link->options.gid_index, &entry, 0);

	if (error)
		fail("no GID at index %u: %s", link->options.gid_index, strerror(error));
	link->gid = entry.gid;
	link->is_roce_v2 = entry.gid_type == IBV_GID_TYPE_ROCE_V2;
}

static void agree_on_options(const struct link *link)
{
	channel_agree(&link->channel, "-s", link->options.size_bytes);
	channel_agree(&link->channel, "-m", link->options.mtu_bytes);
	channel_agree(&link->channel, "--seed", link->options.seed);
}

static void swap_addresses(struct link *link, const struct ibv_port_attr *port)
{
	const struct channel *channel = &link->channel;

	link->peer_lid = channel_swap(channel, port->lid);
	link->peer_gid.global.subnet_prefix =
		htobe64(channel_swap(channel, be64toh(link->gid.global.subnet_prefix)));
	link->peer_gid.global.interface_id =
		htobe64(channel_swap(channel, be64toh(link->gid.global.interface_id)));
}

static void agree_on_port_limits(struct link *link, const struct ibv_port_attr *port)
{
	uint32_t active_mtu_bytes = channel_min(&link->channel, 128U << port->active_mtu);
	uint32_t max_message_bytes = channel_min(&link->channel, port->max_msg_sz);

	if (link->options.mtu_bytes > active_mtu_bytes)
		fail("-m is above the smaller active MTU, %u", active_mtu_bytes);
	if (link->options.size_bytes > max_message_bytes)
		fail("-s is above the longest message that both ports take, %u", max_message_bytes);
	link->mtu_bytes = link->options.mtu_bytes ? link->options.mtu_bytes : active_mtu_bytes;
}

static void agree_on_device_limits(struct link *link)
{
	const struct channel *channel = &link->channel;
	struct ibv_device_attr device;
	int read_depth;

	must_succeed("ibv_query_device", ibv_query_device(link->context, &device));
	read_depth = MIN(device.max_qp_rd_atom, device.max_qp_init_rd_atom);
	link->max_sge = channel_min(channel, MIN(device.max_sge, LINK_MAX_SGE));
	link->max_read_sge = channel_min(channel, MIN((uint32_t)device.max_sge_rd, link->max_sge));
	link->read_depth = channel_min(channel, MIN(read_depth, MAX_READ_DEPTH));
	link->has_atomics = channel_min(channel, device.atomic_cap != IBV_ATOMIC_NONE);
}

struct link link_open(const struct options *options)
{
	struct link link = { .options = *options, .context = open_device(options->device) };
	struct ibv_port_attr port;

	deadline_allow_for(options->size_bytes);
	link.pd = must_exist("ibv_alloc_pd", ibv_alloc_pd(link.context));
	must_succeed("ibv_query_port", ibv_query_port(link.context, LINK_PORT, &port));
	read_gid(&link);

	link.channel = channel_open(options->host, options->tcp_port);
	agree_on_options(&link);
	swap_addresses(&link, &port);
	agree_on_port_limits(&link, &port);
	agree_on_device_limits(&link);
	return link;
}

void link_close(struct link *link)
{
	must_succeed("ibv_dealloc_pd", ibv_dealloc_pd(link->pd));
	must_succeed("ibv_close_device", ibv_close_device(link->context));
	channel_close(&link->channel);
}

bool link_is_client(const struct link *link)
{
	return link->options.host != NULL;
}

struct ibv_ah_attr link_path_to_peer(const struct link *link)
{
	return (struct ibv_ah_attr){
		.grh.dgid = link->peer_gid,
		.grh.sgid_index = link->options.gid_index,
		.grh.hop_limit = HOP_LIMIT,
		.dlid = link->peer_lid,
		.is_global = 1,
		.port_num = LINK_PORT,
	};
}
