/*
 * The totals of one command, for --summary and --require-rdma. They are in memory that all of the
 * command's processes share, and are updated at once, so a killed process takes nothing with it.
 *
 * An operation counts once. If both of its QPs belong to the command, it counts at the end that
 * knows best that the data has arrived. Otherwise it counts at the one end that belongs to it.
 */
#ifndef SOFTNIC_CORE_OBJECTS_TOTALS_H
#define SOFTNIC_CORE_OBJECTS_TOTALS_H

#include <limits.h>
#include <stdint.h>

struct sn_nic;
struct sn_packet;
struct sn_qp;
struct sn_send_wqe;

enum sn_total_verb {
	SN_TOTAL_SEND,
	SN_TOTAL_WRITE,
	SN_TOTAL_READ,
	SN_TOTAL_ATOMIC,
	SN_TOTAL_ATOMIC_WRITE,
	SN_TOTAL_FLUSH,
	SN_TOTAL_VERBS
};

/* The last two kinds have a total for each verb, at their own index plus the verb's. */
enum sn_total {
	SN_TOTAL_PROCESSES,
	SN_TOTAL_CONNECTION_HALVES,
	SN_TOTAL_RESENT_PACKETS,
	SN_TOTAL_FAILED_COMPLETIONS,
	SN_TOTAL_OPERATIONS,
	SN_TOTAL_BYTES = SN_TOTAL_OPERATIONS + SN_TOTAL_VERBS,
	SN_TOTAL_COUNT = SN_TOTAL_BYTES + SN_TOTAL_VERBS
};

enum {
	SN_TOTALS_ROWS = 64,
	SN_MAX_NESTED_TOTALS = 8
};

struct sn_totals {
	/*
	 * A total is the sum of the rows. Devices use different rows, to share fewer cache lines.
	 */
	struct {
		_Alignas(64) _Atomic uint64_t values[SN_TOTAL_COUNT];
	} rows[SN_TOTALS_ROWS];
	/*
	 * A bit for each QP number that the command has had. Numbers are random, and another
	 * program's QP that has one of them by chance can only make the totals too small.
	 */
	_Atomic uint8_t own_qpns[(1 << 24) / CHAR_BIT];
};

/* The totals that one process adds to: those of its own run, and of each run around that. */
struct sn_totals_list {
	unsigned int count;
	struct sn_totals *items[SN_MAX_NESTED_TOTALS];
};

/* Add one to the total @kind in the totals of @nic, which must have some. */
void sn_totals_count(const struct sn_nic *nic, enum sn_total kind);

/* Record that the new @qp belongs to the command. Its NIC must have totals. */
void sn_totals_add_qp(const struct sn_qp *qp);

/* Count the connection of @qp, an RC or UC QP that enters RTR. Its NIC must have totals. */
void sn_totals_add_connection(const struct sn_qp *qp);

/*
 * Count @wqe, which has succeeded on @qp and went to @dest_qpn, unless the responder counts it. The
 * NIC must have totals.
 */
void sn_totals_add_as_requester(const struct sn_qp *qp, const struct sn_send_wqe *wqe,
				uint32_t dest_qpn);

/*
 * Count the operation of @len_bytes from @src_qpn that @qp has carried out, and of which @packet is
 * a part, unless the requester counts it. The NIC must have totals.
 */
void sn_totals_add_as_responder(const struct sn_qp *qp, const struct sn_packet *packet,
				uint32_t src_qpn, uint32_t len_bytes);

#endif
