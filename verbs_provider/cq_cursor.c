#include "verbs_provider/cq_cursor.h"

#include "softnic/device/fork.h"
#include "softnic/os/clock.h"

static struct sn_verbs_cq *cq_of(struct ibv_cq_ex *ex)
{
	return sn_container_of(ex, struct sn_verbs_cq, ex);
}

/*
 * Return CLOCK_REALTIME minus CLOCK_MONOTONIC. That changes only when the time is set, but each
 * measurement has its own error. All CQs therefore use one measurement until another disproves it,
 * and the times of their completions keep their order.
 */
static uint64_t wallclock_offset_ns(void)
{
	static _Atomic uint64_t shared_offset_ns;
	const uint64_t max_error_ns = 100 * SN_US_NS;
	uint64_t offset_ns = shared_offset_ns;

	/* A measurement is repeated if the thread was preempted in the middle of it. */
	for (int tries = 8; tries; tries--) {
		uint64_t before_ns = sn_clock_ns();
		uint64_t measured_ns = sn_read_clock_ns(CLOCK_REALTIME) - before_ns;
		uint64_t error_ns = sn_clock_ns() - before_ns;

		if (measured_ns - offset_ns + max_error_ns <= error_ns + 2 * max_error_ns)
			break;
		if ((error_ns <= max_error_ns || tries == 1) &&
		    atomic_compare_exchange_strong(&shared_offset_ns, &offset_ns, measured_ns))
			return measured_ns;
	}
	return offset_ns;
}

static int advance_cursor(struct ibv_cq_ex *ex)
{
	struct sn_cq *core = &cq_of(ex)->core;
	int taken = sn_progress_poll(sn_device_of(ex->context), core, 1, &core->cursor.wc);

	if (taken <= 0)
		return taken ? -taken : ENOENT;
	ex->status = core->cursor.wc.status;
	ex->wr_id = core->cursor.wc.wr_id;
	return 0;
}

static void end_poll(struct ibv_cq_ex *ex)
{
	pthread_mutex_unlock(&cq_of(ex)->cursor_lock);
}

static int start_poll(struct ibv_cq_ex *ex, struct ibv_poll_cq_attr *attr)
{
	struct sn_device *device = sn_device_of(ex->context);

	if (attr && attr->comp_mask) {
		sn_device_enter(device);
		sn_log_warn(&device->nic, "ibv_start_poll: comp_mask is %#x; it must be 0",
			    attr->comp_mask);
		sn_device_leave(device);
		return EINVAL;
	}

	int err = sn_call_check_poll(device, SN_CALL_POLL_CQ);

	if (err)
		return err;
	sn_fork_safe_lock(device, &cq_of(ex)->cursor_lock);
	err = advance_cursor(ex);
	if (err)
		end_poll(ex);
	else if (cq_of(ex)->has_wallclock)
		cq_of(ex)->wallclock_offset_ns = wallclock_offset_ns();
	return err;
}

/* The program has completions to process, so an empty CQ does not poll the links or yield. */
static int next_poll(struct ibv_cq_ex *ex)
{
	const struct sn_cq *core = &cq_of(ex)->core;
	int err = sn_call_check_poll(sn_device_of(ex->context), SN_CALL_NEXT_POLL);

	if (err)
		return err;
	return sn_cq_count(core) || sn_cq_has_stale(core) ? advance_cursor(ex) : ENOENT;
}

#define DEFINE_READER(type, field)                      \
	static type read_##field(struct ibv_cq_ex *ex)  \
	{                                               \
		return cq_of(ex)->core.cursor.wc.field; \
	}

DEFINE_READER(enum ibv_wc_opcode, opcode)
DEFINE_READER(uint32_t, vendor_err)
DEFINE_READER(uint32_t, byte_len)
DEFINE_READER(__be32, imm_data)
DEFINE_READER(uint32_t, qp_num)
DEFINE_READER(uint32_t, src_qp)
DEFINE_READER(uint32_t, slid)
DEFINE_READER(uint8_t, sl)
DEFINE_READER(uint8_t, dlid_path_bits)

/* mlx5 marks the completion of a send with IBV_WC_WITH_IMM only in ibv_poll_cq(). */
static unsigned int read_wc_flags(struct ibv_cq_ex *ex)
{
	const struct ibv_wc *wc = &cq_of(ex)->core.cursor.wc;

	return wc->opcode & IBV_WC_RECV ? wc->wc_flags : wc->wc_flags & ~IBV_WC_WITH_IMM;
}

static uint64_t read_completion_ts(struct ibv_cq_ex *ex)
{
	return cq_of(ex)->core.cursor.at_ns;
}

static uint64_t read_completion_wallclock_ns(struct ibv_cq_ex *ex)
{
	return read_completion_ts(ex) + cq_of(ex)->wallclock_offset_ns;
}

/* Only raw packet QPs have a VLAN or a flow tag, and only their own SRQs match tags. */
static uint16_t read_cvlan(struct ibv_cq_ex *ex)
{
	(void)ex;
	return 0;
}

static uint32_t read_flow_tag(struct ibv_cq_ex *ex)
{
	(void)ex;
	return 0;
}

static void read_tm_info(struct ibv_cq_ex *ex, struct ibv_wc_tm_info *info)
{
	(void)ex;
	*info = (struct ibv_wc_tm_info){ 0 };
}

void sn_cq_explain_unrequested(struct sn_verbs_cq *cq, const char *reader, const char *flag)
{
	struct sn_device *device = sn_device_of(cq->ibv.context);

	sn_device_enter(device);
	sn_log_warn(&device->nic,
		    "%s would crash on hardware, which can read only the fields that the CQ was "
		    "created with; add %s to its wc_flags",
		    reader, flag);
	sn_device_leave(device);
}

#define DEFINE_UNREQUESTED_READER(type, field, flag)                        \
	static type read_unrequested_##field(struct ibv_cq_ex *ex)          \
	{                                                                   \
		sn_cq_explain_unrequested(cq_of(ex), "ibv_wc_read_" #field, \
					  "IBV_WC_EX_WITH_" #flag);         \
		return read_##field(ex);                                    \
	}

DEFINE_UNREQUESTED_READER(uint32_t, byte_len, BYTE_LEN)
DEFINE_UNREQUESTED_READER(__be32, imm_data, IMM)
DEFINE_UNREQUESTED_READER(uint32_t, qp_num, QP_NUM)
DEFINE_UNREQUESTED_READER(uint32_t, src_qp, SRC_QP)
DEFINE_UNREQUESTED_READER(uint32_t, slid, SLID)
DEFINE_UNREQUESTED_READER(uint8_t, sl, SL)
DEFINE_UNREQUESTED_READER(uint8_t, dlid_path_bits, DLID_PATH_BITS)
DEFINE_UNREQUESTED_READER(uint64_t, completion_ts, COMPLETION_TIMESTAMP)
DEFINE_UNREQUESTED_READER(uint64_t, completion_wallclock_ns, COMPLETION_TIMESTAMP_WALLCLOCK)
DEFINE_UNREQUESTED_READER(uint16_t, cvlan, CVLAN)
DEFINE_UNREQUESTED_READER(uint32_t, flow_tag, FLOW_TAG)

static void read_unrequested_tm_info(struct ibv_cq_ex *ex, struct ibv_wc_tm_info *info)
{
	sn_cq_explain_unrequested(cq_of(ex), "ibv_wc_read_tm_info", "IBV_WC_EX_WITH_TM_INFO");
	read_tm_info(ex, info);
}

#define READER(field, flag) \
	(wc_flags & IBV_WC_EX_WITH_##flag ? read_##field : read_unrequested_##field)

void sn_cq_cursor_init(struct sn_verbs_cq *cq, uint64_t wc_flags)
{
	pthread_mutex_init(&cq->cursor_lock, NULL);
	cq->has_wallclock = wc_flags & IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK;
	cq->wallclock_offset_ns = wallclock_offset_ns();
	cq->ex = (struct ibv_cq_ex){
		.start_poll = start_poll,
		.next_poll = next_poll,
		.end_poll = end_poll,
		.read_opcode = read_opcode,
		.read_vendor_err = read_vendor_err,
		.read_wc_flags = read_wc_flags,
		.read_byte_len = READER(byte_len, BYTE_LEN),
		.read_imm_data = READER(imm_data, IMM),
		.read_qp_num = READER(qp_num, QP_NUM),
		.read_src_qp = READER(src_qp, SRC_QP),
		.read_slid = READER(slid, SLID),
		.read_sl = READER(sl, SL),
		.read_dlid_path_bits = READER(dlid_path_bits, DLID_PATH_BITS),
		.read_completion_ts = READER(completion_ts, COMPLETION_TIMESTAMP),
		.read_completion_wallclock_ns =
			READER(completion_wallclock_ns, COMPLETION_TIMESTAMP_WALLCLOCK),
		.read_cvlan = READER(cvlan, CVLAN),
		.read_flow_tag = READER(flow_tag, FLOW_TAG),
		.read_tm_info = READER(tm_info, TM_INFO),
	};
}
