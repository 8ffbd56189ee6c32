/* What the files of the connection manager share: sending, resending, and changing state. */
#ifndef SOFTNIC_CORE_CM_EXCHANGE_H
#define SOFTNIC_CORE_CM_EXCHANGE_H

#include "softnic/core/cm/id.h"

/* A peer may be slow and still correct. One this slow looks to its user like a hang. */
#define SN_CM_WARNING_NS (10 * SN_SECOND_NS)

/* Linux's choices: 4.3 s for an answer, 15 retries, and 69 s more after an MRA. */
enum {
	SN_CM_RESPONSE_TIMEOUT = 20,
	SN_CM_MAX_RETRIES = 15,
	SN_CM_MRA_TIMEOUT = 24,
};

struct sn_cm_address_text {
	char text[INET6_ADDRSTRLEN + sizeof(" port 65535")];
};

struct sn_cm_address_text sn_cm_address_text(const struct sn_cm_address *address);

/* Explain that @call does not fit the id's state, and return EINVAL. */
int sn_cm_refuse_state(const struct sn_cm_id *id, const char *call);

/* The way from the GID @src to @dst. Returns 0, or an errno with the cause. */
int sn_cm_find_path(const struct sn_gid_table *gids, const struct in6_addr *src,
		    const struct in6_addr *dst, uint8_t tos, struct ibv_ah_attr *path,
		    struct sn_route *route, struct sn_why *why);

/* Send once. The link may lose it. */
void sn_cm_send(struct sn_nic *nic, const struct sn_route *route,
		const struct sn_cm_message *message);

/* The same, but it has left on return, unless a fault delays it. Not while a packet is taken in. */
void sn_cm_send_at_once(struct sn_cm_id *id, const struct sn_cm_message *message);

/* A message of @kind with the id's IDs and transaction. */
struct sn_cm_message sn_cm_message_of(const struct sn_cm_id *id, enum sn_cm_kind kind);

/* Enter @state, which ends any resending, and leave the fitting farewell in the registry. */
void sn_cm_enter(struct sn_cm_id *id, enum sn_cm_state state);

/* Enter @state and send @message at once; again and again, if that state waits for an answer. */
void sn_cm_send_and_enter(struct sn_cm_id *id, const struct sn_cm_message *message,
			  enum sn_cm_state state);

/* The peer has asked for more time. */
void sn_cm_wait_longer(struct sn_cm_id *id, unsigned int timeout);

/* What to tell the peer if the id ended now. Returns false if there is nothing. */
bool sn_cm_teardown_message(const struct sn_cm_id *id, struct sn_cm_message *message);

void sn_cm_report_disconnect(struct sn_cm_id *id, int status);

static inline void sn_cm_raise(struct sn_cm_id *id, enum sn_cm_event_type type, int status)
{
	id->owner->event(id, type, status, NULL);
}

#endif
