# shellcheck shell=bash
# Sweeps that fail the Nth call of a program, for N = 1, 2 and so on, until N passes its last call.

INJECTED='the failure was injected by rule 1 of'

# expect_failed_calls FILE CALL...: fail unless FILE shows an injected failure of each CALL.
expect_failed_calls() {
	local call
	for call in "${@:2}"; do expect_match "softnic: $call fails with E[A-Z]+" "$1"; done
}

# sweep_provider PROGRAM ARGUMENT...: run fabric-nth-call, or a copy of it, which judges each N
# itself. Its list of outcomes is left in sweep.out.
sweep_provider() {
	need_part libfabric
	FI_SOFTNIC_CONNECT_TIMEOUT=${CONNECT_SECONDS:-20} \
		run sweep softnic run --check "${OPTIONS[@]}" -- "$@"
	may_explain sweep
	expect_match '^1 [a-z]+ softnic: ' sweep.out
	expect_match '^[0-9]+ succeeded $' <(tail -n 1 sweep.out)
}

# on_srd COMMAND...: the provider uses its SRD link.
on_srd() {
	OPTIONS+=(--profile efa)
	"$@"
}

has_ended() {
	! kill -0 "${PIDS[$1]}" 2>/dev/null
}

listens_or_has_ended() {
	has_ended "$1" || cm-listens "${PIDS[$1]}"
}

# has_rping_settled NAME N: succeed if NAME has ended, if pings arrive, or if rdma_connect has failed.
# After that failure rping joins a thread that waits for a completion, whatever the device.
has_rping_settled() {
	has_ended "$1" || [[ -s client$2.out ]] || grep -q '^rdma_connect: ' "$1.err"
}

# rping_with_rule server|client RULE N: run a pair of rping, of which one side has RULE, until that
# side has given up or the set-up is over. That side must not die of a signal.
rping_with_rule() {
	local rping=(rping -a 127.0.0.1 -p $((7000 + $3)) -V) name status=0
	local -A rules=([server]=none [client]=none)
	rules[$1]=$2
	start "server$3" softnic run --fault "${rules[server]}" -- "${rping[@]}" -s
	wait_until listens_or_has_ended "server$3"
	has_ended "server$3" ||
		start "client$3" softnic run --fault "${rules[client]}" -- "${rping[@]}" -c -v
	may_explain "server$3" "client$3"
	wait_until has_rping_settled "$1$3" "$3"
	for name in "server$3" "client$3"; do
		[[ ! ${PIDS[$name]-} ]] || kill "${PIDS[$name]}" 2>/dev/null || true
	done
	wait "${PIDS[$1$3]}" || status=$?
	((status <= 128 || status == 128 + 15 || status > 192)) ||
		fail "with $2, rping died of signal $((status - 128))"
}

# sweep_rping server|client VERBS: the lines of the injected failures are left in injected.
sweep_rping() {
	local n
	need rping
	for ((n = 1; n < 100; n++)); do
		rping_with_rule "$1" "fail,verb=$2,nth=$n" "$n"
		[[ ! -s client$n.out ]] || break
		expect_count 1 "$INJECTED" "$1$n.err"
		grep -qv '^softnic: ' "$1$n.err" || fail "rping did not report the failure of call $n"
		grep "$INJECTED" "$1$n.err" | tee -a injected
	done
	expect_match '^ping data: rdma-ping-0: ' "client$n.out"
}
