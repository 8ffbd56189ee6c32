/* Answering a hello, which is the first message of a connection to the daemon. */
#ifndef SOFTNIC_DAEMON_HELLO_H
#define SOFTNIC_DAEMON_HELLO_H

#include "softnic/daemon/server.h"

/* Answer the first message of the connection @fd, and close @fd unless it is granted a lease. */
void sn_hello_answer(struct sn_server *server, int fd);

#endif
