/* Turns CM messages into text. */
#include <inttypes.h>

#include "decode/describe.h"

enum {
	SHOWN_PRIVATE_BYTES = 40,
};

const char *dec_rejection_name(enum sn_cm_kind kind, uint32_t reason)
{
	static const char *const statuses[] = {
		"success",	   "no such service", "refused by the program",
		"no QP available", "redirected",      "unsupported version"
	};
	static const char *const reasons[] = {
		[1] = "no QP available",
		[SN_REJ_NO_RESOURCES] = "no resources",
		[SN_REJ_TIMEOUT] = "timeout",
		[5] = "unsupported request",
		[6] = "invalid communication ID",
		[7] = "invalid communication instance",
		[SN_REJ_NO_SERVICE] = "invalid service ID",
		[SN_REJ_BAD_TRANSPORT] = "invalid transport type",
		[SN_REJ_STALE] = "stale connection",
		[SN_REJ_BAD_GID] = "invalid GID",
		[14] = "invalid service level",
		[15] = "invalid traffic class",
		[16] = "invalid hop limit",
		[17] = "invalid packet rate",
		[24] = "port and CM redirected",
		[25] = "port redirected",
		[SN_REJ_BAD_MTU] = "invalid path MTU",
		[27] = "too few responder resources",
		[SN_REJ_CONSUMER] = "consumer reject",
		[29] = "invalid RNR retry count",
		[30] = "duplicate communication ID",
		[31] = "unsupported class version",
		[32] = "invalid flow label",
		[SN_REJ_VENDOR_OPTION] = "vendor option not supported",
	};

	if (kind == SN_CM_SIDR_REP)
		return reason < SN_ARRAY_SIZE(statuses) ? statuses[reason] : "unknown";
	return reason < SN_ARRAY_SIZE(reasons) && reasons[reason] ? reasons[reason] : "unknown";
}

uint32_t dec_private_bytes(const struct sn_cm_message *message)
{
	uint32_t len_bytes = message->private_bytes;

	while (len_bytes && !message->private_data[len_bytes - 1])
		len_bytes--;
	return len_bytes;
}

static void describe_private_data(struct dec_strbuf *buf, const struct sn_cm_message *message)
{
	uint32_t len_bytes = dec_private_bytes(message), printable = 0;
	uint32_t shown_bytes = sn_min(len_bytes, SHOWN_PRIVATE_BYTES);
	const uint8_t *data = message->private_data;

	if (!len_bytes)
		return;
	for (uint32_t i = 0; i < shown_bytes; i++)
		printable += data[i] >= ' ' && data[i] <= '~';

	bool is_text = printable * 4 >= shown_bytes * 3;

	if (!is_text)
		shown_bytes = sn_min(len_bytes, SHOWN_PRIVATE_BYTES / 2);
	dec_append(buf, ", private data %s", is_text ? "\"" : "");
	for (uint32_t i = 0; i < shown_bytes; i++) {
		bool plain = data[i] >= ' ' && data[i] <= '~' && data[i] != '"' && data[i] != '\\';

		dec_append(buf, !is_text ? "%02x" : plain ? "%c" : "\\x%02x", data[i]);
	}
	dec_append(buf, "%s%s", is_text ? "\"" : "", shown_bytes < len_bytes ? "..." : "");
}

static void describe_service(struct dec_strbuf *buf, const struct sn_cm_message *message)
{
	if (dec_cm_has_port(message))
		dec_append(buf, " port %u", (uint16_t)message->service_id);
	else
		dec_append(buf, " service ID 0x%" PRIx64, message->service_id);
}

static void describe_qp_params(struct dec_strbuf *buf, const struct sn_cm_message *message)
{
	dec_append(buf, " QP 0x%" PRIx64 ", starting PSN 0x%" PRIx64, message->qpn, message->psn);
	if (message->kind == SN_CM_REQ)
		dec_append(buf, ", MTU %u, timeout %" PRIu64 ", retry_cnt %" PRIu64,
			   128U << message->mtu, message->ack_timeout, message->retry_count);
	dec_append(buf, ", rnr_retry %" PRIu64 ", read depth %" PRIu64 " out and %" PRIu64 " in%s",
		   message->rnr_retry_count, message->initiator_depth, message->responder_resources,
		   message->srq ? ", SRQ" : "");
}

static void describe_cm_fields(struct dec_strbuf *buf, const struct sn_cm_message *message)
{
	switch (message->kind) {
	case SN_CM_REQ:
		dec_append(buf, "connect to");
		describe_service(buf, message);
		dec_append(buf, " with");
		describe_qp_params(buf, message);
		break;
	case SN_CM_REP:
		dec_append(buf, "accepted with");
		describe_qp_params(buf, message);
		break;
	case SN_CM_MRA:
		dec_append(buf, "received; the answer may take %s",
			   dec_duration(INT64_C(4096) << message->local_timeout).text);
		break;
	case SN_CM_RTU:
		dec_append(buf, "ready to use");
		break;
	case SN_CM_DREQ:
		dec_append(buf, "disconnect from QP 0x%" PRIx64, message->qpn);
		break;
	case SN_CM_DREP:
		dec_append(buf, "disconnected");
		break;
	case SN_CM_SIDR_REQ:
		dec_append(buf, "which QP serves");
		describe_service(buf, message);
		break;
	case SN_CM_SIDR_REP:
	case SN_CM_REJ:
		if (message->kind == SN_CM_REJ || message->reason)
			dec_append(buf, "rejected with reason %" PRIu64 ", %s", message->reason,
				   dec_rejection_name(message->kind, message->reason));
		else
			dec_append(buf, "QP 0x%" PRIx64 " does, with Q_Key 0x%" PRIx64,
				   message->qpn, message->qkey);
	}
}

void dec_describe_cm(struct dec_strbuf *buf, struct dec_analysis *analysis,
		     const struct dec_packet *packet)
{
	struct sn_cm_message message;
	uint32_t captured_bytes = dec_cm_load(analysis, packet, &message);

	dec_append(buf, "CM %s", sn_cm_kind_name(message.kind));
	if (captured_bytes < SN_MAD_BYTES - message.private_bytes) {
		dec_append(buf, ", cut by the snap length");
		return;
	}
	dec_append(buf, ": ");
	describe_cm_fields(buf, &message);
	describe_private_data(buf, &message);
}
