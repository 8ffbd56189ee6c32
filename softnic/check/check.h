/* --check, which implements the operations of core/check_ops.h. */
#ifndef SOFTNIC_CHECK_CHECK_H
#define SOFTNIC_CHECK_CHECK_H

#include "softnic/core/objects/mr.h"
#include "softnic/core/objects/qp.h"

/* What the devices of one process share. They have no common lock, so each field is atomic. */
struct sn_check_process {
	_Atomic pid_t pid;	       /* the process that the other fields describe */
	atomic_bool has_found;	       /* a finding has been reported */
	atomic_uint warned;	       /* a bit for each enum sn_warning that has been printed */
	_Atomic uint64_t pinned_bytes; /* what hardware would count against RLIMIT_MEMLOCK */
	_Atomic uint64_t input_count;  /* the sum of every device's @input_count */
};

extern struct sn_check_process sn_check_process;

/* The state of --check for one NIC. The device's lock protects it. */
struct sn_check {
	struct sn_nic *nic;
	void (*on_first_finding)(struct sn_nic *nic);
	pid_t pid; /* the process that opened the device */

	/* These belong to buffers.c. */
	struct sn_list sends; /* the sends whose buffers are tracked, the oldest first */
	uint32_t send_count;
	bool is_reading_buffer; /* the memory access in progress is for a checksum */
	uint64_t input_count;	/* how often this NIC has stored data or signalled the program */
};

/*
 * Turn --check on for @nic, which has no objects yet. No other thread may be in this function.
 * @on_first_finding is called once in the process, for the NIC that has the first finding.
 */
void sn_check_init(struct sn_check *check, struct sn_nic *nic,
		   void (*on_first_finding)(struct sn_nic *nic));

/* Turn --check off for the NIC of @check, which has no objects any more. */
void sn_check_free(struct sn_check *check);

/* Whether any device of the process has printed @warning. */
static inline bool sn_check_has_warned(enum sn_warning warning)
{
	return sn_check_process.warned & 1U << warning;
}

/*
 * Add @change_bytes, which may be negative, to the memory that hardware would pin for the process.
 * If that takes the total above RLIMIT_MEMLOCK, warn that @verb would fail. The caller holds the
 * device's lock.
 */
void sn_check_count_pinned(struct sn_check *check, int64_t change_bytes, const char *verb);

/* How many objects of each kind a NIC has. */
struct sn_object_counts {
	uint32_t counts[9];
};

/* Count the objects of @nic. The caller holds the device's lock. */
struct sn_object_counts sn_check_count_objects(const struct sn_nic *nic);

/*
 * Warn that the program had not destroyed the objects that @before counts and @after does not.
 * @when names the moment, such as "ibv_close_device". The caller holds the device's lock.
 */
void sn_check_leaks(struct sn_check *check, const struct sn_object_counts *before,
		    const struct sn_object_counts *after, const char *when);

/*
 * Each function sn_check_NAME() below is the operation NAME of struct sn_check_ops, which says when
 * the core calls it. The caller holds the device's lock, and --check is on.
 */

/* In check.c: */

/*
 * Print the finding @name about @subject, even under --quiet. For the first finding of the process,
 * also call the @on_first_finding of @check.
 */
void sn_check_find(struct sn_check *check, const struct sn_subject *subject, const char *name,
		   const char *format, ...) SN_PRINTF(4);

/* Print @warning about @subject, unless a device of the process has already given that warning. */
void sn_check_warn(struct sn_check *check, const struct sn_subject *subject,
		   enum sn_warning warning, const char *format, ...) SN_PRINTF(4);

/* In buffers.c: */

/*
 * Take a checksum of the @sge_count SGEs of @wqe, and start to track that buffer. A request is not
 * tracked if it is inline or sends no data, if its buffer cannot be read, or if there is no room.
 */
void sn_check_send_posted(struct sn_qp *qp, const struct sn_send_wqe *wqe, int sge_count);

/*
 * If @wqe has @succeeded, report a change to its buffer. An unchanged buffer stays tracked until
 * the program can know that the data has arrived. The buffer of a failed request is forgotten.
 */
void sn_check_send_ended(struct sn_qp *qp, const struct sn_send_wqe *wqe, bool succeeded);

/*
 * Report a change to each tracked buffer that the program may reuse now that it has polled the
 * @count completions at @wcs, and stop tracking those buffers.
 */
void sn_check_polled(struct sn_check *check, const struct ibv_wc *wcs, uint32_t count);

/*
 * If the program can notice @packet without polling, report a change to each tracked buffer whose
 * data may have reached its peer, and stop tracking those buffers. @is_own says that this NIC sent
 * @packet; the buffers of signaled requests then stay tracked.
 */
void sn_check_arrival(struct sn_check *check, const struct sn_packet *packet, bool is_own);

/*
 * Report a change to each tracked buffer that overlaps the @len_bytes at @addr, and stop tracking
 * those buffers, because the NIC is about to change them itself.
 */
void sn_check_before_store(struct sn_check *check, const uint8_t *addr, size_t len_bytes);

/* Stop tracking the send buffers of @qp, and report nothing. */
void sn_check_forget_sends(struct sn_qp *qp);

/* In keys.c: */

/* Warn if @key is the lkey of @mr although the access @needs_rkey, or the other way round. */
void sn_check_key(const struct sn_mr *mr, uint32_t key, bool needs_rkey);

/* In hazards.c: */

/* Warn if @cq is now too small for its queues. */
void sn_check_cq_resized(const struct sn_cq *cq);

/* Add the sizes @asked to what the CQs of @qp must hold. */
void sn_check_qp_created(struct sn_qp *qp, const struct ibv_qp_cap *asked);

/* Warn if a CQ of @qp has fewer entries than the queues that it serves. */
void sn_check_qp_left_reset(const struct sn_qp *qp);

/* Take the queues of @qp out of what its CQs must hold. */
void sn_check_qp_destroyed(struct sn_qp *qp);

/* Warn about @subject if @wr overlaps one of the latest 1,024 receives that are still in @wq. */
void sn_check_receive(struct sn_check *check, const struct sn_subject *subject,
		      const struct sn_wq *wq, const struct ibv_recv_wr *wr);

#endif
