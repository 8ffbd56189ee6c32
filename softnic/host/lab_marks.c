#include "softnic/host/lab_marks.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "softnic/host/names.h"

struct mark_path {
	char text[128];
};

static struct mark_path path_of(const struct in6_addr *addr, enum sn_peer_fault fault)
{
	struct mark_path path;

	snprintf(path.text, sizeof(path.text), SN_LAB_FOLDER "/%s.%s", sn_addr_text(addr).text,
		 fault == SN_PEER_CABLE_PULLED ? "pulled" : "rules");
	return path;
}

int sn_lab_mark_set(const struct in6_addr *addr, enum sn_peer_fault fault, bool is_set)
{
	struct mark_path path = path_of(addr, fault);

	if (is_set)
		return mknod(path.text, S_IFREG, 0) && errno != EEXIST ? errno : 0;
	return unlink(path.text) && errno != ENOENT ? errno : 0;
}

enum sn_peer_fault sn_lab_mark_find(const struct in6_addr *addr)
{
	if (!access(path_of(addr, SN_PEER_CABLE_PULLED).text, F_OK))
		return SN_PEER_CABLE_PULLED;
	return access(path_of(addr, SN_PEER_HAS_RULES).text, F_OK) ? SN_PEER_FAULT_UNKNOWN
								   : SN_PEER_HAS_RULES;
}
