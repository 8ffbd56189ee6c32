/*
 * AF_IB addresses, which only an InfiniBand profile takes. A port's GID stands for its IPv4 address
 * and a service ID for a port number, so the connection manager sees only IP addresses.
 *
 * Once librdmacm has found that AF_IB works, it uses a newer set of commands for all addresses.
 */
#ifndef VERBS_PROVIDER_UCMA_AF_IB_H
#define VERBS_PROVIDER_UCMA_AF_IB_H

#include "verbs_provider/ucma/command.h"

/*
 * If @command is a create, a bind, a resolve or a join of the newer set, turn it into the older
 * command for IP addresses, and note any AF_IB address in @command->ib_service. Returns 0, or an
 * errno for an address that no port can have.
 */
int sn_ucma_convert_to_ip_command(struct sn_ucma_command *command);

/* Fill @response with the addresses of @id, or if @as_gids with its GIDs as AF_IB addresses. */
void sn_ucma_write_addresses(struct rdma_ucm_query_addr_resp *response, const struct sn_ucma_id *id,
			     bool as_gids);

/* Fill @data with the path record of @id. Returns false if its route is not resolved. */
bool sn_ucma_write_path_record(struct ib_path_rec_data *data, const struct sn_ucma_id *id);

/*
 * A REQ of an AF_IB id has no header of rdma_cm, and so has room for more private data. Move the
 * first bytes of the private data of @request to its @ib_private_data.
 */
void sn_ucma_split_private_data(struct sn_cm_message *request);

/* Undo sn_ucma_split_private_data() in the event's @param, which was filled from @request. */
void sn_ucma_join_private_data(struct rdma_ucm_conn_param *param,
			       const struct sn_cm_message *request);

#endif
