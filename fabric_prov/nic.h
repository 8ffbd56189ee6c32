/* The description of a port in info->nic, by which MPI chooses among the ports of a host. */
#ifndef FABRIC_PROV_NIC_H
#define FABRIC_PROV_NIC_H

#include "fabric_prov/common/device.h"

/* Return a new description of @device, which fi_freeinfo() closes, or NULL without memory. */
struct fid_nic *sf_nic_new(const struct sf_device *device);

#endif
