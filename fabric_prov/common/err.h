/*
 * The reasons for which an operation fails. The numbers appear in a completion's prov_errno and in
 * DONE packets, so they must not change.
 */
#ifndef FABRIC_PROV_COMMON_ERR_H
#define FABRIC_PROV_COMMON_ERR_H

enum sf_err {
	SF_OK,
	SF_TRUNCATED,
	SF_CANCELED,
	SF_NO_MESSAGE,
	SF_BAD_KEY,
	SF_BAD_RANGE,
	SF_BAD_ACCESS,
	SF_BAD_CONTEXT,
	SF_NO_ANSWER,
	SF_PEER_LOST,
	SF_PEER_CLOSED,
	SF_BAD_PACKET,
	SF_NO_MEMORY,
	SF_DEVICE_ERROR,
	SF_INTERRUPTED, /* The link could not finish a work request, but may recover. */
	SF_BAD_VERSION,
	SF_REFUSED,
	SF_UNKNOWN_SOURCE,
	SF_SOCKET_ERROR,
	SF_ERR_COUNT
};

/* Return the positive FI_E* code for @err, which must be below SF_ERR_COUNT. SF_OK gives 0. */
int sf_err_to_errno(enum sf_err err);

/* Return a static sentence that explains @err, or "unknown error" if it is out of range. */
const char *sf_err_text(int err);

#endif
