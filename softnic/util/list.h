/* An intrusive, circular list. A head and a node that is on no list both point at themselves. */
#ifndef SOFTNIC_UTIL_LIST_H
#define SOFTNIC_UTIL_LIST_H

#include "softnic/util/util.h"

struct sn_list {
	struct sn_list *next;
	struct sn_list *prev;
};

/* The body may remove @node. */
#define sn_list_for_each(node, head)                                              \
	for (struct sn_list * (node) = (head)->next, *node##_next = (node)->next; \
	     (node) != (head); (node) = node##_next, node##_next = (node)->next)

static inline void sn_list_init(struct sn_list *list)
{
	list->next = list->prev = list;
}

static inline bool sn_list_is_empty(const struct sn_list *list)
{
	return list->next == list;
}

/* Does nothing to a node that is on no list. */
static inline void sn_list_remove(struct sn_list *node)
{
	node->prev->next = node->next;
	node->next->prev = node->prev;
	sn_list_init(node);
}

/* Does nothing to a node that is on a list already. */
static inline void sn_list_append(struct sn_list *head, struct sn_list *node)
{
	if (!sn_list_is_empty(node))
		return;
	node->prev = head->prev;
	node->next = head;
	head->prev->next = node;
	head->prev = node;
}

static inline void sn_list_prepend(struct sn_list *head, struct sn_list *node)
{
	sn_list_append(head->next, node);
}

#endif
