/* The value of --network, which describes every port of the switch. docs/congestion.md has more. */
#ifndef SOFTNIC_NETEM_NETWORK_SPEC_H
#define SOFTNIC_NETEM_NETWORK_SPEC_H

#include "softnic/core/network.h"
#include "softnic/util/log.h"

/* Every member has a value, because the parser fills in the parts that the text leaves out. */
struct sn_network_spec {
	uint64_t rate_bps; /* of each link and each port */
	uint64_t delay_ns; /* from a sender to a receiver, beyond the queue */
	uint32_t buffer_bytes;

	/* The chance of a mark rises from 0 at @ecn_min_bytes to @ecn_max_ppm at @ecn_max_bytes. */
	bool has_ecn;
	uint32_t ecn_min_bytes, ecn_max_bytes, ecn_max_ppm;

	/* A queue of @xoff_bytes pauses a sender, until it has fallen to @xon_bytes. */
	bool has_pfc;
	uint32_t xoff_bytes, xon_bytes;

	enum sn_cc cc;
};

/* A number with its unit, or a whole SPEC. */
struct sn_network_text {
	char text[128];
};

/*
 * Parse @text, such as "rate=100M,ecn", into @spec. Returns false, with a sentence that names the
 * wrong part in @why, if a part is unknown, is out of range or contradicts another.
 */
bool sn_network_spec_parse(struct sn_network_spec *spec, const char *text, struct sn_why *why);

/*
 * Parse @text, the value of SOFTNIC_NETWORK, into @spec. If @text is NULL, @spec is zeroed, which
 * stands for no switch. Returns false with the cause in @why.
 */
bool sn_network_spec_load(struct sn_network_spec *spec, const char *text, struct sn_why *why);

/* Return @spec with all its parts, in a form that sn_network_spec_parse() accepts. */
struct sn_network_text sn_network_spec_text(const struct sn_network_spec *spec);

/* Return what a NIC must know of the network that @spec describes. */
struct sn_network_traits sn_network_spec_traits(const struct sn_network_spec *spec);

/* Return how long @len_bytes, which is less than 2 GiB, take at the rate of @spec, rounded up. */
static inline uint64_t sn_network_time_ns(const struct sn_network_spec *spec, uint64_t len_bytes)
{
	return (8 * len_bytes * SN_SECOND_NS + spec->rate_bps - 1) / spec->rate_bps;
}

/* Return how many bytes pass in @time_ns at the rate of @spec. */
static inline uint64_t sn_network_bytes(const struct sn_network_spec *spec, uint64_t time_ns)
{
	return (unsigned __int128)time_ns * spec->rate_bps / SN_SECOND_NS / 8;
}

#endif
