# shellcheck shell=bash
# Every call of the set-up of rping and of our libfabric provider fails in turn.
# tests/stress/nth_call_test.sh adds the posts, the teardown and a check of the heap.

# shellcheck source=tests/harness/shell/nth_call.sh
source "$SRCDIR/tests/harness/shell/nth_call.sh"

RPING_CALLS=(rdma_create_event_channel rdma_create_id ibv_alloc_pd
	ibv_create_comp_channel ibv_create_cq ibv_create_qp ibv_modify_qp ibv_reg_mr)

rping_server() {
	sweep_rping server setup
	expect_failed_calls injected "${RPING_CALLS[@]}" rdma_bind_addr rdma_listen rdma_accept
	# librdmacm's own channel and PD are not the program's calls.
	expect_count 1 'rdma_create_event_channel' injected
	expect_count 1 'ibv_alloc_pd' injected
	expect_count 3 'ibv_reg_mr' injected
}
add_test rping/server rping_server

rping_client() {
	sweep_rping client setup
	expect_failed_calls injected "${RPING_CALLS[@]}" rdma_resolve_addr rdma_resolve_route \
		rdma_connect
	expect_count 0 'ibv_open_device|ibv_query_|ibv_get_device_list|rdma_init_qp_attr' injected
}
add_test rping/client rping_client

# These calls of the set-up come again with each ping, or from another thread.
rping_other_calls() {
	local n=0 rule
	need rping
	for rule in get_cm_event,nth={1,2,3} req_notify_cq,nth=1 post_recv,nth=1; do
		rping_with_rule client "fail,verb=$rule" $((++n))
		expect_count 1 "${rule%,*} fails with E[A-Z]+: $INJECTED" "client$n.err"
		expect_count 0 'ping data' "client$n.out"
	done
}
add_test rping/other-calls rping_other_calls

on_one_device() {
	need ibv_devinfo
	local rule=fail,verb=open_device,device=softnic1,errno=EACCES
	run first softnic run --devices 2 --fault "$rule" -- ibv_devinfo -d softnic0
	run_to_status 1 second softnic run --devices 2 --fault "$rule" -- ibv_devinfo -d softnic1
	expect_explanation second "ibv_open_device fails with EACCES: $INJECTED --fault"
}
add_test device-filter on_one_device

provider_setup() { # THE_LINKS_OWN_CALL
	sweep_provider fabric-nth-call rdm nth setup
	expect_failed_calls sweep.out ibv_get_device_list ibv_open_device ibv_query_{device,port,gid} \
		ibv_alloc_pd ibv_create_{comp_channel,cq,qp,ah} ibv_reg_mr ibv_modify_qp "$1"
}
add_test provider/rc provider_setup ibv_create_srq
add_test provider/srd on_srd provider_setup efadv_query_device

provider_with_failed_cq() {
	sweep_provider fabric-nth-call rdm after poll_cq --doubling
	expect_match '^1 reported softnic: ibv_poll_cq ' sweep.out
}
add_test provider/failed-cq provider_with_failed_cq

# Unless the provider posts a refused receive again, its 128 receives are soon gone.
provider_with_refused_receives() {
	need_part libfabric
	need fi_pingpong
	OPTIONS+=(--fault 'fail,verb=post_srq_recv,after=128,chance=50%')
	TCP_PORT=47592 pair fi_pingpong -p softnic -e rdm -S 64 -I 500 -c
	may_explain server client
	expect_match '^64 +500 +=500 ' client.out
	expect_failed_calls client.err ibv_post_srq_recv
}
add_test provider/refused-receives provider_with_refused_receives
