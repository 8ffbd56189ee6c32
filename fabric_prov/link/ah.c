/*
 * Address handles. A domain has one for each host, however many peers run there, because EFA allows
 * only 1,024.
 */
#include "fabric_prov/link/link.h"

static struct sf_ah *find_ah(struct sf_domain *domain, const struct sf_name *name)
{
	sf_list_for_each(struct sf_ah, ah, &domain->ahs, node)
		if (ah->lid == name->lid && !memcmp(ah->gid, name->gid, sizeof(ah->gid)))
			return ah;
	return NULL;
}

static struct sf_ah *create_ah(struct sf_link *link, const struct sf_name *name)
{
	struct ibv_ah_attr attr = sf_link_ah_attr(link, name);
	struct sf_ah *ah = calloc(1, sizeof(*ah));

	if (!ah)
		return NULL;
	ah->verbs = ibv_create_ah(link->domain->pd, &attr);
	if (!ah->verbs) {
		free(ah);
		return NULL;
	}
	ah->lid = name->lid;
	memcpy(ah->gid, name->gid, sizeof(ah->gid));
	sf_list_append(&link->domain->ahs, &ah->node);
	return ah;
}

int sf_link_get_ah(struct sf_link *link, struct sf_link_peer *peer)
{
	if (peer->ah)
		return 0;
	peer->ah = find_ah(link->domain, &peer->name) ?: create_ah(link, &peer->name);
	if (!peer->ah)
		return sf_warn_errno("create an address handle");
	peer->ah->refcount++;
	return 0;
}

void sf_link_put_ah(struct sf_link *link, struct sf_link_peer *peer)
{
	struct sf_ah *ah = peer->ah;

	peer->ah = NULL;
	if (!ah || --ah->refcount)
		return;
	sf_warn_if(ibv_destroy_ah(ah->verbs), "destroy an address handle");
	sf_list_remove(&ah->node);
	free(ah);
}
