/* fi_getinfo(): what the provider supports, and how a program's hints narrow it. */
#ifndef FABRIC_PROV_INFO_H
#define FABRIC_PROV_INFO_H

#include "fabric_prov/common/limits.h"

/*
 * Implement fi_getinfo(): store in @info a list with one entry for each device and endpoint type
 * that matches @hints, which may be NULL. Returns 0, -FI_ENODATA if there is no such entry, or
 * -FI_ENOMEM.
 */
int sf_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags,
	       const struct fi_info *hints, struct fi_info **info);

/*
 * Return whether @supported, which holds the provider's capabilities and maxima, can satisfy
 * @hints. If it cannot, the first field that fails is logged at the level info.
 */
bool sf_hints_match(const struct fi_info *hints, const struct fi_info *supported);

/*
 * Return @caps with the bits that they imply. No kind of transfer implies all kinds, and a kind
 * without a direction, such as FI_MSG without FI_SEND or FI_RECV, implies all its directions.
 */
uint64_t sf_caps_with_modifiers(uint64_t caps);

/*
 * Reduce @info from the provider's maxima to what @hints request, and to the defaults where they
 * request nothing. @hints is NULL, or has passed sf_hints_match(). @version is the program's API
 * version.
 */
void sf_hints_apply(uint32_t version, const struct fi_info *hints, struct fi_info *info);

#endif
