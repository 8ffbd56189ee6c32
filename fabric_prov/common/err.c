/* The libfabric error code and the sentence for each enum sf_err. */
#include "fabric_prov/common/err.h"

#include <rdma/fi_errno.h>

static const struct {
	int error;
	const char *text;
} errors[SF_ERR_COUNT] = {
	[SF_OK] = { 0, "success" },
	[SF_TRUNCATED] = { FI_ETRUNC, "the message is longer than the receive buffer" },
	[SF_CANCELED] = { FI_ECANCELED, "the operation was canceled" },
	[SF_NO_MESSAGE] = { FI_ENOMSG, "no message that has arrived matches" },
	[SF_BAD_KEY] = { FI_EKEYREJECTED, "the target has no memory region with this key" },
	[SF_BAD_RANGE] = { FI_EACCES, "the range lies outside the target's memory region" },
	[SF_BAD_ACCESS] = { FI_EACCES, "the target's region or endpoint forbids this access" },
	[SF_BAD_CONTEXT] = { FI_EADDRNOTAVAIL,
			     "the peer has no open receive context of this index" },
	[SF_NO_ANSWER] = { FI_EHOSTUNREACH, "the peer did not answer the request to connect" },
	[SF_PEER_LOST] = { FI_ECONNABORTED, "the peer stopped answering; it may have died" },
	[SF_PEER_CLOSED] = { FI_ECONNRESET, "the peer closed its endpoint" },
	[SF_BAD_PACKET] = { FI_EIO, "the peer sent a packet that breaks the protocol" },
	[SF_NO_MEMORY] = { FI_ENOMEM, "the provider ran out of memory" },
	[SF_DEVICE_ERROR] = { FI_EIO, "a verbs request failed; FI_LOG_LEVEL=warn says how" },
	[SF_INTERRUPTED] = { FI_EIO, "the QP failed before the request was complete" },
	[SF_BAD_VERSION] = { FI_ENOPROTOOPT,
			     "the peer speaks another version of the provider's protocol; run the "
			     "same release of softnic at both ends" },
	[SF_REFUSED] = { FI_ECONNREFUSED,
			 "the peer rejected the connection, or nothing listens at its address" },
	[SF_UNKNOWN_SOURCE] = { FI_EADDRNOTAVAIL, "the data has arrived, and its sender is not in "
						  "the address vector" },
	[SF_SOCKET_ERROR] = { FI_EIO, "a call on the TCP socket for connection requests failed" },
};

int sf_err_to_errno(enum sf_err err)
{
	return errors[err].error;
}

const char *sf_err_text(int err)
{
	return err >= 0 && err < SF_ERR_COUNT ? errors[err].text : "unknown error";
}
