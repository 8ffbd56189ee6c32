# shellcheck shell=bash
# fail,status=, device-fatal and device-removal, as stock programs see them.

a_write_is_refused_by_the_peer() {
	need ib_write_bw
	CLIENT_OPTIONS+=(--fault 'fail,status=REM_ACCESS_ERR,nth=5' --pcap run.pcap)
	start_server ib_write_bw -F -n 20
	start_client ib_write_bw -F -n 20
	finish client 1
	expect_match 'Failed status 10' client.err
	expect_explanation client 'RDMA WRITE .* IBV_WC_REM_ACCESS_ERR.* injected by --fault$'
	wait_until grep -q '^softnic:' server.err
	expect_explanation server 'refused RC_.*WRITE.* entered ERR: .* injected by a rule of the requester'
	softnic decode run.pcap >story || true
	expect_match 'remote access' story
}
add_test status/remote on_veth a_write_is_refused_by_the_peer

a_receive_fails() {
	SERVER_OPTIONS+=(--fault 'fail,status=loc_len_err,opcode=recv,nth=3')
	start_server ibv_rc_pingpong -g 0
	start_client ibv_rc_pingpong -g 0
	finish client 1
	finish server 1
	expect_match 'Failed status local length error' server.err
	expect_match 'Failed status remote invalid request error' client.err
	expect_explanation server 'receive wr_id 1 fails .* injected by --fault$'
	expect_explanation client 'IBV_WC_REM_INV_REQ_ERR.* injected by --fault'
}
add_test status/receive a_receive_fails

a_status_that_no_request_can_have_is_explained() {
	CLIENT_OPTIONS+=(--fault 'fail,status=REM_ACCESS_ERR,nth=5')
	pair ibv_rc_pingpong -g 0 -n 10
	expect_explanation client 'IBV_WC_REM_ACCESS_ERR has hit nothing.* SEND on RC$'
}
add_test status/unfit a_status_that_no_request_can_have_is_explained

endless_rnr_retries_are_explained() {
	CLIENT_OPTIONS+=(--fault 'fail,status=RNR_RETRY_EXC_ERR')
	pair ibv_rc_pingpong -g 0 -n 10
	expect_explanation client 'has hit nothing.* SEND on RC, whose QP has rnr_retry 7'
}
add_test status/unfit-qp endless_rnr_retries_are_explained

a_removal_ends_rping_at_both_ends() {
	need rping
	start server softnic run "${OPTIONS[@]}" -- rping -s -a "$SERVER_ADDRESS"
	wait_until cm-listens "${PIDS[server]}"
	on_peer start client softnic run "${OPTIONS[@]}" --fault device-removal,after=100 -- \
		rping -c -a "$SERVER_ADDRESS"
	wait_until grep -q 'server DISCONNECT EVENT' server.err
	wait_until grep -q 'cma detected device removal' client.err
	expect_match '^softnic: --fault: the removal of the device is injected' client.err
	may_explain client server
}
add_test removal/rping on_veth a_removal_ends_rping_at_both_ends

a_crash_and_its_recovery_reach_asyncwatch() {
	need ibv_asyncwatch
	run watch softnic run -- bash -c '
		ibv_asyncwatch >events & until [[ -s events ]]; do sleep 0.02; done
		softnic fault device-fatal
		softnic status >status
		softnic fault >hits
		! ibv_devinfo && cat /sys/class/infiniband/softnic0/ports/1/state >state
		softnic fault none
		! wait $! && ibv_devinfo >devinfo'
	expect_count 2 'IBV_EVENT_DEVICE_FATAL' events
	expect_match 'STUCK +its device has had a fatal error, which was injected by softnic fault' status
	expect_match '^ +1 .* device-fatal$' hits
	expect_match '^1: DOWN$' state
	expect_match 'PORT_ACTIVE' devinfo
	expect_match '^softnic: ibv_open_device fails with EIO: .* injected by softnic fault' watch.err
	may_explain watch
}
add_test fatal/asyncwatch a_crash_and_its_recovery_reach_asyncwatch

a_removed_device_is_listed_nowhere() {
	need ibv_devices
	run list softnic run --devices 2 --fault device-removal,device=softnic0 -- \
		sh -c 'ibv_devices; ls /sys/class/infiniband /sys/class/infiniband_verbs'
	expect_count 3 softnic1 list.out
	expect_count 0 softnic0 list.out
	expect_count 2 '^softnic: softnic0 is not listed: its removal was injected by --fault$' list.err
	may_explain list
}
add_test removal/unlisted a_removed_device_is_listed_nowhere

# the_provider_reports_a_lost_device RULE: fi_pingpong ends with an error instead of waiting.
the_provider_reports_a_lost_device() {
	need_part libfabric
	need fi_pingpong
	CLIENT_OPTIONS+=(--fault "$1,after=50")
	TCP_PORT=47592 start_server fi_pingpong -p softnic -e rdm -S 64 -I 1000
	start_client fi_pingpong -p softnic -e rdm -S 64 -I 1000
	if wait "${PIDS[client]}"; then fail "the client succeeded"; fi
	expect_match 'cq_readerr: a verbs request failed' client.err
	may_explain client server
}
add_test fatal/provider the_provider_reports_a_lost_device device-fatal
add_test removal/provider the_provider_reports_a_lost_device device-removal
