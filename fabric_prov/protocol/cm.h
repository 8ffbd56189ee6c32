/*
 * The connection of an FI_EP_MSG endpoint. A request and its answer travel over TCP and exchange
 * the names, and the link then connects the peer like any other. The socket stays open, so that
 * each side learns at once when the other's process ends. The caller of each function holds the
 * domain's lock.
 */
#ifndef FABRIC_PROV_PROTOCOL_CM_H
#define FABRIC_PROV_PROTOCOL_CM_H

#include "fabric_prov/common/cm_message.h"
#include "fabric_prov/protocol/protocol.h"

enum sf_cm_state {
	SF_CM_IDLE,
	SF_CM_REQUESTED,  /* The endpoint was opened for a request, and has not accepted it. */
	SF_CM_REQUESTING, /* fi_connect() waits for the answer. */
	SF_CM_ACCEPTED,	  /* The link is connecting the peer. */
	SF_CM_CONNECTED,
	SF_CM_ENDED,
};

struct sf_cm {
	struct sf_ep *ep;
	enum sf_cm_state state;
	uint32_t addr_format;
	uint32_t id; /* The endpoint's name on its shared link has this id. */
	struct sf_watch socket;
	struct sf_name remote; /* This is the socket address of the other end. */
	struct sf_cm_message request;
	struct sf_cm_reader reader; /* It gets the request or the answer that the peer sends. */
	uint64_t deadline_ns;
	struct sf_peer *peer;
};

/*
 * Implement fi_connect() for @cm, whose socket is bound, with @len bytes of connection data.
 * Returns 0, and an event follows; or returns a negative error.
 */
int sf_cm_connect(struct sf_cm *cm, const struct sf_name *service_addr, const void *data,
		  size_t len);

/* Implement fi_accept(). Returns 0, and an event follows; or returns a negative error. */
int sf_cm_accept(struct sf_cm *cm, const void *data, size_t len);

/* Implement fi_shutdown(). The function releases the domain's lock while it sleeps. */
void sf_cm_shut_down(struct sf_cm *cm);

/* Report FI_CONNECTED, unless that has been done. The link has connected the peer. */
void sf_cm_report_connected(struct sf_cm *cm);

/* End the connection if its peer has failed, or if connecting has timed out at @now_ns. */
void sf_cm_run_timers(struct sf_cm *cm, uint64_t now_ns);

/* Close the socket of @cm, if it has one. */
void sf_cm_close_socket(struct sf_cm *cm);

#endif
