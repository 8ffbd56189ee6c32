# shellcheck shell=bash
# Our libfabric provider outlives failed QPs and pulled cables, and gives a peer up in time.

# shellcheck source=tests/harness/shell/provider.sh
source "$SRCDIR/tests/harness/shell/provider.sh"
# shellcheck source=tests/harness/shell/lab.sh
source "$SRCDIR/tests/harness/shell/lab.sh"

INTERRUPTED='the connection is interrupted'
PEER=$STAGE/build/tests/fabric/outage-peer

# faulty_pingpong ENDPOINT RULE: the client has RULE, and every message must still be right.
faulty_pingpong() {
	need_part libfabric
	need fi_pingpong
	OPTIONS+=(--min-timeout 0)
	CLIENT_OPTIONS+=(--fault "$2")
	FI_LOG_LEVEL=warn TCP_PORT=47592 pair fi_pingpong -p softnic -e "$1" -c -S 65536 -I 100
	may_explain server client
	expect_match '^64k +100 +=100 ' client.out
}

# interrupted_pingpong ENDPOINT RULE: the rule must also have made a QP or a send fail.
interrupted_pingpong() {
	faulty_pingpong "$@"
	expect_match "$INTERRUPTED" <(cat server.err client.err)
}

# The port goes down after the client's first hello.
first_connection() { # ENDPOINT
	faulty_pingpong "$1" port-down,after=1,for=3s
	expect_match 'port active' client.err
}

need_peer() {
	[[ -x $PEER ]] || skip "cmocka or libfabric was not found by configure"
}

# start_peers ARGUMENT...: start a receiver, and a sender that then waits for the file "go".
start_peers() {
	need_peer
	start receiver softnic run --min-timeout 0 -- "$PEER" receive
	start sender softnic run --min-timeout 0 -- "$PEER" "$@"
	may_explain receiver sender
	wait_until grep -q ready sender.out
}

# Without an outage, fi_close waits for only 5 s.
close_in_outage() { # connected|unconnected
	start_peers inject "$1"
	run down softnic link softnic0 down
	touch go
	wait_until grep -q closing sender.out
	sleep 6
	run up softnic link softnic0 up
	finish sender
	wait_until grep -q 'received 100 messages' receiver.out
	finish receiver
}

# expect_failure_between LEAST_MS MOST_MS FILE: the sender's output in FILE has such a time.
expect_failure_between() {
	local ms
	ms=$(sed -n 's/^failed after \([0-9]*\) ms$/\1/p' "$3")
	((ms >= $1 && ms <= $2)) || fail "the send failed after '$ms' ms, not after $1 to $2"
}

killed_local_peer() {
	FI_SOFTNIC_PEER_TIMEOUT=3600 start_peers send connected
	kill -KILL "${PIDS[receiver]}"
	finish receiver 137
	touch go
	finish sender
	expect_failure_between 0 20000 sender.out
}

send_to_unplugged_host() { # PROGRAM
	softnic on h2 "$1" receive >receiver.log 2>&1 &
	"$1" send connected >sender.log &
	wait_until grep -qs ready sender.log
	softnic link h2:softnic0 down
	touch go
	wait $!
}

# The 4 s start when the device gives the send up.
unplugged_peer() { # DEVICE_TIMEOUT_MS
	need_peer
	FI_SOFTNIC_PEER_TIMEOUT=4 in_lab 2 1 --min-timeout=0 send_to_unplugged_host "$PEER"
	may_explain lab
	expect_failure_between $(($1 + 4000)) $(($1 + 12000)) sender.log
}

for profile in default connectx5 efa; do
	# An RC QP gives up after 1.9 s, and an SRD send after 10 s.
	device_timeout_ms=1800
	[[ $profile != efa ]] || device_timeout_ms=10000
	on=(on_profile "$profile")
	for endpoint in rdm msg; do
		add_test "$profile/$endpoint/qp-errors" "${on[@]}" interrupted_pingpong $endpoint qp-error,after=300
		add_test "$profile/$endpoint/port-down" "${on[@]}" interrupted_pingpong $endpoint \
			"port-down,after=300,for=$((device_timeout_ms + 1500))ms"
		add_test "$profile/$endpoint/first-connection" "${on[@]}" first_connection $endpoint
	done
	add_test "$profile/close/connected" "${on[@]}" close_in_outage connected
	add_test "$profile/close/unconnected" "${on[@]}" close_in_outage unconnected
	add_test "$profile/killed-local-peer" "${on[@]}" killed_local_peer
	add_test "$profile/unplugged-peer" "${on[@]}" unplugged_peer $device_timeout_ms
done

# While the server is stopped, the client's probe stays in flight. SRD cannot cancel a send, so the
# server first acknowledges the client's last message, and the client is left waiting for a reply.
kill_stopped_server() {
	local pingpong=(fi_pingpong -p softnic -e msg -S 64 -I 100000000) server client
	softnic on h2 "${pingpong[@]}" >server.log 2>&1 &
	server=$!
	wait_until host_listens h2 47592
	"${pingpong[@]}" h2 >client.log 2>&1 &
	client=$!
	wait_until has_sent_packets
	softnic fault --host h2 drop,opcode=request
	sleep 0.5
	kill -STOP $server
	sleep 3
	kill -KILL $server
	! wait $client
}

has_sent_packets() {
	(($(</sys/class/infiniband/softnic0/ports/1/counters/port_xmit_packets) > 1000))
}

# The end of the connection is reported before the device gives that send up.
killed_remote_peer() {
	need_part libfabric
	need fi_pingpong
	in_lab 2 1 --profile=efa kill_stopped_server
	may_explain lab
	expect_match 'cq_readerr: ' client.log
	expect_count 0 IBV_WC_RESP_TIMEOUT_ERR client.log
}
add_test efa/msg/killed-remote-peer killed_remote_peer

# every_device_has_sent BYTES: succeed if each device of the three hosts has sent that much.
every_device_has_sent() {
	local host device words
	for host in h1 h2 h3; do
		for device in softnic0 softnic1; do
			words=$(softnic on $host cat /sys/class/infiniband/$device/ports/1/counters/port_xmit_data)
			((words * 4 >= $1)) || return 1
		done
	done
}

# The job repeats its checked traffic from before the outage until after it.
mpi_job_across_outage() {
	FI_LOG_LEVEL=warn mpirun -x FI_LOG_LEVEL --host h1:2,h2:2,h3:2 mpi-check --repeat-until stop \
		>job.out 2>job.log </dev/null &
	wait_until grep -qs '^atomics: ok' job.out
	wait_until every_device_has_sent $((3 << 20))
	softnic link h2:softnic0 down
	softnic link h3:softnic1 down
	sleep 10
	softnic link h2:softnic0 up
	softnic link h3:softnic1 up
	touch stop
	wait $!
}

open_mpi_on_two_rails() {
	need_part libfabric
	need mpirun mpi-check
	in_lab 3 2 --middleware=softnic --min-timeout=0 mpi_job_across_outage
	expect_equal "the job's output" "$(cat job.out)" \
		"$(printf '%s: ok on 6 ranks\n' point-to-point collectives one-sided atomics repeats)"
	expect_match "$INTERRUPTED" job.log
}
TIME_LIMIT=120 add_test open-mpi open_mpi_on_two_rails
