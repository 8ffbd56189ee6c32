/* The answers of RDMA netlink: the kernel's, if it has any, with softnic's devices added. */
#ifndef VERBS_PROVIDER_PRELOAD_NLDEV_H
#define VERBS_PROVIDER_PRELOAD_NLDEV_H

#include <linux/netlink.h>
#include <stdint.h>

/*
 * Queue the whole answer to @request, a complete message, on the stand-in socket @fd. An error in
 * the request is part of that answer. Returns 0, or an errno if the answer could not be queued.
 */
int sn_nldev_answer(int fd, const struct nlmsghdr *request);

#endif
