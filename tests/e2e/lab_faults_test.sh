# shellcheck shell=bash
# softnic link and softnic fault in a lab, and the tests that docs/lab.md shows.

# shellcheck source=tests/harness/shell/lab.sh
source "$SRCDIR/tests/harness/shell/lab.sh"
# shellcheck source=tests/harness/shell/manual.sh
source "$SRCDIR/tests/harness/shell/manual.sh"

# run_lab_block: run a block that makes a lab and injects a fault there.
run_lab_block() {
	need_lab
	run_block
	may_explain block
}

the_failover_test() {
	cp "$STAGE/build/lib/softnic/lesson-failover" failover
	run_lab_block
	expect_equal "the rails" "$(sed -n 's/.*the data takes rail //p' sender.log | xargs)" '0. 1. 0.'
	expect_match '^Receiver: all [0-9]+ blocks are right' block.out
	expect_match "RETRY_EXC_ERR.* injected: softnic link has taken the peer's port down" block.err
}
add_block_test manual/failover docs/lab.md './failover receive' the_failover_test

the_partition_test() {
	need rping
	run_lab_block
	expect_match '^h3 +[1-9][0-9]*  all +drop,dir=in,peer=198.18.0.1$' block.out
}
add_block_test manual/partition docs/lab.md 'rping -s' the_partition_test

# reaches ADDRESS [SECONDS]: succeed if TCP reaches that host, which then refuses the connection.
reaches() {
	[[ $(timeout "${2:-20}" bash -c "exec 3<>/dev/tcp/$1/9" 2>&1 || true) == *refused* ]]
}

pulling_a_cable_stops_tcp_on_its_rail() {
	softnic on h2 port-steps "'!softnic link softnic1 down' events states" >steps
	expect_equal "the steps on h2" "$(xargs <steps)" 'events: 1:PORT_ERR states: ACTIVE DOWN'
	expect_equal "the steps on h1" "$(port-steps states resolve=198.18.1.2 resolve=198.18.1.3 | xargs)" \
		'states: ACTIVE ACTIVE resolve: RDMA_CM_EVENT_ADDR_ERROR ETIMEDOUT resolve: RDMA_CM_EVENT_ADDR_RESOLVED 0'
	! reaches h2-1 0.2 || fail "TCP crossed a pulled cable"
	reaches h2
	reaches h3-1
	softnic on h2 port-steps "'!softnic on h3 softnic link h2:softnic1 up' events" >steps
	expect_equal "the steps on h2" "$(<steps)" 'events: 1:PORT_ACTIVE'
	reaches h2-1
}

a_cable() {
	in_lab 3 2 pulling_a_cable_stops_tcp_on_its_rail
	may_explain lab
	expect_match "ADDR_ERROR: .* 198.18.1.2 .* injected: softnic link has taken the peer's port down" lab.err
}
add_test cable a_cable

listed_rules() {
	softnic fault "$@" | sed -E '1d; s/ +/ /g' | paste -sd '|'
}

rules_are_for_their_hosts() {
	softnic fault --host all delay=1us
	softnic fault --host h2 'drop, peer = H1 + h3-1 ,opcode=write'
	expect_equal "the rules" "$(listed_rules)" \
		'h1 0 all delay=1us|h2 0 all drop, peer =198.18.0.1+198.18.1.1+198.18.1.3 ,opcode=write|h3 0 all delay=1us'
	softnic fault drop
	expect_equal "h1" "$(port-steps write=00)" 'write: lost'
	expect_equal "h3" "$(softnic on h3 port-steps write=00)" 'write: success'
	expect_equal "the rules of h1" "$(listed_rules --host h1)" 'h1 1 all drop'
	softnic fault --host all none
	softnic fault --pid $$ drop
	expect_equal "a descendant on h3" "$(softnic on h3 port-steps write=00)" 'write: lost'
	softnic fault --pid $$ none
	expect_equal "h3 afterwards" "$(softnic on h3 port-steps write=00)" 'write: success'
}

rules() {
	need_lab
	write_script rules_are_for_their_hosts
	run lab softnic lab --hosts 3 --devices 2 --quiet --fault corrupt -- ./script
}
add_test rules rules

# refusal PATTERN ARGUMENT...
refusal() {
	! softnic "${@:2}" 2>message || fail "softnic ${*:2} succeeded"
	expect_match "$1" message
}

mistakes_are_refused() {
	refusal 'h1 .* h2' link h3:softnic0 down
	refusal 'no softnic2; the devices are softnic0 to softnic1' link h2:softnic2 down
	refusal 'h1 .* h2' fault --host h3 drop
	refusal 'h1 .* h2' fault drop,peer=h3
	refusal 'no rail of h2, whose last rail is h2-1; .* h1 .* h2$' fault drop,peer=h2-2
	refusal 'softnic1 of h2, .* write h2; .* h1 .* h2$' link h2-1:softnic0 down
	refusal 'softnic0 of h1, .* write h1; ' fault --host 198.18.0.1 drop
	refusal 'no softnic2' fault drop,device=softnic2
	expect_equal "the rules" "$(softnic fault)" 'No fault rules are set.'
}
add_test refused in_lab 2 2 mistakes_are_refused

# On hardware the kernel rejects the request, so it does not wait through 69 s of retries.
connect_to_an_idle_host() {
	! rping -c -a h2-1 2>message || fail "rping connected"
	expect_match 'RDMA_CM_EVENT_REJECTED, error 8' message
}

an_idle_host_rejects_a_connection() {
	need rping
	in_lab 2 2 connect_to_an_idle_host
}
add_test idle-host an_idle_host_rejects_a_connection
