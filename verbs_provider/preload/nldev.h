/* The answers of RDMA netlink: the kernel's, where it has any, with our device added. */
#ifndef VERBS_PROVIDER_PRELOAD_NLDEV_H
#define VERBS_PROVIDER_PRELOAD_NLDEV_H

#include <linux/netlink.h>
#include <stdint.h>

/* Deliver the whole answer to @request to the stand-in socket @fd. Returns 0 or an errno. */
int sn_nldev_answer(int fd, const struct nlmsghdr *request);

#endif
