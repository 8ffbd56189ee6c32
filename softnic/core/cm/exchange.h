/*
 * What the connection manager's files share: sending and resending messages, and changing an id's
 * state. The caller of every function holds the NIC's lock.
 */
#ifndef SOFTNIC_CORE_CM_EXCHANGE_H
#define SOFTNIC_CORE_CM_EXCHANGE_H

#include "softnic/core/cm/address.h"

/* A correct peer may be slow, but a wait of this length looks like a hang and gets a warning. */
#define SN_CM_WARNING_NS (10 * SN_SECOND_NS)

/* As in Linux, an answer may take 4.3 s, with 15 retries, and an MRA grants 69 s more. */
enum {
	SN_CM_RESPONSE_TIMEOUT = 20,
	SN_CM_MAX_RETRIES = 15,
	SN_CM_MRA_TIMEOUT = 24,
};

/* Log that the librdmacm function @call does not fit the state of @id, and return EINVAL. */
int sn_cm_refuse_state(const struct sn_cm_id *id, const char *call);

/* Do the work of sn_cm_bind(), and name @call in the explanation of a failure. */
int sn_cm_bind_for_call(struct sn_cm_id *id, struct sn_cm_address address, const char *call);

/*
 * Set *@path and *@route to lead from the GID @src to @dst, with the traffic class @tos. Returns 0,
 * ENODEV if @src is not in @gids, or an errno of sn_route_to_ip(). A failure has its cause in
 * @why.
 */
int sn_cm_find_path(const struct sn_gid_table *gids, const struct in6_addr *src,
		    const struct in6_addr *dst, uint8_t tos, struct ibv_ah_attr *path,
		    struct sn_route *route, struct sn_why *why);

/*
 * On InfiniBand, make the path of @id lead to the port that has @gid, if both that port and the
 * peer of @id are on this host.
 */
void sn_cm_set_ib_peer(struct sn_cm_id *id, const struct in6_addr *gid);

/* Give @message to the link once, for QP1 at the end of @route. The link may drop it. */
void sn_cm_send(struct sn_nic *nic, const struct sn_route *route,
		const struct sn_cm_message *message);

/*
 * Send @message once to the peer of @id, and flush the link. The message has left when this
 * returns, unless an injected fault delays it. Do not call this while the NIC is handling a packet.
 */
void sn_cm_send_and_flush(struct sn_cm_id *id, const struct sn_cm_message *message);

/* Return a message of @kind with the communication IDs, transaction and service ID of @id. */
struct sn_cm_message sn_cm_new_message(const struct sn_cm_id *id, enum sn_cm_kind kind);

/* Set the @kind of @message and the IDs that it takes from @id. Its other fields do not change. */
void sn_cm_set_header(const struct sn_cm_id *id, struct sn_cm_message *message,
		      enum sn_cm_kind kind);

/*
 * Put @id in @state, stop any resending, and store the teardown MADs of that state in the registry.
 * SN_CM_TIMEWAIT also starts the timer that ends it.
 */
void sn_cm_set_state(struct sn_cm_id *id, enum sn_cm_state state);

/*
 * Put @id in @state as sn_cm_set_state() does, and send @message as sn_cm_send_and_flush() does. If
 * @state waits for an answer, the message is resent until one comes or the retries run out.
 */
void sn_cm_send_and_set_state(struct sn_cm_id *id, const struct sn_cm_message *message,
			      enum sn_cm_state state);

/* The peer of @id has sent an MRA. Put the next resend off by the exponent @timeout. */
void sn_cm_extend_timeout(struct sn_cm_id *id, unsigned int timeout);

/*
 * Set *@message to the rejection, DREQ or DREP that the peer must get if @id ends in its present
 * state. Returns false if the peer needs no message.
 */
bool sn_cm_teardown_message(const struct sn_cm_id *id, struct sn_cm_message *message);

/*
 * Raise ADDR_RESOLVED if the path of @id, which is in SN_CM_ADDR_QUERY, is up, or ADDR_ERROR if its
 * time is over. Otherwise start its timer for the next try.
 */
void sn_cm_continue_address_query(struct sn_cm_id *id);

/* Raise DISCONNECTED with @status, unless @id has already had that event. */
void sn_cm_report_disconnect(struct sn_cm_id *id, int status);

/* Raise an event of @id that carries no fields of a message. */
static inline void sn_cm_raise_event(struct sn_cm_id *id, enum sn_cm_event_type type, int status)
{
	id->ops->event(id, type, status, NULL);
}

#endif
