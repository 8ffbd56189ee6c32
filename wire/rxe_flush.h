/*
 * Soft-RoCE computes another ICRC for a FLUSH than the specification does, and drops a FLUSH that
 * has the right one. Its table gives that opcode no payload offset, so after the usual fields its
 * ICRC covers the BTH, the FETH and the RETH once more. sn_icrc_recover() and
 * sn_icrc_verify_captured() accept both forms.
 */
#ifndef WIRE_RXE_FLUSH_H
#define WIRE_RXE_FLUSH_H

#include <stdint.h>

/* Replace the right ICRC of the FLUSH @packet, which starts at its BTH, with Soft-RoCE's. */
void sn_icrc_convert_flush_for_rxe(uint8_t *packet);

#endif
