/* Address handles. A domain has one for each host, however many peers it has there: EFA has 1,024.
 */
#include "fabric_prov/link/link.h"

static struct sf_ah *find(struct sf_domain *domain, const struct sf_name *name)
{
	sf_list_for_each(struct sf_ah, ah, &domain->handles, node)
		if (ah->lid == name->lid && !memcmp(ah->gid, name->gid, sizeof(ah->gid)))
			return ah;
	return NULL;
}

static struct sf_ah *create(struct sf_link *link, const struct sf_name *name)
{
	struct ibv_ah_attr path = sf_link_path(link, name);
	struct sf_ah *ah = calloc(1, sizeof(*ah));

	if (!ah)
		return NULL;
	ah->verbs = ibv_create_ah(link->domain->pd, &path);
	if (!ah->verbs) {
		free(ah);
		return NULL;
	}
	ah->lid = name->lid;
	memcpy(ah->gid, name->gid, sizeof(ah->gid));
	sf_list_append(&link->domain->handles, &ah->node);
	return ah;
}

int sf_route_take_ah(struct sf_link *link, struct sf_route *route)
{
	if (route->ah)
		return 0;
	route->ah = find(link->domain, &route->name) ?: create(link, &route->name);
	if (!route->ah)
		return sf_link_refused("create an address handle");
	route->ah->users++;
	return 0;
}

void sf_route_drop_ah(struct sf_link *link, struct sf_route *route)
{
	struct sf_ah *ah = route->ah;

	route->ah = NULL;
	if (!ah || --ah->users)
		return;
	ibv_destroy_ah(ah->verbs);
	sf_list_remove(&ah->node);
	free(ah);
}
