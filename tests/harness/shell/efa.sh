# shellcheck shell=bash
# What the tests of libfabric's efa provider share.

# efa_pingpong OPTION...: a pair of fi_pingpong, without the provider's shared-memory shortcut.
# From libfabric 2.1 the first fabric is efa-direct. It carries messages of one packet only, and
# fi_pingpong silently leaves out larger sizes. Releases that have that fabric also have -f.
efa_pingpong() {
	local fabric=()
	need fi_pingpong
	[[ $(fi_pingpong -h 2>&1) != *'-f <fabric>'* ]] || fabric=(-f efa)
	export FI_EFA_ENABLE_SHM_TRANSFER=0
	TCP_PORT=47592 pair fi_pingpong -p efa "${fabric[@]}" "$@"
}
