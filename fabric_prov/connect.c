#include "fabric_prov/connect.h"

#include "fabric_prov/common/sockets.h"
#include "fabric_prov/context.h"
#include "fabric_prov/handles.h"

static int import_address(struct sf_name *name, uint32_t format, const void *addr, size_t len)
{
	if (addr && sf_name_import(name, format, addr, len))
		return 0;
	return sf_warn_error(FI_EINVAL, "the address is not in the format %s",
			     sf_tostr(&format, FI_TYPE_ADDR_FORMAT));
}

int sf_bind_stream(struct sf_watch *watch, uint32_t format, const void *addr, size_t len,
		   const struct sf_device *device)
{
	struct sf_name local = { 0 };
	int error = addr ? import_address(&local, format, addr, len) : 0;

	if (error)
		return error;

	int fd = sf_socket_bind(SOCK_STREAM, sf_family_of_format(format), &local, device);

	if (fd < 0)
		return fd;
	sf_watch_close(watch);
	watch->fd = fd;
	return 0;
}

int sf_getopt_cm_data_size(fid_t fid, int level, int name, void *value, size_t *len)
{
	if (level != FI_OPT_ENDPOINT || name != FI_OPT_CM_DATA_SIZE)
		return -FI_ENOPROTOOPT;
	return sf_copy_out(value, len, &(size_t){ SF_CM_DATA_BYTES }, sizeof(size_t))
		       ? 0
		       : -FI_ETOOSMALL;
}

/* An endpoint answers lookups if programs know it by a socket address, or if it has a service. */
static int init_connectionless_address(struct sf_ep *ep, const struct fi_info *info)
{
	uint32_t format = ep->domain->addr_format;
	struct sf_name local = { 0 };

	if (info->src_addr && sf_is_sockaddr_format(format) &&
	    import_address(&local, format, info->src_addr, info->src_addrlen))
		return -FI_EINVAL;
	if (info->src_addr && !sf_is_sockaddr_format(format))
		sf_name_import(&local, format, info->src_addr, info->src_addrlen);
	if (!sf_is_sockaddr_format(format) && (local.qpn || !local.port))
		return 0;
	return sf_ep_listen_for_lookups(ep, &local);
}

int sf_ep_init_address(struct sf_ep *ep, const struct fi_info *info)
{
	struct sf_cm *cm = ep->cm;

	if (!cm)
		return init_connectionless_address(ep, info);
	if (info->handle)
		return sf_handle_take(info->handle, cm);
	return info->src_addr ? sf_bind_stream(&cm->socket, cm->addr_format, info->src_addr,
					       info->src_addrlen, ep->domain->device)
			      : 0;
}

/* What a call passes on to the function that carries it out. */
struct cm_call {
	const void *addr, *data;
	size_t len;
	void *out;
	size_t *out_len;
};

/* Run @function with the domain's lock, if the endpoint is in one of the @states, a mask of bits.
 */
static int call_in_states(struct fid *fid, unsigned states,
			  int (*function)(struct sf_cm *, const struct cm_call *),
			  const struct cm_call *call)
{
	struct sf_ep *ep = ((struct sf_ctx *)fid)->ep;
	int result;

	if (!ep->cm)
		return sf_warn_error(FI_ENOSYS, "only an FI_EP_MSG endpoint has this call");
	sf_lock(ep->domain);
	if (states & 1U << ep->cm->state && !ep->domain->is_inherited)
		result = function(ep->cm, call);
	else
		result = sf_warn_error(FI_EOPBADSTATE,
				       "the state of the connection does not allow this call");
	sf_unlock(ep->domain);
	return result;
}

#define STARTED_STATES \
	(1U << SF_CM_REQUESTING | 1U << SF_CM_ACCEPTED | 1U << SF_CM_CONNECTED | 1U << SF_CM_ENDED)

static int set_name(struct sf_cm *cm, const struct cm_call *call)
{
	return sf_bind_stream(&cm->socket, cm->addr_format, call->addr, call->len,
			      cm->ep->domain->device);
}

static int get_name(struct sf_cm *cm, const struct cm_call *call)
{
	int error = cm->socket.fd < 0 ? set_name(cm, call) : 0;

	if (error)
		return error;

	struct sf_name name = sf_socket_name(cm->socket.fd, cm->ep->domain->device);

	return sf_name_copy_out(&name, cm->addr_format, call->out, call->out_len);
}

static int get_peer(struct sf_cm *cm, const struct cm_call *call)
{
	return sf_name_copy_out(&cm->remote, cm->addr_format, call->out, call->out_len);
}

static int start_connect(struct sf_cm *cm, const struct cm_call *call)
{
	struct sf_name remote;
	int error = import_address(&remote, FI_SOCKADDR, call->addr, sizeof(union sf_address))
			    ?: sf_ctx_enable(&cm->ep->self);

	if (!error && cm->socket.fd < 0)
		error = sf_bind_stream(&cm->socket,
				       sf_name_is_v4(&remote) ? FI_SOCKADDR_IN : FI_SOCKADDR_IN6,
				       NULL, 0, cm->ep->domain->device);
	return error ?: sf_cm_connect(cm, &remote, call->data, call->len);
}

static int start_accept(struct sf_cm *cm, const struct cm_call *call)
{
	return sf_ctx_enable(&cm->ep->self) ?: sf_cm_accept(cm, call->data, call->len);
}

static int shut_down(struct sf_cm *cm, const struct cm_call *call)
{
	sf_cm_shut_down(cm);
	return 0;
}

static int set_connectionless_name(struct sf_ep *ep, const void *addr, size_t len)
{
	struct sf_name local;

	if (!sf_is_sockaddr_format(ep->domain->addr_format))
		return sf_warn_error(FI_ENOSYS, "only a socket address can be set");

	int error = import_address(&local, ep->domain->addr_format, addr, len);

	if (error)
		return error;
	sf_lock(ep->domain);
	if (ep->self.enabled || !sf_list_empty(&ep->peers) || ep->domain->is_inherited)
		error = sf_warn_error(FI_EOPBADSTATE, "the endpoint is already in use");
	else
		error = sf_ep_listen_for_lookups(ep, &local);
	sf_unlock(ep->domain);
	return error;
}

static int ep_setname(fid_t fid, void *addr, size_t len)
{
	struct sf_ep *ep = ((struct sf_ctx *)fid)->ep;

	if (!ep->cm)
		return set_connectionless_name(ep, addr, len);
	return call_in_states(fid, 1U << SF_CM_IDLE, set_name,
			      &(struct cm_call){ .addr = addr, .len = len });
}

static int ep_getname(fid_t fid, void *addr, size_t *len)
{
	const struct sf_ep *ep = ((struct sf_ctx *)fid)->ep;

	if (!ep->cm)
		return sf_name_copy_out(&ep->link->name, ep->domain->addr_format, addr, len);
	return call_in_states(fid, ~0U, get_name, &(struct cm_call){ .out = addr, .out_len = len });
}

static int ep_getpeer(struct fid_ep *fid, void *addr, size_t *len)
{
	return call_in_states(&fid->fid, ~(1U << SF_CM_IDLE), get_peer,
			      &(struct cm_call){ .out = addr, .out_len = len });
}

static int ep_connect(struct fid_ep *fid, const void *addr, const void *data, size_t len)
{
	return call_in_states(&fid->fid, 1U << SF_CM_IDLE, start_connect,
			      &(struct cm_call){ .addr = addr, .data = data, .len = len });
}

static int ep_accept(struct fid_ep *fid, const void *data, size_t len)
{
	return call_in_states(&fid->fid, 1U << SF_CM_REQUESTED, start_accept,
			      &(struct cm_call){ .data = data, .len = len });
}

static int ep_shutdown(struct fid_ep *fid, uint64_t flags)
{
	if (flags)
		return sf_warn_error(FI_EBADFLAGS, "fi_shutdown takes no flags");
	return call_in_states(&fid->fid, STARTED_STATES, shut_down, NULL);
}

struct fi_ops_cm sf_cm_ops = {
	.size = sizeof(sf_cm_ops),
	.setname = ep_setname,
	.getname = ep_getname,
	.getpeer = ep_getpeer,
	.connect = ep_connect,
	.listen = SF_ENOSYS,
	.accept = ep_accept,
	.reject = SF_ENOSYS,
	.shutdown = ep_shutdown,
	.join = SF_ENOSYS,
};
