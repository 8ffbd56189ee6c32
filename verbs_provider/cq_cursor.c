#include "verbs_provider/cq_cursor.h"

#include "softnic/device/fork.h"
#include "softnic/os/clock.h"

static struct sn_verbs_cq *cq_of(struct ibv_cq_ex *ex)
{
	return sn_container_of(ex, struct sn_verbs_cq, ex);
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
	return err;
}

/* The program has completions to process, so an empty CQ does not poll the links or yield. */
static int next_poll(struct ibv_cq_ex *ex)
{
	int err = sn_call_check_poll(sn_device_of(ex->context), SN_CALL_NEXT_POLL);

	if (err)
		return err;
	return sn_cq_count(&cq_of(ex)->core) ? advance_cursor(ex) : ENOENT;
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
DEFINE_READER(unsigned int, wc_flags)
DEFINE_READER(uint32_t, slid)
DEFINE_READER(uint8_t, sl)
DEFINE_READER(uint8_t, dlid_path_bits)

static uint64_t read_completion_ts(struct ibv_cq_ex *ex)
{
	return cq_of(ex)->core.cursor.at_ns;
}

static uint64_t read_completion_wallclock_ns(struct ibv_cq_ex *ex)
{
	uint64_t age_ns = sn_clock_ns() - read_completion_ts(ex);

	return sn_read_clock_ns(CLOCK_REALTIME) - age_ns;
}

void sn_cq_cursor_init(struct sn_verbs_cq *cq)
{
	pthread_mutex_init(&cq->cursor_lock, NULL);
	cq->ex = (struct ibv_cq_ex){
		.start_poll = start_poll,
		.next_poll = next_poll,
		.end_poll = end_poll,
		.read_opcode = read_opcode,
		.read_vendor_err = read_vendor_err,
		.read_byte_len = read_byte_len,
		.read_imm_data = read_imm_data,
		.read_qp_num = read_qp_num,
		.read_src_qp = read_src_qp,
		.read_wc_flags = read_wc_flags,
		.read_slid = read_slid,
		.read_sl = read_sl,
		.read_dlid_path_bits = read_dlid_path_bits,
		.read_completion_ts = read_completion_ts,
		.read_completion_wallclock_ns = read_completion_wallclock_ns,
	};
}
