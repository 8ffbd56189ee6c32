# shellcheck shell=bash
# The switch of --network. Its figures are in Mb/s.
# shellcheck disable=SC2016 # single quotes hold awk's fields, and the script of a lab

# network_bw SPEC ARG...: one pair of ib_write_bw.
network_bw() {
	perftest "--network $1" ib_write_bw "${@:2}" | awk '{ print $1 * 1000 }'
}

# network_incast SPEC sum|least: four hosts of a lab send to a fifth. Each measures the same two
# seconds, in the middle of its run.
network_incast() {
	local script='tool="ib_write_bw -F -D 6 -f 2 -s 16384 -u 18"
		for host in 2 3 4 5; do $tool -p 1860$host >/dev/null & done
		while [ "$(ss -Hltn | wc -l)" -lt 4 ]; do sleep 0.01; done
		for host in 2 3 4 5; do "$0" on h$host $tool -p 1860$host h1 & done
		wait'

	run_alone "${SOFTNIC_RUN[0]}" lab --hosts 5 --network "$1" -- sh -c "$script" "${SOFTNIC_RUN[0]}"
	from_client '$1 == 16384 { rate = $1 * 8 * $5; sum += rate; if (!count++ || rate < least) least = rate }
		END { if (count == 4) print '"$2"' }'
}

measure_network() {
	local depth

	table udp "--network rate=100M, in Mb/s"
	row "one ib_write_bw" network_bw rate=100M -n 200
	for depth in 1 4 16 64; do
		row "delay=5ms, 4 KiB, queue depth $depth" \
			network_bw rate=100M,delay=5ms -s 4096 -t "$depth" -Q 1 -n $((depth * 60))
	done
	row "four senders, pfc, together" network_incast rate=100M,pfc sum
	row "four senders, cc=none, buffer=32K, together" network_incast rate=100M,buffer=32K,cc=none sum
	row "four senders, ecn, the slowest" network_incast rate=100M,ecn least
}
