/* What the NIC counts. docs/explanations.md says what each counter means. */
#ifndef SOFTNIC_CORE_COUNTERS_H
#define SOFTNIC_CORE_COUNTERS_H

#include <stdint.h>

#define SN_COUNTERS(X)                \
	X(sent_packets)               \
	X(sent_bytes)                 \
	X(received_packets)           \
	X(received_bytes)             \
	X(shared_packets)             \
	X(resent_packets)             \
	X(cm_resent)                  \
	X(timeouts)                   \
	X(loss_probes)                \
	X(response_gaps)              \
	X(sequence_naks_sent)         \
	X(sequence_naks_seen)         \
	X(rnr_naks_sent)              \
	X(rnr_naks_seen)              \
	X(duplicate_requests)         \
	X(stale_responses)            \
	X(out_of_sequence)            \
	X(malformed)                  \
	X(bad_icrc)                   \
	X(bad_pkey)                   \
	X(bad_qkey)                   \
	X(stray)                      \
	X(foreign)                    \
	X(no_receive)                 \
	X(refused_messages)           \
	X(socket_overflows)           \
	X(ring_overflows)             \
	X(send_errors)                \
	X(failed_completions)         \
	X(flushed)                    \
	X(queue_full)                 \
	X(np_ecn_marked_roce_packets) \
	X(np_cnp_sent)                \
	X(rp_cnp_handled)             \
	X(rp_cnp_ignored)             \
	X(injected_drops)             \
	X(injected_duplicates)        \
	X(injected_reorders)          \
	X(injected_corruptions)       \
	X(injected_delays)            \
	X(injected_qp_errors)         \
	X(injected_wr_errors)         \
	X(injected_port_downs)        \
	X(port_down_drops)

struct sn_counters {
#define SN_COUNTER_FIELD(name) uint64_t name;
	SN_COUNTERS(SN_COUNTER_FIELD)
#undef SN_COUNTER_FIELD
};

enum {
	SN_COUNTER_COUNT = sizeof(struct sn_counters) / sizeof(uint64_t)
};

#endif
