#include "wire/pause.h"

#include <linux/if_ether.h>
#include <string.h>

#include "wire/bytes.h"

enum {
	OPCODE_PFC = 0x0101,
	DEVICE_MAC_PREFIX = 0x0200,
	PORT_MAC_PREFIX = 0x0201
};

void sn_pfc_frame_encode(uint8_t *out, const struct sn_pfc_frame *frame)
{
	static const uint8_t mac_control_group[ETH_ALEN] = { 0x01, 0x80, 0xc2, 0, 0, 0x01 };
	uint8_t *header = out + SN_ETHERNET_BYTES;

	memset(out, 0, SN_PFC_FRAME_BYTES);
	memcpy(out, mac_control_group, ETH_ALEN);
	sn_put16(out + ETH_ALEN, PORT_MAC_PREFIX);
	memcpy(out + ETH_ALEN + 2, frame->paused.s6_addr + 12, 4);
	sn_put16(header - 2, ETH_P_PAUSE);
	sn_put16(header, OPCODE_PFC);
	sn_put16(header + 2, 1U << frame->priority);
	sn_put16(header + 4 + 2 * (size_t)frame->priority, frame->quanta);
}

bool sn_pfc_is_for_other_device(const uint8_t *pauser_mac, const uint8_t *sender_mac)
{
	return sn_get16(pauser_mac) == PORT_MAC_PREFIX &&
	       sn_get16(sender_mac) == DEVICE_MAC_PREFIX &&
	       memcmp(pauser_mac + 2, sender_mac + 2, ETH_ALEN - 2) != 0;
}
