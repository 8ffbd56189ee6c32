/*
 * What the core tells --check. A finding is a mistake that hardware lets pass, and fails the run.
 * A warning is a hazard that working programs also have.
 *
 * The core calls these operations with the device's lock held, and only if nic->check is set.
 */
#ifndef SOFTNIC_CORE_CHECK_OPS_H
#define SOFTNIC_CORE_CHECK_OPS_H

#include <infiniband/verbs.h>

#include "softnic/util/log.h"
#include "wire/packet.h"

struct sn_check;
struct sn_cq;
struct sn_mr;
struct sn_nic;
struct sn_qp;
struct sn_send_wqe;
struct sn_wq;

/* docs/check.md promises these words, and the names that follow them. */
#define SN_FINDING_MARKER "CHECK FAILED"
#define SN_WARNING_MARKER "check warning"

enum sn_warning {
	SN_WARN_UNSIGNALED_REUSE,
	SN_WARN_RECEIVES_OVERLAP,
	SN_WARN_CQ_TOO_SMALL,
	SN_WARN_MEMLOCK,
	SN_WARN_OBJECTS_LEFT,
	SN_WARN_EVENTS_LEFT,
	SN_WARN_EMPTY_SGE,
	SN_WARN_LOOPBACK,
	SN_WARN_KEY_MIXUP,
};

struct sn_check_ops {
	/* Report the finding @name, which docs/check.md lists. */
	void (*find)(struct sn_check *check, const struct sn_subject *subject, const char *name,
		     const char *format, ...) SN_PRINTF(4);
	/* Print @warning, unless it has been printed before. */
	void (*warn)(struct sn_check *check, const struct sn_subject *subject,
		     enum sn_warning warning, const char *format, ...) SN_PRINTF(4);
	/* Return whether --check itself has made the memory access that is in progress. */
	bool (*is_own_access)(const struct sn_check *check);
	/* Fill the fields of the failed completion @wc that hardware leaves undefined. */
	void (*poison)(const struct sn_nic *nic, struct ibv_wc *wc);

	/* @wqe has been filled, and has not been handed to the transport yet. */
	void (*send_posted)(struct sn_qp *qp, const struct sn_send_wqe *wqe, int sge_count);
	/* @wqe has ended, and the send queue does not count it as completed yet. */
	void (*send_ended)(struct sn_qp *qp, const struct sn_send_wqe *wqe, bool succeeded);
	/* The send queue of @qp is about to be emptied without completions. */
	void (*forget_sends)(struct sn_qp *qp);
	/* @wr is about to be added to the receive queue @wq. */
	void (*receive)(struct sn_check *check, const struct sn_subject *subject,
			const struct sn_wq *wq, const struct ibv_recv_wr *wr);
	/* The program has polled the @count completions at @wcs. */
	void (*polled)(struct sn_check *check, const struct ibv_wc *wcs, uint32_t count);
	/* @packet has arrived. @is_own says that this NIC sent it. */
	void (*arrival)(struct sn_check *check, const struct sn_packet *packet, bool is_own);
	/* The NIC is about to store @len_bytes at @addr. */
	void (*before_store)(struct sn_check *check, const uint8_t *addr, size_t len_bytes);

	/* What hardware would pin has changed by @change_bytes. If it has grown, @verb did that. */
	void (*count_pinned)(struct sn_check *check, int64_t change_bytes, const char *verb);
	/* @mr has accepted @key, in a place that needs its rkey or else its lkey. */
	void (*key)(const struct sn_mr *mr, uint32_t key, bool needs_rkey);

	/* @cq has been resized. */
	void (*cq_resized)(const struct sn_cq *cq);
	/* @qp has been created by a program that asked for the sizes @asked. */
	void (*qp_created)(struct sn_qp *qp, const struct ibv_qp_cap *asked);
	/* @qp has gone to INIT. */
	void (*qp_left_reset)(const struct sn_qp *qp);
	/* @qp is being destroyed. */
	void (*qp_destroyed)(struct sn_qp *qp);
};

#endif
