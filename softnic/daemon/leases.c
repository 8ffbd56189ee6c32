#include "softnic/daemon/leases.h"

#include <errno.h>
#include <string.h>

#include "softnic/host/host_counters.h"

void sn_leases_reclaim(struct sn_server *server, uint32_t qpn_block)
{
	sn_host_counters_retire(server->reuseport.host_shm, qpn_block);
	/*
	 * The block is freed last, so that if this daemon is killed here the next one cleans up
	 * again.
	 */
	sn_forwarder_disconnect(&server->forwarder, qpn_block);
	sn_reuseport_reclaim(&server->reuseport, qpn_block);
}

void sn_leases_reclaim_unconnected(struct sn_server *server)
{
	struct sn_reuseport *reuseport = &server->reuseport;
	bool connected[SN_QPN_BLOCKS] = { false };

	for (size_t i = SN_FIRST_CLIENT_AT; i < server->polled_count; i++)
		connected[server->roles[i].qpn_block] = true;
	server->has_unconnected_blocks = false;
	for (uint32_t qpn_block = SN_FIRST_QPN_BLOCK; qpn_block <= SN_LAST_QPN_BLOCK; qpn_block++) {
		if (!reuseport->host_shm->blocks[qpn_block].socket_index || connected[qpn_block])
			continue;
		if (sn_host_shm_is_block_locked(reuseport->host_shm_fd, qpn_block))
			server->has_unconnected_blocks = true;
		else
			sn_leases_reclaim(server, qpn_block);
	}
}

static bool is_in_use(const struct sn_reuseport *reuseport)
{
	for (uint32_t qpn_block = SN_FIRST_QPN_BLOCK; qpn_block <= SN_LAST_QPN_BLOCK; qpn_block++)
		if (reuseport->host_shm->blocks[qpn_block].socket_index)
			return true;
	return false;
}

int sn_leases_open_port(struct sn_server *server, const struct sn_hello *hello, struct sn_why *why)
{
	int err = sn_reuseport_create(&server->reuseport, server->named_port,
				      !hello->needs_named_port, why);

	if (!err)
		memcpy(sn_server_lasting_state(server), &server->lasting, sizeof(server->lasting));
	return err;
}

void sn_leases_close_port(struct sn_server *server)
{
	memcpy(&server->lasting, sn_server_lasting_state(server), sizeof(server->lasting));
	server->forwarder.waiting_count = 0;
	sn_teardown_clear(&server->forwarder.teardown);
	sn_reuseport_close(&server->reuseport);
}

int sn_leases_grant(struct sn_server *server, const struct sn_hello *hello,
		    struct sn_hello_reply *reply, int *udp_fd)
{
	struct sn_reuseport *reuseport = &server->reuseport;

	if (reuseport->socket_count) {
		sn_leases_reclaim_unconnected(server);
		/* Give up an unused private port, because the named one may have become free. */
		if (reuseport->port != server->named_port && !is_in_use(reuseport))
			sn_leases_close_port(server);
	}

	int err = reuseport->socket_count ? 0 : sn_leases_open_port(server, hello, &reply->why);

	if (err)
		return err;
	if (hello->needs_named_port && reuseport->port != server->named_port) {
		sn_why_set(&reply->why,
			   "UDP port %u was taken when your other softnic programs started, so "
			   "they are on a private one; free the port and let those programs end, "
			   "or choose another --port for every peer",
			   server->named_port);
		return EADDRINUSE;
	}
	return sn_reuseport_grant(reuseport, hello, &reply->qpn_block, udp_fd, &reply->why);
}

int sn_leases_confirm(struct sn_server *server, const struct sn_hello *hello,
		      struct sn_hello_reply *reply)
{
	struct sn_reuseport *reuseport = &server->reuseport;

	if (!reuseport->socket_count || hello->held_block > SN_LAST_QPN_BLOCK ||
	    !reuseport->host_shm->blocks[hello->held_block].socket_index ||
	    !sn_host_shm_is_block_locked(reuseport->host_shm_fd, hello->held_block)) {
		sn_why_set(&reply->why, "the new host daemon does not know this process");
		return EINVAL;
	}
	reply->qpn_block = hello->held_block;
	server->has_unconnected_blocks = true;
	/* A dead daemon's clients bring the secrets of their runs back. */
	sn_runs_add(&server->runs, hello->run_secret);
	server->has_had_run |= hello->run_secret != 0;
	return 0;
}
