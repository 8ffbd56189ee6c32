/*
 * How a provider registers with libibverbs. That interface is private, has no installed header, and
 * changes between releases without a new version number. private_abi.c finds its layout at run
 * time, and no other file depends on that layout.
 */
#ifndef VERBS_PROVIDER_PRIVATE_ABI_H
#define VERBS_PROVIDER_PRIVATE_ABI_H

#include <infiniband/verbs.h>

#include "softnic/util/log.h"

enum {
	SN_ABI_MR_DMABUF = 3
};

/* libibverbs reads past the public part of an MR and of a QP, so allocate both zeroed. */
struct sn_abi_mr {
	struct ibv_mr ibv;
	int type; /* 0 is an ordinary MR, and SN_ABI_MR_DMABUF one whose address is an offset */
	int access;
};

/* The start of struct ibv_mr_init_attr, which came with ibv_reg_mr_ex() in release 59. */
struct sn_abi_mr_attr {
	size_t len_bytes;
	int access;
	uint64_t comp_mask; /* which of the later members are set */
	uint64_t iova;
	void *addr;
	int fd;
	uint64_t fd_offset;
	void *dma_handle;
};

enum {
	SN_ABI_MR_HAS_IOVA = 1 << 0,
	SN_ABI_MR_HAS_ADDR = 1 << 1,
	SN_ABI_MR_HAS_FD = 1 << 2,
	SN_ABI_MR_HAS_FD_OFFSET = 1 << 3,
};

/* The type of ibv_reg_mr_ex(). */
typedef struct ibv_mr *sn_abi_reg_mr_ex(struct ibv_pd *pd, struct sn_abi_mr_attr *attr);

union sn_abi_qp {
	struct ibv_qp ibv;
	struct ibv_qp_ex ex; /* every release has its members up to wr_abort; later ones need
				sn_abi_set_wr_op() */
	uint8_t room[512];
};

/* The operations that we implement. For the others libibverbs answers EOPNOTSUPP. */
struct sn_verbs_ops {
	void (*free_context)(struct ibv_context *context);
	int (*query_device_ex)(struct ibv_context *context,
			       const struct ibv_query_device_ex_input *input,
			       struct ibv_device_attr_ex *attr, size_t attr_bytes);
	int (*query_port)(struct ibv_context *context, uint8_t port, struct ibv_port_attr *attr);
	int (*query_rt_values)(struct ibv_context *context, struct ibv_values_ex *values);
	void (*async_event)(struct ibv_context *context, struct ibv_async_event *event);

	struct ibv_pd *(*alloc_pd)(struct ibv_context *context);
	int (*dealloc_pd)(struct ibv_pd *pd);
	struct ibv_td *(*alloc_td)(struct ibv_context *context, struct ibv_td_init_attr *attr);
	int (*dealloc_td)(struct ibv_td *td);
	struct ibv_pd *(*alloc_parent_domain)(struct ibv_context *context,
					      struct ibv_parent_domain_init_attr *attr);
	struct ibv_mr *(*reg_mr)(struct ibv_pd *pd, void *addr, size_t len_bytes, uint64_t iova,
				 int access);
	sn_abi_reg_mr_ex *reg_mr_ex;
	int (*dereg_mr)(struct ibv_mr *mr);
	int (*rereg_mr)(struct ibv_mr *mr, int flags, struct ibv_pd *pd, void *addr,
			size_t len_bytes, int access);
	int (*advise_mr)(struct ibv_pd *pd, enum ibv_advise_mr_advice advice, uint32_t flags,
			 struct ibv_sge *sges, uint32_t count);
	struct ibv_dm *(*alloc_dm)(struct ibv_context *context, struct ibv_alloc_dm_attr *attr);
	struct ibv_mr *(*reg_dmabuf_mr)(struct ibv_pd *pd, uint64_t offset, size_t len_bytes,
					uint64_t iova, int fd, int access);
	int (*free_dm)(struct ibv_dm *dm);
	struct ibv_mr *(*reg_dm_mr)(struct ibv_pd *pd, struct ibv_dm *dm, uint64_t offset,
				    size_t len_bytes, unsigned int access);
	struct ibv_mw *(*alloc_mw)(struct ibv_pd *pd, enum ibv_mw_type type);
	int (*dealloc_mw)(struct ibv_mw *mw);
	int (*bind_mw)(struct ibv_qp *qp, struct ibv_mw *mw, struct ibv_mw_bind *bind);
	struct ibv_ah *(*create_ah)(struct ibv_pd *pd, struct ibv_ah_attr *attr);
	int (*destroy_ah)(struct ibv_ah *ah);

	struct ibv_cq *(*create_cq)(struct ibv_context *context, int entries,
				    struct ibv_comp_channel *channel, int vector);
	struct ibv_cq_ex *(*create_cq_ex)(struct ibv_context *context,
					  struct ibv_cq_init_attr_ex *attr);
	int (*resize_cq)(struct ibv_cq *cq, int entries);
	int (*destroy_cq)(struct ibv_cq *cq);
	int (*poll_cq)(struct ibv_cq *cq, int max, struct ibv_wc *wcs);
	int (*req_notify_cq)(struct ibv_cq *cq, int solicited_only);
	void (*cq_event)(struct ibv_cq *cq);

	struct ibv_srq *(*create_srq)(struct ibv_pd *pd, struct ibv_srq_init_attr *attr);
	struct ibv_srq *(*create_srq_ex)(struct ibv_context *context,
					 struct ibv_srq_init_attr_ex *attr);
	int (*destroy_srq)(struct ibv_srq *srq);
	int (*modify_srq)(struct ibv_srq *srq, struct ibv_srq_attr *attr, int mask);
	int (*query_srq)(struct ibv_srq *srq, struct ibv_srq_attr *attr);
	int (*post_srq_recv)(struct ibv_srq *srq, struct ibv_recv_wr *wr,
			     struct ibv_recv_wr **bad_wr);

	struct ibv_qp *(*create_qp)(struct ibv_pd *pd, struct ibv_qp_init_attr *attr);
	struct ibv_qp *(*create_qp_ex)(struct ibv_context *context,
				       struct ibv_qp_init_attr_ex *attr);
	int (*destroy_qp)(struct ibv_qp *qp);
	int (*modify_qp)(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask);
	int (*query_qp)(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask,
			struct ibv_qp_init_attr *init_attr);
	int (*query_qp_data_in_order)(struct ibv_qp *qp, enum ibv_wr_opcode opcode, uint32_t flags);
	int (*attach_mcast)(struct ibv_qp *qp, const union ibv_gid *gid, uint16_t lid);
	int (*detach_mcast)(struct ibv_qp *qp, const union ibv_gid *gid, uint16_t lid);
	int (*post_send)(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad_wr);
	int (*post_recv)(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr);

	/* This always fails, and is here to explain why. */
	struct ibv_xrcd *(*open_xrcd)(struct ibv_context *context, struct ibv_xrcd_init_attr *attr);
};

struct sn_driver {
	/* The size of our context, which begins with a struct ibv_context and starts zeroed. */
	size_t context_bytes;
	/* Finish a new context, and set its async_fd. Returns 0 or an errno. */
	int (*open_context)(struct ibv_context *context);
	struct sn_verbs_ops ops;
};

enum sn_registration {
	SN_ABI_ABSENT, /* the process has not loaded libibverbs so far */
	SN_ABI_REGISTERED,
	SN_ABI_REFUSED,
};

/* Return whether the libibverbs at @path, with the private ABI @abi, works; or else set @why. */
typedef bool sn_abi_test(const char *path, int abi, struct sn_why *why);

/*
 * Register @driver, which must stay valid, with the libibverbs that the process has loaded. Calls
 * must not overlap, and must be repeated only after SN_ABI_ABSENT. Returns SN_ABI_REFUSED, with the
 * cause in @why, if that libibverbs is not supported. If its private ABI is unknown, it must first
 * pass @test, unless that is NULL.
 */
enum sn_registration sn_abi_register(const struct sn_driver *driver, sn_abi_test *test,
				     struct sn_why *why);

/* Make ibv_qp_to_qp_ex() accept @qp. */
void sn_abi_mark_extended(union sn_abi_qp *qp);

/* The operations that newer releases have added to struct ibv_qp_ex, in their order after wr_abort.
 */
enum sn_abi_wr_op {
	SN_ABI_WR_ATOMIC_WRITE,
	SN_ABI_WR_FLUSH
};

/* Return whether the struct ibv_qp_ex of the loaded libibverbs has a member for @op. */
bool sn_abi_has_wr_op(enum sn_abi_wr_op op);

/* Store @function in the member of @qp for @op. Does nothing if there is no such member. */
void sn_abi_set_wr_op(union sn_abi_qp *qp, enum sn_abi_wr_op op, void (*function)(void));

/* Close the descriptors of @context and free it. This is the last step of free_context. */
void sn_abi_free_context(struct ibv_context *context);

/*
 * Whether libibverbs marks the pages of each MR with MADV_DONTFORK, as older releases do after
 * ibv_fork_init(). Call this only during a registration that pins, after which the answer is final.
 */
bool sn_abi_has_fork_protection(void);

#endif
