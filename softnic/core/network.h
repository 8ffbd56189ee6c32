/* What the NIC knows about the network model that --network puts between the devices. */
#ifndef SOFTNIC_CORE_NETWORK_H
#define SOFTNIC_CORE_NETWORK_H

#include <stdbool.h>
#include <stdint.h>

/* The congestion control of the NIC. docs/congestion.md compares the choices. */
enum sn_cc {
	SN_CC_DEFAULT, /* the congestion window, and DCQCN when CNPs arrive */
	SN_CC_DCQCN,   /* DCQCN alone, as on hardware */
	SN_CC_WINDOW,  /* the congestion window alone */
	SN_CC_NONE     /* nothing but go-back-N */
};

/* Return whether a CNP makes DCQCN cut a QP's rate under @cc. */
static inline bool sn_cc_has_dcqcn(enum sn_cc cc)
{
	return cc == SN_CC_DEFAULT || cc == SN_CC_DCQCN;
}

/* Return whether RC has a congestion window, loss probes and the stall rule under @cc. */
static inline bool sn_cc_has_window(enum sn_cc cc)
{
	return cc == SN_CC_DEFAULT || cc == SN_CC_WINDOW;
}

/* Without --network, every field is 0. */
struct sn_network_traits {
	enum sn_cc cc;
	uint64_t rate_bps;
	bool wants_ect; /* the switch marks packets, so every QP sends with ECT(0) */
	/* The longest round trip that the model's delay and full buffers can cause. */
	uint64_t max_rtt_ns;
};

#endif
