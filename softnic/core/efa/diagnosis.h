/*
 * The wording of what EFA's requester says about a failure. These functions decide nothing, and
 * must be called before the request that they explain is completed.
 */
#ifndef SOFTNIC_CORE_EFA_DIAGNOSIS_H
#define SOFTNIC_CORE_EFA_DIAGNOSIS_H

#include "softnic/core/efa/path.h"

/* Explain that @request fails with @outcome for @cause, and that the other sends are flushed. */
void sn_srd_explain_local_error(struct sn_qp *qp, const struct sn_srd_request *request,
				enum sn_srd_outcome outcome, const char *cause);

/* Explain that @request alone fails with @outcome, because @source has injected that. */
void sn_srd_explain_injected_error(struct sn_qp *qp, const struct sn_srd_request *request,
				   enum sn_srd_outcome outcome, const char *source);

/* Explain that @request fails with @outcome because the peer sent @nak. */
void sn_srd_explain_nak(struct sn_qp *qp, const struct sn_srd_request *request,
			enum sn_srd_outcome outcome, const struct sn_packet *nak);

/* Explain that @request and the rest of its path fail because the peer's process is gone. */
void sn_srd_explain_ended_peer(struct sn_qp *qp, const struct sn_srd_request *request);

/* Explain that @request and the rest of its path fail with @outcome after @timeout_ns. */
void sn_srd_explain_timeout(struct sn_qp *qp, const struct sn_srd_request *request,
			    enum sn_srd_outcome outcome, uint64_t timeout_ns);

/* Hold a line, to be printed when the program ends, saying that @request waits for a receive. */
void sn_srd_hold_rnr_wait(struct sn_qp *qp, const struct sn_srd_request *request);

/*
 * Hold a line saying that @request has used up its RNR retries. It is not printed at once, because
 * correct programs post such a request again.
 */
void sn_srd_hold_rnr_failure(struct sn_qp *qp, const struct sn_srd_request *request);

/* Drop the line that is held about a missing receive on @path, because a request has succeeded. */
void sn_srd_drop_held_rnr(struct sn_qp *qp, const struct sn_srd_path *path);

#endif
