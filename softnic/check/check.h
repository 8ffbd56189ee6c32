/* --check, which implements core/check_ops.h. */
#ifndef SOFTNIC_CHECK_CHECK_H
#define SOFTNIC_CHECK_CHECK_H

#include "softnic/core/objects/mr.h"
#include "softnic/core/objects/qp.h"

/* Under the NIC's lock. */
struct sn_check {
	struct sn_nic *nic;
	void (*on_first_finding)(struct sn_nic *nic);
	bool has_found;
	unsigned int warned; /* a bit for each warning, which is said once */

	struct sn_list sends; /* buffers.c; the oldest first */
	uint32_t send_count;
	bool is_reading_buffer; /* the access that is under way is our own */

	uint64_t pinned_bytes;
};

/* Before the NIC has any object, and after it has none. */
void sn_check_init(struct sn_check *check, struct sn_nic *nic,
		   void (*on_first_finding)(struct sn_nic *nic));
void sn_check_free(struct sn_check *check);

void sn_check_find(struct sn_check *check, const struct sn_subject *subject, const char *name,
		   const char *format, ...) SN_PRINTF(4);
void sn_check_warn(struct sn_check *check, const struct sn_subject *subject,
		   enum sn_warning warning, const char *format, ...) SN_PRINTF(4);

static inline bool sn_check_has_warned(const struct sn_check *check, enum sn_warning warning)
{
	return check->warned & 1U << warning;
}

/* Fill the fields that a failed completion does not define. */
void sn_check_poison(const struct sn_nic *nic, struct ibv_wc *wc);

/* buffers.c. @wqe is filled, and not yet handed to the transport. */
void sn_check_send_posted(struct sn_qp *qp, const struct sn_send_wqe *wqe, int sge_count);
/* Before the queue counts it as completed. */
void sn_check_send_ended(struct sn_qp *qp, const struct sn_send_wqe *wqe, bool succeeded);
void sn_check_polled(struct sn_check *check, const struct ibv_wc *wcs, uint32_t count);
void sn_check_arrival(struct sn_check *check, const struct sn_packet *packet, bool is_own);
void sn_check_before_store(struct sn_check *check, const uint8_t *addr, size_t len_bytes);
void sn_check_forget_sends(struct sn_qp *qp);

/* pages.c */
void sn_check_registered(const struct sn_mr *mr, const char *verb);
void sn_check_deregistered(const struct sn_mr *mr);
/* Warn if @key, which @mr has accepted, is its lkey where an rkey belongs, or the reverse. */
void sn_check_key(const struct sn_mr *mr, uint32_t key, bool needs_rkey);

/* hazards.c */
void sn_check_count_pinned(struct sn_check *check, int64_t change_bytes, const char *verb);
void sn_check_cq_resized(struct sn_cq *cq, uint32_t old_capacity, const char *verb);
void sn_check_qp_created(struct sn_qp *qp, const struct ibv_qp_cap *asked);
void sn_check_qp_left_reset(const struct sn_qp *qp);
void sn_check_qp_destroyed(struct sn_qp *qp);
/* Before @wr is added to @wq. */
void sn_check_receive(struct sn_check *check, const struct sn_subject *subject,
		      const struct sn_wq *wq, const struct ibv_recv_wr *wr);

/* How many objects of each kind the NIC has. */
struct sn_object_counts {
	uint32_t counts[8];
};

struct sn_object_counts sn_check_count_objects(const struct sn_nic *nic);

/* Warn of what @before has and @after has not. */
void sn_check_leaks(struct sn_check *check, const struct sn_object_counts *before,
		    const struct sn_object_counts *after, const char *when);

#endif
