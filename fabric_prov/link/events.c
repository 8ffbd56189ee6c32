/*
 * The async events of a domain's device. The context of each CQ and SRQ is its link, and a QP finds
 * its link through its CQ.
 */
#include "fabric_prov/link/link.h"

static void handle_qp_event(struct ibv_qp *qp, enum ibv_event_type type)
{
	struct sf_link *link = qp->send_cq->cq_context;

	if (type != IBV_EVENT_QP_LAST_WQE_REACHED)
		sf_warn("QP 0x%x: %s", qp->qp_num, ibv_event_type_str(type));
	if (!link->has_stopped)
		link->ops->qp_event(link, qp, type);
}

static void break_link(struct sf_link *link, enum ibv_event_type type)
{
	sf_warn("%s: %s, so its endpoints can no longer be used", link->domain->device->name,
		ibv_event_type_str(type));
	link->is_broken = true;
}

void sf_link_handle_event(struct sf_domain *domain, const struct ibv_async_event *event)
{
	enum ibv_event_type type = event->event_type;

	switch (type) {
	case IBV_EVENT_QP_FATAL:
	case IBV_EVENT_QP_REQ_ERR:
	case IBV_EVENT_QP_ACCESS_ERR:
	case IBV_EVENT_QP_LAST_WQE_REACHED:
		handle_qp_event(event->element.qp, type);
		break;
	case IBV_EVENT_CQ_ERR:
		break_link(event->element.cq->cq_context, type);
		break;
	case IBV_EVENT_SRQ_ERR:
		break_link(event->element.srq->srq_context, type);
		break;
	case IBV_EVENT_PORT_ERR:
	case IBV_EVENT_PORT_ACTIVE:
	case IBV_EVENT_LID_CHANGE:
	case IBV_EVENT_PKEY_CHANGE:
	case IBV_EVENT_GID_CHANGE:
		if (event->element.port_num == domain->device->port)
			sf_warn("%s: %s", domain->device->name, ibv_event_type_str(type));
		break;
	default:
		sf_log(FI_LOG_INFO, "%s: %s", domain->device->name, ibv_event_type_str(type));
	}
}
