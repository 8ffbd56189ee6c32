/* One of our own captures, as a line for each packet. */
#ifndef CLI_LISTING_H
#define CLI_LISTING_H

void sn_cli_list_packets(const char *path);

#endif
