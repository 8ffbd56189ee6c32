#include "softnic/host/relay_packet.h"

#include <string.h>

#include "softnic/core/cm/registry.h"
#include "wire/icrc.h"

void sn_relay_build(uint16_t port, const struct sn_route *route, const struct sn_packet *packet,
		    const uint8_t *payload, struct sn_relay *out)
{
	*out = (struct sn_relay){ .ip_udp = { .src = route->src,
					      .dst = route->dst,
					      .src_port = port,
					      .dst_port = port,
					      .tos = sn_tos_for_sending(route->tos),
					      .ttl = sn_route_ttl(route) },
				  .ifindex = SN_LOOPBACK_IFINDEX,
				  .len_bytes = sn_packet_bytes(packet),
				  .is_from_daemon = true };

	uint8_t *at = sn_packet_encode(out->packet, packet);

	if (payload)
		memcpy(at, payload, SN_TEARDOWN_MAD_BYTES);
	sn_icrc_seal(&out->ip_udp, out->packet, out->len_bytes);
}
