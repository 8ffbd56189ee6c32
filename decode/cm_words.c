/* CM messages in words. */
#include <inttypes.h>

#include "decode/words.h"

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

static void describe_private_data(struct dec_words *words, const struct sn_cm_message *message)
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
	dec_append(words, ", private data %s", is_text ? "\"" : "");
	for (uint32_t i = 0; i < shown_bytes; i++) {
		bool plain = data[i] >= ' ' && data[i] <= '~' && data[i] != '"' && data[i] != '\\';

		dec_append(words, !is_text ? "%02x" : plain ? "%c" : "\\x%02x", data[i]);
	}
	dec_append(words, "%s%s", is_text ? "\"" : "", shown_bytes < len_bytes ? "..." : "");
}

static void describe_service(struct dec_words *words, const struct sn_cm_message *message)
{
	if (dec_cm_has_port(message))
		dec_append(words, " port %u", (uint16_t)message->service_id);
	else
		dec_append(words, " service ID 0x%" PRIx64, message->service_id);
}

static void describe_offer(struct dec_words *words, const struct sn_cm_message *message)
{
	dec_append(words, " QP 0x%" PRIx64 ", starting PSN 0x%" PRIx64, message->qpn, message->psn);
	if (message->kind == SN_CM_REQ)
		dec_append(words, ", MTU %u, timeout %" PRIu64 ", retry_cnt %" PRIu64,
			   128U << message->mtu, message->ack_timeout, message->retry_count);
	dec_append(words,
		   ", rnr_retry %" PRIu64 ", read depth %" PRIu64 " out and %" PRIu64 " in%s",
		   message->rnr_retry_count, message->initiator_depth, message->responder_resources,
		   message->srq ? ", SRQ" : "");
}

static void describe_meaning(struct dec_words *words, const struct sn_cm_message *message)
{
	switch (message->kind) {
	case SN_CM_REQ:
		dec_append(words, "connect to");
		describe_service(words, message);
		dec_append(words, " with");
		describe_offer(words, message);
		break;
	case SN_CM_REP:
		dec_append(words, "accepted with");
		describe_offer(words, message);
		break;
	case SN_CM_MRA:
		dec_append(words, "received; the answer may take %s",
			   dec_duration(INT64_C(4096) << message->local_timeout).text);
		break;
	case SN_CM_RTU:
		dec_append(words, "ready to use");
		break;
	case SN_CM_DREQ:
		dec_append(words, "disconnect from QP 0x%" PRIx64, message->qpn);
		break;
	case SN_CM_DREP:
		dec_append(words, "disconnected");
		break;
	case SN_CM_SIDR_REQ:
		dec_append(words, "which QP serves");
		describe_service(words, message);
		break;
	case SN_CM_SIDR_REP:
	case SN_CM_REJ:
		if (message->kind == SN_CM_REJ || message->reason)
			dec_append(words, "rejected with reason %" PRIu64 ", %s", message->reason,
				   dec_rejection_name(message->kind, message->reason));
		else
			dec_append(words, "QP 0x%" PRIx64 " does, with Q_Key 0x%" PRIx64,
				   message->qpn, message->qkey);
	}
}

void dec_describe_talk(struct dec_words *words, struct dec_story *story,
		       const struct dec_seen *seen)
{
	struct sn_cm_message message;
	uint32_t captured_bytes = dec_story_talk(story, seen, &message);

	dec_append(words, "CM %s", sn_cm_kind_name(message.kind));
	if (captured_bytes < SN_MAD_BYTES - message.private_bytes) {
		dec_append(words, ", cut by the snap length");
		return;
	}
	dec_append(words, ": ");
	describe_meaning(words, &message);
	describe_private_data(words, &message);
}
