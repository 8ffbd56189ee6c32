#include "fabric_prov/common/eq_events.h"

bool sf_eq_add(struct sf_eq *eq, const struct sf_eq_event *event, const void *head,
	       size_t head_bytes, const void *data, size_t len)
{
	struct sf_eq_event *copy = malloc(sizeof(*copy) + head_bytes + len);

	pthread_mutex_lock(&eq->lock);
	if (copy) {
		*copy = *event;
		copy->len = head_bytes + len;
		sf_copy_out(copy->bytes, &head_bytes, head, head_bytes);
		sf_copy_out(copy->bytes + head_bytes, &len, data, len);
		sf_list_append(&eq->events, &copy->node);
	}
	eq->has_overrun |= !copy && event->source;
	eventfd_write(eq->event_fd, copy || eq->has_overrun);
	pthread_mutex_unlock(&eq->lock);
	return copy;
}

bool sf_eq_add_cm(struct sf_eq *eq, uint32_t kind, struct fid *source, struct fi_info *info,
		  const void *data, size_t len)
{
	struct fi_eq_cm_entry entry = { source, info };

	return sf_eq_add(eq, &(struct sf_eq_event){ .source = source, .kind = kind }, &entry,
			 sizeof(entry), data, len);
}

void sf_eq_add_error(struct sf_eq *eq, struct fid *source, enum sf_err err, int error,
		     const void *data, size_t len)
{
	struct sf_eq_event event = { .source = source,
				     .err = err,
				     .error = error ?: sf_err_to_errno(err) };

	if (eq)
		sf_eq_add(eq, &event, NULL, 0, data, len);
}

void sf_eq_remove(struct sf_eq *eq, struct sf_eq_event *event)
{
	eventfd_t count;

	sf_list_remove(&event->node);
	free(event);
	if (sf_list_empty(&eq->events) && !eq->has_overrun)
		eventfd_read(eq->event_fd, &count);
}

void sf_eq_unbind(struct sf_eq *eq, const struct fid *source)
{
	if (!eq)
		return;
	pthread_mutex_lock(&eq->lock);
	sf_list_for_each(struct sf_eq_event, event, &eq->events, node) {
		if (event->source != source)
			continue;
		if (event->kind == FI_CONNREQ) {
			struct fi_info *info = ((struct fi_eq_cm_entry *)event->bytes)->info;

			fi_close(info->handle);
			fi_freeinfo(info);
		}
		sf_eq_remove(eq, event);
	}
	pthread_mutex_unlock(&eq->lock);
	eq->refcount--;
}
