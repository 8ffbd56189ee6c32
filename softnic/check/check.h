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
	uint32_t counts[8];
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
 * Each function sn_check_NAME() below implements the operation NAME of struct sn_check_ops, where
 * its contract is.
 */

/* In check.c: */
void sn_check_find(struct sn_check *check, const struct sn_subject *subject, const char *name,
		   const char *format, ...) SN_PRINTF(4);
void sn_check_warn(struct sn_check *check, const struct sn_subject *subject,
		   enum sn_warning warning, const char *format, ...) SN_PRINTF(4);
void sn_check_poison(const struct sn_nic *nic, struct ibv_wc *wc);

/* In buffers.c: */
void sn_check_send_posted(struct sn_qp *qp, const struct sn_send_wqe *wqe, int sge_count);
void sn_check_send_ended(struct sn_qp *qp, const struct sn_send_wqe *wqe, bool succeeded);
void sn_check_polled(struct sn_check *check, const struct ibv_wc *wcs, uint32_t count);
void sn_check_arrival(struct sn_check *check, const struct sn_packet *packet, bool is_own);
void sn_check_before_store(struct sn_check *check, const uint8_t *addr, size_t len_bytes);
void sn_check_forget_sends(struct sn_qp *qp);

/* In pages.c: */
void sn_check_registered(const struct sn_mr *mr, const char *verb);
void sn_check_deregistered(const struct sn_mr *mr);
void sn_check_key(const struct sn_mr *mr, uint32_t key, bool needs_rkey);

/* In hazards.c: */
void sn_check_cq_resized(struct sn_cq *cq, uint32_t old_capacity, const char *verb);
void sn_check_qp_created(struct sn_qp *qp, const struct ibv_qp_cap *asked);
void sn_check_qp_left_reset(const struct sn_qp *qp);
void sn_check_qp_destroyed(struct sn_qp *qp);
void sn_check_receive(struct sn_check *check, const struct sn_subject *subject,
		      const struct sn_wq *wq, const struct ibv_recv_wr *wr);

#endif
