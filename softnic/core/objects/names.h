/* The names that programs know verbs' constants by, for our sentences. */
#ifndef SOFTNIC_CORE_OBJECTS_NAMES_H
#define SOFTNIC_CORE_OBJECTS_NAMES_H

#include <infiniband/verbs.h>

#include "softnic/util/log.h"

const char *sn_state_name(enum ibv_qp_state state);
const char *sn_qp_type_name(enum ibv_qp_type type);
const char *sn_status_name(enum ibv_wc_status status);
const char *sn_access_name(unsigned int flag);

/* The flags of an ibv_qp_attr_mask, joined by " | ". */
struct sn_why sn_attr_mask_names(unsigned int mask);

#endif
