/*
 * An intrusive, circular, doubly linked list. The head of an empty list points at itself, and so
 * does a node that is on no list.
 */
#ifndef SOFTNIC_UTIL_LIST_H
#define SOFTNIC_UTIL_LIST_H

#include "softnic/util/util.h"

struct sn_list {
	struct sn_list *next;
	struct sn_list *prev;
};

/* Loop over the nodes of the list @head. The body may remove @node. */
#define sn_list_for_each(node, head)                                              \
	for (struct sn_list * (node) = (head)->next, *node##_next = (node)->next; \
	     (node) != (head); (node) = node##_next, node##_next = (node)->next)

/* Make @list an empty head, or a node that is on no list. */
static inline void sn_list_init(struct sn_list *list)
{
	list->next = list->prev = list;
}

/* Whether the head @list has no nodes. For a node, whether it is on no list. */
static inline bool sn_list_is_empty(const struct sn_list *list)
{
	return list->next == list;
}

/* Remove @node from its list. Does nothing if it is on no list. */
static inline void sn_list_remove(struct sn_list *node)
{
	node->prev->next = node->next;
	node->next->prev = node->prev;
	sn_list_init(node);
}

/* Insert @node before @head, which is at the list's end. Does nothing if @node is on a list. */
static inline void sn_list_append(struct sn_list *head, struct sn_list *node)
{
	if (!sn_list_is_empty(node))
		return;
	node->prev = head->prev;
	node->next = head;
	head->prev->next = node;
	head->prev = node;
}

/* Insert @node after @head, which is at the list's start. Does nothing if @node is on a list. */
static inline void sn_list_prepend(struct sn_list *head, struct sn_list *node)
{
	sn_list_append(head->next, node);
}

#endif
