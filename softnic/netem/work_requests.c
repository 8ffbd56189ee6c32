#include "softnic/netem/work_requests.h"

#include <string.h>

#include "softnic/core/objects/injection.h"
#include "softnic/core/objects/names.h"
#include "softnic/netem/faults.h"

#define STATUS_PREFIX "IBV_WC_"

/* Sets of work requests, with a bit for each enum sn_wr_kind. */
enum {
	SEND = 1 << SN_WR_SEND,
	WRITE_IMM = 1 << SN_WR_WRITE_IMM,
	WRITE = 1 << SN_WR_WRITE | WRITE_IMM,
	READ = 1 << SN_WR_READ,
	ATOMIC = 1 << SN_WR_ATOMIC,
	ATOMIC_WRITE = 1 << SN_WR_ATOMIC_WRITE,
	FLUSH = 1 << SN_WR_FLUSH,
	BIND_MW = 1 << SN_WR_BIND_MW,
	LOCAL_INV = 1 << SN_WR_LOCAL_INV,
	RECV = 1 << SN_WR_RECV,
	RECV_IMM = 1 << SN_WR_RECV_IMM,
	WITH_SGES = SEND | WRITE | READ | ATOMIC,
	ONE_SIDED = WRITE | READ | ATOMIC | ATOMIC_WRITE | FLUSH,
	MESSAGES = SEND | ONE_SIDED,
	SEND_QUEUE = MESSAGES | BIND_MW | LOCAL_INV,
	ALL = SEND_QUEUE | RECV | RECV_IMM
};

/* Sets of transports. */
enum {
	RC = 1 << 0,
	UC_UD = 1 << 1,
	SRD = 1 << 2,
	EFA_UD = 1 << 3,
	ANY = RC | UC_UD | SRD | EFA_UD
};

/* Which requests can end with each status. The statuses of RD, which no device has, are missing. */
static const struct status_scope {
	unsigned int kinds;
	unsigned int transports;
} scopes[] = {
	[IBV_WC_LOC_LEN_ERR] = { WITH_SGES | RECV, ANY },
	[IBV_WC_LOC_QP_OP_ERR] = { ALL, ANY },
	[IBV_WC_LOC_PROT_ERR] = { WITH_SGES | RECV, ANY },
	[IBV_WC_WR_FLUSH_ERR] = { ALL, ANY },
	[IBV_WC_MW_BIND_ERR] = { BIND_MW | LOCAL_INV, RC | UC_UD },
	[IBV_WC_BAD_RESP_ERR] = { MESSAGES, RC | SRD },
	[IBV_WC_LOC_ACCESS_ERR] = { RECV_IMM, RC },
	[IBV_WC_REM_INV_REQ_ERR] = { MESSAGES, RC | SRD },
	[IBV_WC_REM_ACCESS_ERR] = { ONE_SIDED, RC | SRD },
	[IBV_WC_REM_OP_ERR] = { MESSAGES, RC | SRD },
	[IBV_WC_RETRY_EXC_ERR] = { MESSAGES, RC },
	[IBV_WC_RNR_RETRY_EXC_ERR] = { SEND | WRITE_IMM, RC | SRD },
	[IBV_WC_REM_INV_RD_REQ_ERR] = { MESSAGES, SRD },
	[IBV_WC_REM_ABORT_ERR] = { MESSAGES, RC | SRD },
	[IBV_WC_FATAL_ERR] = { ALL, RC | UC_UD },
	[IBV_WC_RESP_TIMEOUT_ERR] = { MESSAGES, SRD },
	[IBV_WC_GENERAL_ERR] = { ALL, RC | UC_UD },
};

static const struct {
	const char *name;
	unsigned int kinds;
} opcodes[] = {
	{ "SEND", SEND },	    { "WRITE", WRITE },		 { "WRITE_IMM", WRITE_IMM },
	{ "READ", READ },	    { "ATOMIC", ATOMIC },	 { "BIND_MW", BIND_MW },
	{ "LOCAL_INV", LOCAL_INV }, { "RECV", RECV | RECV_IMM }, { "ATOMIC_WRITE", ATOMIC_WRITE },
	{ "FLUSH", FLUSH },
};

const char *sn_work_request_failure_set_status(struct sn_work_request_failure *failure,
					       const char *name)
{
	const size_t prefix_bytes = strlen(STATUS_PREFIX);

	if (!strncmp(name, STATUS_PREFIX, prefix_bytes))
		name += prefix_bytes;
	for (enum ibv_wc_status status = 0; status < SN_ARRAY_SIZE(scopes); status++) {
		if (scopes[status].kinds && !strcmp(name, sn_status_name(status) + prefix_bytes)) {
			failure->status = status;
			return NULL;
		}
	}
	return "a rule whose status is LOC_{LEN,QP_OP,PROT,ACCESS}_ERR, "
	       "REM_{ACCESS,INV_REQ,OP,ABORT,INV_RD_REQ}_ERR, RETRY_EXC_ERR, RNR_RETRY_EXC_ERR, "
	       "RESP_TIMEOUT_ERR, BAD_RESP_ERR, MW_BIND_ERR, WR_FLUSH_ERR, FATAL_ERR or "
	       "GENERAL_ERR";
}

static const char *describe_fitting_opcodes(enum ibv_wc_status status)
{
#define FITTING "a rule whose opcode can end with its status on hardware: "
	switch (scopes[status].kinds) {
	case ONE_SIDED:
		return FITTING "flush, atomic-write, write, write-imm, read or atomic";
	case SEND | WRITE_IMM:
		return FITTING "send or write-imm";
	case BIND_MW | LOCAL_INV:
		return FITTING "bind-mw or local-inv";
	case RECV_IMM:
		return FITTING "recv";
	case MESSAGES:
		return FITTING "send, flush, atomic-write, write, write-imm, read or atomic";
	default:
		return FITTING "send, write, write-imm, read, atomic or recv";
	}
}

const char *sn_work_request_failure_add_kind(struct sn_work_request_failure *failure,
					     const char *name)
{
	for (size_t i = 0; i < SN_ARRAY_SIZE(opcodes); i++) {
		if (strcmp(name, opcodes[i].name) != 0)
			continue;
		failure->kinds |= opcodes[i].kinds;
		return opcodes[i].kinds & scopes[failure->status].kinds
			       ? NULL
			       : describe_fitting_opcodes(failure->status);
	}
	return "a rule whose opcode is send, write, write-imm, read, flush, atomic-write, atomic, "
	       "bind-mw, "
	       "local-inv or recv, or several joined by +";
}

static unsigned int transport_bit(const struct sn_transport_ops *transport)
{
	if (transport->has_chunk_header)
		return transport->is_reliable ? SRD : EFA_UD;
	return transport->is_reliable ? RC : UC_UD;
}

/* Return whether the check that fails with @status is made for @request at all. */
static bool has_cause_for(const struct sn_work_request *request, enum ibv_wc_status status)
{
	bool is_srd = transport_bit(request->qp->transport) == SRD;

	switch (status) {
	case IBV_WC_LOC_PROT_ERR:
		return request->uses_lkey;
	case IBV_WC_LOC_LEN_ERR:
		/* The post itself refuses inline data that is too long. */
		return request->kind == SN_WR_RECV ? !request->is_empty : request->uses_lkey;
	case IBV_WC_LOC_ACCESS_ERR:
	case IBV_WC_REM_ACCESS_ERR:
		return !request->is_empty;
	case IBV_WC_REM_INV_REQ_ERR:
		/*
		 * A SEND's receive is too short. On RC, the peer's QP may also forbid an operation.
		 */
		return request->kind == SN_WR_SEND ? !request->is_empty : !is_srd;
	case IBV_WC_REM_OP_ERR:
		/* On SRD, the target has no AH for the requester, which only RDMA needs. */
		return !is_srd || request->kind != SN_WR_SEND;
	case IBV_WC_RNR_RETRY_EXC_ERR:
		return request->qp->attr.rnr_retry != SN_RNR_RETRY_FOREVER;
	default:
		return true;
	}
}

static bool fits_scope(const struct sn_work_request *request, enum ibv_wc_status status)
{
	return scopes[status].kinds >> request->kind & 1 &&
	       scopes[status].transports & transport_bit(request->qp->transport);
}

static bool can_end_with(const struct sn_work_request *request, enum ibv_wc_status status)
{
	return fits_scope(request, status) && has_cause_for(request, status);
}

/*
 * Timing decides when a receive is used, so nth= would not repeat if it counted both queues. A rule
 * therefore counts receives only if it names them, or if nothing else can have its status.
 */
static bool includes_kind(const struct sn_work_request_failure *failure, enum sn_wr_kind kind)
{
	unsigned int usual_kinds = scopes[failure->status].kinds & SEND_QUEUE ? SEND_QUEUE : ALL;

	return (failure->kinds ? failure->kinds : usual_kinds) >> kind & 1;
}

static bool passes_filters(const struct sn_fault_rule *rule, const struct sn_work_request *request)
{
	return includes_kind(&rule->work_request, request->kind) &&
	       (!rule->nth_qp || rule->nth_qp == sn_qp_position(request->qp)) &&
	       sn_rule_includes_peer(rule, request->peer);
}

bool sn_rule_includes_work_request(const struct sn_fault_rule *rule,
				   const struct sn_work_request *request)
{
	return passes_filters(rule, request) && can_end_with(request, rule->work_request.status);
}

/* Return a clause on what keeps @request from @status, or "" if its kind and transport do. */
static const char *describe_obstacle(const struct sn_work_request *request,
				     enum ibv_wc_status status)
{
	if (!fits_scope(request, status) || status == IBV_WC_REM_OP_ERR)
		return "";
	if (status == IBV_WC_RNR_RETRY_EXC_ERR)
		return ", whose QP has rnr_retry 7 and so retries for ever";
	if (request->is_empty)
		return ", which has 0 bytes";
	if (status == IBV_WC_REM_INV_REQ_ERR)
		return "";
	return request->kind == SN_WR_RECV ? ", which stores no bytes" : ", which is inline";
}

static void hold_unfit_status(struct sn_faults *faults, unsigned int index,
			      const struct sn_work_request *request)
{
	static const char *const names[] = {
		"SEND",		"RDMA WRITE", "RDMA WRITE", "RDMA READ",	"atomic",
		"atomic write", "flush",      "MW bind",    "local invalidate", "receive of a SEND",
		"receive"
	};
	const struct sn_fault_rule *rule = &faults->rules.rules[index];

	sn_log_hold(faults->nic->subject.log, SN_TOPIC_UNFIT_STATUS, index,
		    "%s: the rule with %s has hit nothing, because hardware gives that status to "
		    "none of this device's requests, such as the first %s on %s%s",
		    sn_rule_source(rule), sn_status_name(rule->work_request.status),
		    names[request->kind], sn_qp_type_name(request->qp->type),
		    describe_obstacle(request, rule->work_request.status));
}

void sn_faults_explain_unfit_statuses(struct sn_faults *faults,
				      const struct sn_work_request *request)
{
	for (unsigned int i = 0; i < faults->rules.count; i++) {
		const struct sn_fault_rule *rule = &faults->rules.rules[i];
		uint32_t bit = 1U << i;

		if (rule->action != SN_FAULT_FAIL_WORK_REQUEST || faults->fit_rules & bit ||
		    !passes_filters(rule, request))
			continue;
		if (can_end_with(request, rule->work_request.status)) {
			faults->fit_rules |= bit;
			sn_log_drop_held(faults->nic->subject.log, SN_TOPIC_UNFIT_STATUS, i);
		} else if (!(faults->unfit_rules & bit)) {
			faults->unfit_rules |= bit;
			hold_unfit_status(faults, i, request);
		}
	}
}
