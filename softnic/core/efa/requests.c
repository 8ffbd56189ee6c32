/* EFA's requests from their post to their completion, and the paths that they take. */
#include <errno.h>
#include <stdlib.h>

#include "softnic/core/efa/diagnosis.h"
#include "softnic/core/efa/path.h"
#include "softnic/core/objects/completion.h"
#include "softnic/core/objects/drain.h"
#include "softnic/core/objects/injection.h"
#include "softnic/core/objects/operation.h"
#include "softnic/core/objects/payload.h"
#include "softnic/util/random.h"

enum {
	MAX_KEPT_PATHS = 256
};

/*
 * The shares of the requests that are reordered by default, in parts per million. AWS promises no
 * order on UD either, but UCX's UD transport drops each early packet, and waits for a resend.
 */
enum {
	MILLION = 1000000,
	SRD_REORDER_PPM = 125000,
	UD_REORDER_PPM = 100
};

int sn_srd_init(struct sn_qp *qp)
{
	struct sn_srd *srd = calloc(1, sizeof(*srd) + qp->sq.depth * sizeof(srd->requests[0]));

	if (!srd)
		return ENOMEM;
	sn_list_init(&srd->busy_paths);
	sn_list_init(&srd->idle_paths);
	sn_list_init(&srd->ready_paths);
	sn_list_init(&srd->free_requests);
	sn_list_init(&srd->failing);
	for (uint32_t i = 0; i < qp->sq.depth; i++) {
		srd->requests[i].wqe = sn_wq_at(&qp->sq, i);
		sn_list_init(&srd->requests[i].node);
		sn_list_append(&srd->free_requests, &srd->requests[i].node);
	}
	/*
	 * Sending a chunk takes more than a nanosecond, so an earlier QP with this number used only
	 * lower sequence numbers.
	 */
	srd->chunk_count = qp->nic->now_ns;
	srd->random = qp->nic->seed;
	qp->transport_state = srd;
	return 0;
}

static void free_idlest_path(struct sn_srd *srd)
{
	struct sn_srd_path *path = sn_container_of(srd->idle_paths.next, struct sn_srd_path, node);

	sn_list_remove(&path->node);
	sn_list_remove(&path->ready_node);
	sn_addr_map_remove(&srd->paths, &path->entry);
	free(path);
}

void sn_srd_free(struct sn_qp *qp)
{
	while (!sn_list_is_empty(&sn_srd_of(qp)->idle_paths))
		free_idlest_path(sn_srd_of(qp));
	sn_addr_map_free(&sn_srd_of(qp)->paths);
	free(sn_srd_of(qp));
	qp->transport_state = NULL;
}

/* Return the path to @qpn at the end of @route, which may be new, or NULL without memory. */
static struct sn_srd_path *path_to(struct sn_srd *srd, const struct sn_route *route, uint32_t qpn)
{
	struct sn_addr_entry *entry = sn_addr_map_get(&srd->paths, &route->dst, qpn);

	if (entry)
		return sn_container_of(entry, struct sn_srd_path, entry);
	if (srd->paths.count >= MAX_KEPT_PATHS && !sn_list_is_empty(&srd->idle_paths))
		free_idlest_path(srd);

	struct sn_srd_path *path = malloc(sizeof(*path));

	if (!path)
		return NULL;
	*path = (struct sn_srd_path){ .entry = { .addr = route->dst, .number = qpn },
				      .route = *route,
				      .qpn = qpn };
	path->congestion = sn_congestion_start(SN_SRD_MIN_CWND, SN_SRD_MAX_CWND, SN_SRD_MAX_CWND);
	sn_list_init(&path->node);
	sn_list_init(&path->ready_node);
	sn_list_init(&path->waiting);
	sn_list_init(&path->delayed);
	sn_list_init(&path->rnr_waiting);
	if (!sn_addr_map_put(&srd->paths, &path->entry))
		return path;
	free(path);
	return NULL;
}

static void move_path(struct sn_srd_path *path, struct sn_list *list)
{
	sn_list_remove(&path->node);
	sn_list_append(list, &path->node);
}

enum ibv_wc_status sn_srd_wc_status(enum sn_srd_outcome outcome)
{
	static const enum ibv_wc_status statuses[] = {
		[SN_SRD_FLUSHED] = IBV_WC_WR_FLUSH_ERR,
		[SN_SRD_INTERNAL_ERROR] = IBV_WC_LOC_QP_OP_ERR,
		[SN_SRD_BAD_AH] = IBV_WC_LOC_QP_OP_ERR,
		[SN_SRD_BAD_LKEY] = IBV_WC_LOC_PROT_ERR,
		[SN_SRD_TOO_LONG] = IBV_WC_LOC_LEN_ERR,
		[SN_SRD_BAD_RKEY] = IBV_WC_REM_ACCESS_ERR,
		[SN_SRD_ABORTED] = IBV_WC_REM_ABORT_ERR,
		[SN_SRD_BAD_QPN] = IBV_WC_REM_INV_RD_REQ_ERR,
		[SN_SRD_RNR] = IBV_WC_RNR_RETRY_EXC_ERR,
		[SN_SRD_RECEIVE_TOO_SHORT] = IBV_WC_REM_INV_REQ_ERR,
		[SN_SRD_BAD_STATUS] = IBV_WC_BAD_RESP_ERR,
		[SN_SRD_UNRESPONSIVE] = IBV_WC_RESP_TIMEOUT_ERR,
		[SN_SRD_UNKNOWN_PEER] = IBV_WC_REM_OP_ERR,
		[SN_SRD_UNREACHABLE] = IBV_WC_RESP_TIMEOUT_ERR,
	};

	return statuses[outcome];
}

/* Free @request, which has no open chunk. Its path stays, so the caller may go on using it. */
static void free_request(struct sn_srd *srd, struct sn_srd_request *request)
{
	struct sn_srd_path *path = request->path;

	srd->begun_count -= request->has_begun;
	sn_list_remove(&request->node);
	*request = (struct sn_srd_request){ .wqe = request->wqe };
	sn_list_init(&request->node);
	sn_list_prepend(&srd->free_requests, &request->node);
	if (path && !--path->request_count)
		move_path(path, &srd->idle_paths);
}

static void complete_request(struct sn_qp *qp, struct sn_srd_request *request,
			     enum sn_srd_outcome outcome)
{
	const struct sn_send_wqe *wqe = request->wqe;
	/* EFA's library reports every operation but a WRITE as a SEND. */
	bool is_write = sn_operations[wqe->opcode].wc_opcode == IBV_WC_RDMA_WRITE;

	if (qp->nic->check)
		qp->nic->check_ops->send_ended(qp, wqe, !outcome);
	sn_complete_any_send(
		qp, &(struct ibv_wc){ .wr_id = wqe->wr_id,
				      .status = sn_srd_wc_status(outcome),
				      .vendor_err = outcome,
				      .opcode = is_write ? IBV_WC_RDMA_WRITE : IBV_WC_SEND });
	free_request(sn_srd_of(qp), request);
	if (sn_qp_state(qp) == IBV_QPS_SQD)
		sn_drain_update(qp);
}

static bool check_length(const struct sn_qp *qp, const struct sn_send_wqe *wqe, struct sn_why *why)
{
	const struct sn_profile *profile = qp->nic->profile;

	if (sn_operation_is_rdma(wqe->opcode))
		return wqe->len_bytes <= profile->max_rdma_bytes ||
		       sn_because(why, "the limit is max_rdma_size, %u bytes",
				  profile->max_rdma_bytes);
	return wqe->len_bytes <= profile->max_message_bytes ||
	       sn_because(why,
			  "the limit is max_msg_sz, %u bytes, as the device does not split a SEND "
			  "into packets",
			  profile->max_message_bytes);
}

/* Fail the request that has an injected local error, if no earlier request is left. */
static void fail_injected_if_due(struct sn_qp *qp)
{
	struct sn_srd *srd = sn_srd_of(qp);
	struct sn_why why;

	if (sn_list_is_empty(&srd->failing) || !sn_list_is_empty(&srd->busy_paths))
		return;

	struct sn_srd_request *request = sn_srd_request_at(srd->failing.next);

	sn_why_set(&why, SN_INJECTED_BY, srd->failing_source);
	sn_srd_fail_locally(qp, request, request->outcome, why.text);
}

static void add_to_failing(struct sn_qp *qp, struct sn_srd_request *request)
{
	sn_list_remove(&request->node);
	sn_list_append(&sn_srd_of(qp)->failing, &request->node);
	fail_injected_if_due(qp);
}

/* Return the first outcome for which EFA's library reports @status, which must have one. */
static enum sn_srd_outcome outcome_of_status(enum ibv_wc_status status)
{
	enum sn_srd_outcome outcome = SN_SRD_FLUSHED;

	while (outcome < SN_SRD_UNREACHABLE && sn_srd_wc_status(outcome) != status)
		outcome++;
	return outcome;
}

/* Returns whether a rule has made @request fail, now or later. It then sends nothing to @peer. */
static SN_COLD bool apply_fault_rules(struct sn_qp *qp, struct sn_srd_request *request,
				      const struct in6_addr *peer)
{
	struct sn_injection injection = sn_injection_for_send(qp, request->wqe, peer);

	if (!injection.status)
		return false;
	request->outcome = outcome_of_status(injection.status);
	if (request->outcome <= SN_SRD_TOO_LONG) {
		sn_srd_of(qp)->failing_source = injection.source;
		add_to_failing(qp, request);
	} else {
		sn_srd_explain_injected_error(qp, request, request->outcome, injection.source);
		complete_request(qp, request, request->outcome);
	}
	return true;
}

static uint32_t reorder_ppm(const struct sn_qp *qp)
{
	if (qp->nic->has_efa_reorder)
		return qp->nic->efa_reorder_ppm;
	return qp->transport->is_reliable ? SRD_REORDER_PPM : UD_REORDER_PPM;
}

void sn_srd_post(struct sn_qp *qp, const struct sn_posting *posting)
{
	struct sn_srd *srd = sn_srd_of(qp);
	struct sn_srd_request *request = sn_srd_request_at(srd->free_requests.next);
	struct sn_why why;

	sn_qp_fill_send_wqe(qp, request->wqe, posting);
	sn_qp_commit_send_wqe(qp, request->wqe, posting);
	if (!sn_qp_is_sending(qp)) {
		complete_request(qp, request, SN_SRD_FLUSHED);
		return;
	}
	if (!sn_list_is_empty(&srd->failing)) {
		add_to_failing(qp, request);
		return;
	}
	if (posting->ah->pd != qp->pd) {
		sn_srd_fail_locally(qp, request, SN_SRD_BAD_AH,
				    "its AH is in another PD than the QP");
		return;
	}
	if (!check_length(qp, request->wqe, &why)) {
		sn_srd_fail_locally(qp, request, SN_SRD_TOO_LONG, why.text);
		return;
	}
	if (qp->nic->has_faults && apply_fault_rules(qp, request, &posting->ah->route.dst))
		return;

	struct sn_srd_path *path = path_to(srd, &posting->ah->route, posting->qpn & SN_24_BITS);

	if (!path) {
		sn_srd_fail_locally(qp, request, SN_SRD_INTERNAL_ERROR, "out of memory");
		return;
	}
	if (!qp->transport->is_reliable)
		sn_payload_copy_early(qp, request->wqe, request - srd->requests);
	qp->nic->has_local_posts |= path->route.is_on_host;
	request->path = path;
	request->qkey = posting->qkey;
	request->rand = sn_random_next(&srd->random);
	request->needs_delay = request->rand % MILLION < reorder_ppm(qp);
	sn_list_remove(&request->node);
	sn_list_append(&path->waiting, &request->node);
	if (!path->request_count++)
		move_path(path, &srd->busy_paths);
	sn_srd_wake_path(qp, path);
}

static void free_slot(struct sn_srd_chunk *chunk)
{
	struct sn_srd_path *path = chunk->request->path;
	uint32_t bit = 1U << chunk->seq % SN_SRD_SLOTS;

	path->open_slots &= ~bit;
	path->sending_slots &= ~bit;
	path->congestion.inflight_bytes -= sn_srd_chunk_cost(chunk);
	chunk->request->open_chunks--;
	chunk->request = NULL;
}

void sn_srd_close_chunk(struct sn_qp *qp, struct sn_srd_chunk *chunk, enum sn_srd_outcome outcome)
{
	struct sn_srd_request *request = chunk->request;

	free_slot(chunk);
	if (outcome && !request->outcome) {
		request->outcome = outcome;
		sn_list_remove(&request->node);
	}
	if (request->open_chunks)
		return;
	if (qp->nic->totals && !request->outcome && request->is_all_begun)
		sn_totals_add_as_requester(qp, request->wqe, request->path->qpn);
	if (request->outcome || request->is_all_begun)
		complete_request(qp, request, request->outcome);
	else
		sn_list_prepend(&request->path->waiting, &request->node);
	fail_injected_if_due(qp);
}

/* Take every request of @path out of its slots and lists, and put it in @all. */
static void detach_requests(struct sn_srd_path *path, struct sn_list *all)
{
	sn_srd_requeue(path, &path->delayed);
	sn_srd_requeue(path, &path->rnr_waiting);
	while (path->open_slots) {
		struct sn_srd_chunk *chunk = &path->slots[__builtin_ctz(path->open_slots)];

		sn_list_remove(&chunk->request->node);
		sn_list_append(all, &chunk->request->node);
		free_slot(chunk);
	}
	sn_list_for_each(node, &path->waiting) {
		sn_list_remove(node);
		sn_list_append(all, node);
	}
}

void sn_srd_fail_path(struct sn_qp *qp, struct sn_srd_path *path, enum sn_srd_outcome outcome)
{
	struct sn_list all;

	sn_list_init(&all);
	detach_requests(path, &all);
	while (!sn_list_is_empty(&all))
		complete_request(qp, sn_srd_request_at(all.next), outcome);
	fail_injected_if_due(qp);
}

static void detach_all_requests(struct sn_qp *qp, struct sn_list *all)
{
	sn_list_init(all);
	sn_list_for_each(node, &sn_srd_of(qp)->busy_paths)
		detach_requests(sn_container_of(node, struct sn_srd_path, node), all);
	sn_list_for_each(node, &sn_srd_of(qp)->failing) {
		sn_list_remove(node);
		sn_list_append(all, node);
	}
}

void sn_srd_flush(struct sn_qp *qp)
{
	struct sn_list all;

	detach_all_requests(qp, &all);
	while (!sn_list_is_empty(&all))
		complete_request(qp, sn_srd_request_at(all.next), SN_SRD_FLUSHED);
}

void sn_srd_reset(struct sn_qp *qp)
{
	struct sn_list all;

	detach_all_requests(qp, &all);
	while (!sn_list_is_empty(&all))
		free_request(sn_srd_of(qp), sn_srd_request_at(all.next));
}

void sn_srd_fail_locally(struct sn_qp *qp, struct sn_srd_request *request,
			 enum sn_srd_outcome outcome, const char *cause)
{
	struct sn_list all;

	sn_srd_explain_local_error(qp, request, outcome, cause);
	qp->attr.qp_state = IBV_QPS_SQE;
	detach_all_requests(qp, &all);
	complete_request(qp, request, outcome);
	while (!sn_list_is_empty(&all))
		complete_request(qp, sn_srd_request_at(all.next), SN_SRD_FLUSHED);
}

bool sn_srd_is_busy(const struct sn_qp *qp)
{
	return sn_srd_of(qp)->begun_count;
}
