#include "verbs_provider/resources.h"

#include <errno.h>
#include <netlink/attr.h>
#include <netlink/msg.h>
#include <rdma/rdma_netlink.h>
#include <stdlib.h>

#include "softnic/host/status_client.h"
#include "softnic/os/report.h"
#include "verbs_provider/ops.h"
#include "verbs_provider/ucma/convert.h"

enum {
	/* A reader's buffer may have only one page. */
	MESSAGE_BYTES = 4096,
	MAX_ENTRY_BYTES = 512,
	PORT = 1
};

/* These are the values of the kernel's enum rdma_cm_state. */
enum {
	KERNEL_CM_IDLE = 0,
	KERNEL_CM_ADDR_QUERY = 1,
	KERNEL_CM_ADDR_RESOLVED = 2,
	KERNEL_CM_ROUTE_RESOLVED = 4,
	KERNEL_CM_CONNECT = 5,
	KERNEL_CM_DISCONNECT = 6,
	KERNEL_CM_ADDR_BOUND = 7,
	KERNEL_CM_LISTEN = 8
};

/* The kinds of the summary, in the kernel's order. */
static const char *const kind_names[] = { "pd", "cq", "qp", "cm_id", "mr", "ctx", "srq" };

/* An answer in the making. Each of its messages has one table, with as many entries as fit. */
struct listing {
	const struct sn_netlink_answer *answer;
	const struct list_kind *kind;
	struct nl_msg *message;
	struct nlattr *table;
	uint64_t counts[SN_ARRAY_SIZE(kind_names)];
};

struct list_kind {
	int command, table_attribute;
	void (*add_device)(struct listing *listing, struct sn_process_status *status, pid_t pid);
};

static void begin_message(struct listing *listing)
{
	const struct nlmsghdr *start = listing->answer->start;

	memcpy(nlmsg_hdr(listing->message), start, start->nlmsg_len);
	listing->table = nla_nest_start(listing->message, listing->kind->table_attribute);
}

static void end_message(struct listing *listing)
{
	nla_nest_end(listing->message, listing->table);
	listing->answer->queue(listing->answer->context, nlmsg_hdr(listing->message));
}

/* Start the entry of an object of the process @pid. The caller's attributes are sure to fit. */
static struct nlattr *begin_entry(struct listing *listing, int attribute, pid_t pid)
{
	if (nlmsg_hdr(listing->message)->nlmsg_len > MESSAGE_BYTES - MAX_ENTRY_BYTES) {
		end_message(listing);
		begin_message(listing);
	}

	struct nlattr *entry = nla_nest_start(listing->message, attribute);

	nla_put_u32(listing->message, RDMA_NLDEV_ATTR_RES_PID, pid);
	return entry;
}

static void add_qps(struct listing *listing, struct sn_process_status *status, pid_t pid)
{
	struct nl_msg *message = listing->message;

	for (const struct sn_qp_status *qp = status->qps; qp < status->qps + status->qp_count;
	     qp++) {
		struct nlattr *entry = begin_entry(listing, RDMA_NLDEV_ATTR_RES_QP_ENTRY, pid);

		nla_put_u32(message, RDMA_NLDEV_ATTR_PORT_INDEX, PORT);
		nla_put_u32(message, RDMA_NLDEV_ATTR_RES_LQPN, qp->qpn);
		nla_put_u8(message, RDMA_NLDEV_ATTR_RES_TYPE, qp->type);
		nla_put_u8(message, RDMA_NLDEV_ATTR_RES_STATE, qp->state);
		nla_put_u32(message, RDMA_NLDEV_ATTR_RES_SQ_PSN, qp->next_psn);
		if (qp->type == IBV_QPT_RC || qp->type == IBV_QPT_UC) {
			nla_put_u32(message, RDMA_NLDEV_ATTR_RES_RQPN, qp->peer_qpn);
			nla_put_u32(message, RDMA_NLDEV_ATTR_RES_RQ_PSN, qp->expected_psn);
		}
		nla_nest_end(message, entry);
	}
}

static uint8_t kernel_cm_state(enum sn_cm_state state)
{
	static const uint8_t before_connecting[SN_CM_REQ_SENT] = {
		[SN_CM_IDLE] = KERNEL_CM_IDLE,
		[SN_CM_BOUND] = KERNEL_CM_ADDR_BOUND,
		[SN_CM_LISTENING] = KERNEL_CM_LISTEN,
		[SN_CM_ADDR_QUERY] = KERNEL_CM_ADDR_QUERY,
		[SN_CM_ADDR_RESOLVED] = KERNEL_CM_ADDR_RESOLVED,
		[SN_CM_ROUTE_RESOLVED] = KERNEL_CM_ROUTE_RESOLVED,
	};

	if (state < SN_CM_REQ_SENT)
		return before_connecting[state];
	return state < SN_CM_DREQ_RECEIVED ? KERNEL_CM_CONNECT : KERNEL_CM_DISCONNECT;
}

static void put_address(struct nl_msg *message, int attribute, const struct sn_cm_address *address)
{
	struct sockaddr_in6 converted = sn_ucma_write_address(address);
	struct sockaddr_storage storage = { 0 };

	memcpy(&storage, &converted, sizeof(converted));
	if (address->family)
		nla_put(message, attribute, sizeof(storage), &storage);
}

/* An id that has no address yet belongs to no device. */
static void add_cm_ids(struct listing *listing, struct sn_process_status *status, pid_t pid)
{
	const struct sn_cm_id_status *ids = sn_snapshot_cm_ids(status);
	struct nl_msg *message = listing->message;

	for (const struct sn_cm_id_status *id = ids; id < ids + status->cm_id_count; id++) {
		if (id->state == SN_CM_IDLE)
			continue;

		struct nlattr *entry = begin_entry(listing, RDMA_NLDEV_ATTR_RES_CM_ID_ENTRY, pid);

		nla_put_u32(message, RDMA_NLDEV_ATTR_PORT_INDEX, PORT);
		nla_put_u32(message, RDMA_NLDEV_ATTR_RES_CM_IDN, id->local_id);
		nla_put_u32(message, RDMA_NLDEV_ATTR_RES_PS, id->space);
		nla_put_u8(message, RDMA_NLDEV_ATTR_RES_STATE, kernel_cm_state(id->state));
		if (id->qpn) {
			nla_put_u32(message, RDMA_NLDEV_ATTR_RES_LQPN, id->qpn);
			nla_put_u8(message, RDMA_NLDEV_ATTR_RES_TYPE,
				   id->space == SN_SPACE_TCP ? IBV_QPT_RC : IBV_QPT_UD);
		}
		put_address(message, RDMA_NLDEV_ATTR_RES_SRC_ADDR, &id->src);
		put_address(message, RDMA_NLDEV_ATTR_RES_DST_ADDR, &id->dst);
		nla_nest_end(message, entry);
	}
}

/* The kernel shows an MR's keys only to an administrator. */
static void add_mrs(struct listing *listing, struct sn_process_status *status, pid_t pid)
{
	for (uint32_t i = 0; i < status->mr_count; i++) {
		struct nlattr *entry = begin_entry(listing, RDMA_NLDEV_ATTR_RES_MR_ENTRY, pid);

		nla_put_u64(listing->message, RDMA_NLDEV_ATTR_RES_MRLEN,
			    sn_snapshot_mrs(status)[i].len_bytes);
		nla_nest_end(listing->message, entry);
	}
}

static void add_counts(struct listing *listing, struct sn_process_status *status, pid_t pid)
{
	uint32_t cm_id_count = 0;

	(void)pid;
	for (uint32_t i = 0; i < status->cm_id_count; i++)
		cm_id_count += sn_snapshot_cm_ids(status)[i].state != SN_CM_IDLE;

	const uint32_t counts[SN_ARRAY_SIZE(kind_names)] = {
		status->pd_count, status->cq_count,	 status->qp_count, cm_id_count,
		status->mr_count, status->context_count, status->srq_count
	};

	for (size_t i = 0; i < SN_ARRAY_SIZE(counts); i++)
		listing->counts[i] += counts[i];
}

static void put_counts(struct listing *listing)
{
	struct nl_msg *message = listing->message;

	for (size_t i = 0; i < SN_ARRAY_SIZE(kind_names); i++) {
		struct nlattr *entry = nla_nest_start(message, RDMA_NLDEV_ATTR_RES_SUMMARY_ENTRY);

		nla_put_string(message, RDMA_NLDEV_ATTR_RES_SUMMARY_ENTRY_NAME, kind_names[i]);
		nla_put_u64(message, RDMA_NLDEV_ATTR_RES_SUMMARY_ENTRY_CURR, listing->counts[i]);
		nla_nest_end(message, entry);
	}
}

/* Add the objects of the device at @source. Returns 0, or an errno that ends the listing. */
static int add_device(struct listing *listing, const struct sn_status_socket *source,
		      int *timeout_ms)
{
	int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	struct sn_process_status *status = NULL;
	pid_t pid = 0;

	if (fd < 0)
		return errno;

	int err = sn_status_connect(fd, &source->name, source->uid, &pid);

	if (!err)
		err = sn_status_receive(fd, timeout_ms, &status);
	sn_close(&fd);
	if (status && status->named_port == sn_settings_port(&sn_config.settings))
		listing->kind->add_device(listing, status, pid);
	free(status);
	if ((err == ETIMEDOUT || err == EPROTO) &&
	    sn_settings_verbosity(&sn_config.settings) != SN_QUIET)
		sn_report(sn_config.settings.log,
			  "the resources of process %d are left out, because it %s", pid,
			  err == EPROTO ? "runs another version of softnic"
					: "does not answer; it may be stopped");
	return err == ENOMEM ? err : 0;
}

static int add_devices(struct listing *listing, unsigned int index)
{
	struct sn_status_socket *sockets;
	size_t count;
	int timeout_ms = SN_STATUS_TIMEOUT_MS, err = sn_status_find_sockets(&sockets, &count);

	for (size_t i = 0; !err && i < count; i++)
		if (sockets[i].device_index == index)
			err = add_device(listing, &sockets[i], &timeout_ms);
	free(sockets);
	return err;
}

/*
 * Return the kind that @start answers, or NULL. Only the summary is not a dump. The rdma tool asks
 * for a dump if its request for a single object fails.
 */
static const struct list_kind *find_kind(const struct nlmsghdr *start)
{
	static const struct list_kind kinds[] = {
		{ RDMA_NLDEV_CMD_RES_GET, RDMA_NLDEV_ATTR_RES_SUMMARY, add_counts },
		{ RDMA_NLDEV_CMD_RES_QP_GET, RDMA_NLDEV_ATTR_RES_QP, add_qps },
		{ RDMA_NLDEV_CMD_RES_CM_ID_GET, RDMA_NLDEV_ATTR_RES_CM_ID, add_cm_ids },
		{ RDMA_NLDEV_CMD_RES_MR_GET, RDMA_NLDEV_ATTR_RES_MR, add_mrs },
	};

	for (const struct list_kind *kind = kinds; kind < kinds + SN_ARRAY_SIZE(kinds); kind++)
		if (kind->command == RDMA_NL_GET_OP(start->nlmsg_type) &&
		    (kind->command == RDMA_NLDEV_CMD_RES_GET || start->nlmsg_flags & NLM_F_MULTI))
			return kind;
	return NULL;
}

int sn_resources_answer(unsigned int index, const struct sn_netlink_answer *answer)
{
	struct listing listing = { .answer = answer, .kind = find_kind(answer->start) };

	if (!listing.kind)
		return EOPNOTSUPP;
	listing.message = nlmsg_alloc_size(MESSAGE_BYTES);
	if (!listing.message)
		return ENOMEM;
	begin_message(&listing);

	int err = add_devices(&listing, index);

	if (listing.kind->command == RDMA_NLDEV_CMD_RES_GET)
		put_counts(&listing);
	/* libnl drops an empty table, and the rdma tool refuses a message without one. */
	if (!err &&
	    (char *)nlmsg_tail(nlmsg_hdr(listing.message)) > (char *)nla_data(listing.table))
		end_message(&listing);
	nlmsg_free(listing.message);
	return err;
}
