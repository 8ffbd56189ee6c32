/*
 * The reasons why a device, an rdma_cm id or a QP makes no progress. A reason is "stuck" if the
 * wait cannot end unless something changes, and "waits" if a correct program may also wait so.
 */
#ifndef CLI_STATUS_REASONS_H
#define CLI_STATUS_REASONS_H

#include "cli/status/sample.h"

enum sn_reason_severity {
	SN_WAITS,
	SN_STUCK
};

struct sn_reason {
	const char *code; /* stays the same across releases */
	enum sn_reason_severity severity;
	char text[SN_LINE_BYTES];
};

struct sn_reasons {
	unsigned int count;
	struct sn_reason items[6];
};

/*
 * What finding the reasons of one device's QPs needs. @explained_cqs starts zeroed, and the caller
 * frees it with sn_map_free(). It lets a shared CQ be explained only at the first of its QPs.
 */
struct sn_reason_ctx {
	const struct sn_samples *samples;
	const struct sn_sample *sample;
	struct sn_map explained_cqs;
};

/* Set @reasons to those of the device of @sample as a whole, which need not have answered. */
void sn_reasons_of_device(struct sn_reasons *reasons, const struct sn_sample *sample);

/* Set @reasons to those of @id, which is an id in the second snapshot of @sample. */
void sn_reasons_of_cm_id(struct sn_reasons *reasons, const struct sn_sample *sample,
			 const struct sn_cm_id_status *id);

/* Set @reasons to those of @qp and its CQs. @qp is in the second snapshot of the sample of @ctx. */
void sn_reasons_of_qp(struct sn_reasons *reasons, struct sn_reason_ctx *ctx,
		      const struct sn_qp_status *qp);

/* Return "moving", "stuck" or "idle" for @qp, a QP of @sample whose reasons are @reasons. */
const char *sn_activity_name(const struct sn_reasons *reasons, const struct sn_sample *sample,
			     const struct sn_qp_status *qp);

/* Return "stuck" or "waits", as the JSON output has it. */
static inline const char *sn_reason_severity_name(enum sn_reason_severity severity)
{
	return severity == SN_STUCK ? "stuck" : "waits";
}

/* Append a reason with the text @format, unless @reasons is full. @code must stay valid. */
void sn_reasons_add(struct sn_reasons *reasons, enum sn_reason_severity severity, const char *code,
		    const char *format, ...) SN_PRINTF(4);

/*
 * Return why the port of the snapshot @status is down, as a clause that calls the port's owner
 * @whose, such as "its".
 */
struct sn_why sn_explain_port_down(const struct sn_process_status *status, const char *whose);

/* Append the reasons that lie in the state of @qp, which has not moved, or in its peer. */
void sn_reasons_add_of_transport(struct sn_reasons *reasons, const struct sn_reason_ctx *ctx,
				 const struct sn_qp_status *qp);

#endif
