/* The decoder, for the other subcommands. */
#ifndef CLI_DECODE_DECODE_H
#define CLI_DECODE_DECODE_H

#include <stdint.h>
#include <stdio.h>

/*
 * Tell the story of the capture at @path with each of its packets, as softnic decode --packets
 * does, but without the file's name. @port is RoCE's UDP port, or 0 for 4791. A file that is
 * unreadable, or has no RoCE packet, ends the command with a message.
 */
void sn_decode_tell(FILE *out, const char *path, uint16_t port);

#endif
