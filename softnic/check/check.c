#include "softnic/check/check.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum {
	POISON_BYTE = 0xa5
};

struct sn_check_process sn_check_process;

static bool is_own_access(const struct sn_check *check)
{
	return check->is_reading_buffer;
}

/*
 * If @wc has failed, overwrite the fields that hardware leaves undefined with a fixed pattern. This
 * does nothing under a profile whose device fills those fields.
 */
static void poison_failed_wc(const struct sn_nic *nic, struct ibv_wc *wc)
{
	struct ibv_wc defined = *wc;

	/* EFA's library fills every field of a failed completion, and EFA's software reads them. */
	if (!wc->status || nic->profile->fills_failed_wcs)
		return;
	memset(wc, POISON_BYTE, sizeof(*wc));
	wc->wr_id = defined.wr_id;
	wc->status = defined.status;
	wc->qp_num = defined.qp_num;
	wc->vendor_err = defined.vendor_err;
}

static const struct sn_check_ops check_ops = {
	.is_own_access = is_own_access,
	.find = sn_check_find,
	.warn = sn_check_warn,
	.poison = poison_failed_wc,
	.send_posted = sn_check_send_posted,
	.send_ended = sn_check_send_ended,
	.forget_sends = sn_check_forget_sends,
	.receive = sn_check_receive,
	.polled = sn_check_polled,
	.arrival = sn_check_arrival,
	.before_store = sn_check_before_store,
	.count_pinned = sn_check_count_pinned,
	.key = sn_check_key,
	.cq_resized = sn_check_cq_resized,
	.qp_created = sn_check_qp_created,
	.qp_left_reset = sn_check_qp_left_reset,
	.qp_destroyed = sn_check_qp_destroyed,
};

/* A forked child that opens a device starts afresh, as the kernel's count of pinned pages does. */
static void reset_after_fork(pid_t pid)
{
	if (atomic_exchange(&sn_check_process.pid, pid) == pid)
		return;
	sn_check_process.has_found = false;
	sn_check_process.warned = 0;
	sn_check_process.pinned_bytes = 0;
}

void sn_check_init(struct sn_check *check, struct sn_nic *nic,
		   void (*on_first_finding)(struct sn_nic *nic))
{
	*check = (struct sn_check){ .nic = nic,
				    .on_first_finding = on_first_finding,
				    .pid = getpid() };
	reset_after_fork(check->pid);
	sn_list_init(&check->sends);
	nic->check = check;
	nic->check_ops = &check_ops;
}

void sn_check_free(struct sn_check *check)
{
	check->nic->check = NULL;
}

/* A finding is printed even under --quiet, because it makes the run fail. */
void sn_check_find(struct sn_check *check, const struct sn_subject *subject, const char *name,
		   const char *format, ...)
{
	char marker[64];
	va_list args;

	snprintf(marker, sizeof(marker), SN_FINDING_MARKER " (%s)", name);
	va_start(args, format);
	sn_vlog_at(subject, SN_QUIET, marker, format, args);
	va_end(args);
	if (!atomic_exchange(&sn_check_process.has_found, true))
		check->on_first_finding(check->nic);
}

void sn_check_warn(struct sn_check *check, const struct sn_subject *subject,
		   enum sn_warning warning, const char *format, ...)
{
	static const char *const markers[] = {
		[SN_WARN_UNSIGNALED_REUSE] = SN_WARNING_MARKER " (unsignaled-reuse)",
		[SN_WARN_RECEIVES_OVERLAP] = SN_WARNING_MARKER " (receives-overlap)",
		[SN_WARN_CQ_TOO_SMALL] = SN_WARNING_MARKER " (cq-too-small)",
		[SN_WARN_MEMLOCK] = SN_WARNING_MARKER " (memlock)",
		[SN_WARN_OBJECTS_LEFT] = SN_WARNING_MARKER " (objects-left)",
		[SN_WARN_EVENTS_LEFT] = SN_WARNING_MARKER " (events-left)",
		[SN_WARN_EMPTY_SGE] = SN_WARNING_MARKER " (empty-sge)",
		[SN_WARN_LOOPBACK] = SN_WARNING_MARKER " (loopback)",
		[SN_WARN_KEY_MIXUP] = SN_WARNING_MARKER " (key-mixup)",
	};
	va_list args;

	(void)check;
	if (atomic_fetch_or(&sn_check_process.warned, 1U << warning) & 1U << warning)
		return;
	va_start(args, format);
	sn_vlog_at(subject, SN_NORMAL, markers[warning], format, args);
	va_end(args);
}
