/* The names of verbs' constants, for messages. A value that has none is called "unknown". */
#ifndef SOFTNIC_CORE_OBJECTS_NAMES_H
#define SOFTNIC_CORE_OBJECTS_NAMES_H

#include <infiniband/verbs.h>
#include <inttypes.h>

#include "softnic/util/log.h"

/* The format that begins a message about a send request. It takes the verb and the wr_id. */
#define SN_SEND_WR "%s: wr_id %" PRIu64

/* Return the name of @state, such as "RTS". */
const char *sn_state_name(enum ibv_qp_state state);

/* Return the name of @type, such as "RC". IBV_QPT_DRIVER is called "SRD". */
const char *sn_qp_type_name(enum ibv_qp_type type);

/* Return the name of the error @status, such as "IBV_WC_WR_FLUSH_ERR". */
const char *sn_status_name(enum ibv_wc_status status);

/* Return the name of the single access flag @flag, such as "IBV_ACCESS_LOCAL_WRITE". */
const char *sn_access_name(unsigned int flag);

/* Return the names of the flags in the ibv_qp_attr_mask @mask, joined by " | ". */
struct sn_why sn_attr_mask_names(unsigned int mask);

#endif
