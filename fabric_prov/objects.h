/*
 * The entry points that open the provider's objects. Each stores the new object in @out on success,
 * and logs the reason if it rejects an argument. The caller holds no lock.
 */
#ifndef FABRIC_PROV_OBJECTS_H
#define FABRIC_PROV_OBJECTS_H

#include <rdma/fi_atomic.h>
#include <rdma/fi_endpoint.h>

#include "fabric_prov/common/domain.h"

/*
 * Implement fi_domain(): open the device that @info names, or the first if it names none, and start
 * the progress thread. Returns 0, -FI_EINVAL if there is no such device, -FI_ENODEV if the device
 * cannot be opened, or another negative error if a resource is lacking.
 */
int sf_domain_open(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **out,
		   void *context);

/*
 * Implement fi_eq_open(). Returns 0, -FI_ENOSYS if @attr is NULL or names an unsupported wait
 * object, -FI_EMFILE or -FI_ENOMEM.
 */
int sf_eq_open(struct fid_fabric *fabric, struct fi_eq_attr *attr, struct fid_eq **out,
	       void *context);

/*
 * Implement fi_av_open(), and store the chosen type in @attr. Returns 0, -FI_EINVAL for invalid
 * attributes, -FI_ENOSYS for a shared or asynchronous AV, or -FI_ENOMEM.
 */
int sf_av_open(struct fid_domain *domain, struct fi_av_attr *attr, struct fid_av **out,
	       void *context);

/*
 * Implement fi_cq_open(), and store the chosen format in @attr. Returns 0, -FI_EINVAL for invalid
 * attributes, -FI_ENOSYS for an unsupported wait object, -FI_EMFILE or -FI_ENOMEM.
 */
int sf_cq_open(struct fid_domain *domain, struct fi_cq_attr *attr, struct fid_cq **out,
	       void *context);

/*
 * Implement fi_trywait() for one CQ or event queue. Returns 0 if the program may block on its
 * descriptor, -FI_EAGAIN if it can be read now, or -FI_EINVAL if it lacks FI_WAIT_FD.
 */
int sf_cq_trywait(struct fid *fid);
int sf_eq_trywait(struct fid *fid);

/* Implement fi_fabric(). Returns 0 or -FI_ENOMEM. */
int sf_fabric_open(struct fi_fabric_attr *attr, struct fid_fabric **out, void *context);

/*
 * Implement fi_passive_ep(). Returns 0, -FI_EINVAL if @info names no usable device or has an
 * invalid address, or the negative error of the call that failed.
 */
int sf_passive_open(struct fid_fabric *fabric, struct fi_info *info, struct fid_pep **out,
		    void *context);

/*
 * Implement fi_cntr_open(). Returns 0, -FI_EINVAL for invalid attributes, -FI_ENOSYS for an
 * unsupported wait object, or -FI_ENOMEM.
 */
int sf_cntr_open(struct fid_domain *domain, struct fi_cntr_attr *attr, struct fid_cntr **out,
		 void *context);

/*
 * Implement fi_endpoint(): open an endpoint and its link. Returns 0, -FI_EINVAL if @info asks for
 * an unsupported type or exceeds a limit, or the negative error of the call that failed.
 */
int sf_endpoint_open(struct fid_domain *domain, struct fi_info *info, struct fid_ep **out,
		     void *context);

/*
 * Implement fi_scalable_ep(): open an endpoint whose contexts share one link. Returns 0, -FI_EINVAL
 * if @info asks for a type other than FI_EP_RDM or exceeds a limit, or the negative error of the
 * call that failed.
 */
int sf_scalable_open(struct fid_domain *domain, struct fi_info *info, struct fid_ep **out,
		     void *context);

/* The operations behind fi_mr_reg(), fi_mr_regv() and fi_mr_regattr(). */
extern struct fi_ops_mr sf_mr_ops;

/* Count a new object of @domain, which cannot close before the object. Takes the domain's lock. */
void sf_domain_add_object(struct sf_domain *domain);

/*
 * Stop counting an object of @domain that is being closed. Takes the domain's lock.
 *
 * @refcount is the object's own count of bindings, and @what names the object in the log. Returns
 * 0, or -FI_EBUSY without any change if the object is still bound.
 */
int sf_domain_remove_object(struct sf_domain *domain, const unsigned *refcount, const char *what);

#endif
