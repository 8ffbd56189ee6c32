# shellcheck shell=bash
# The libfabric provider against ofi_rxm, and its vector calls against its plain ones.
# shellcheck disable=SC2016 # single quotes hold awk's fields

# pingpong LINK PROVIDER BYTES: prints the one-way time in microseconds. The tool has no warm-up, so
# the run is long.
pingpong() {
	local tool=("${SOFTNIC_RUN[@]}" --link "$1" -- fi_pingpong -p "$2" -e rdm -S "$3"
		-I $((600000000 / ($3 + 20000))))

	start_server "${tool[@]}" -B "$TCP_PORT"
	run_client "${tool[@]}" -P "$TCP_PORT" "$ADDRESS"
	from_client '$1 ~ /^[0-9]/ { print $7 }'
}

pingpong_rows() { # LINK REFERENCE-PROVIDER BYTES...
	local bytes

	table "$1" "fi_pingpong, $(link_name "$1"); $2"
	for bytes in "${@:3}"; do
		row "$bytes B, us" pingpong "$1" softnic "$bytes" versus pingpong "$1" "$2" "$bytes"
	done
}

measure_fabric() {
	local link

	for link in udp auto; do
		pingpong_rows "$link" 'verbs;ofi_rxm' 8 4096 16384 65536 262144 1048576
	done
	pingpong_rows udp 'tcp;ofi_rxm' 8 1048576
}

# window BYTES SEND-VECTORS RECEIVE-VECTORS: prints Gb/s of two pairs of processes.
window() {
	run_alone "${SOFTNIC_RUN[@]}" -- "$BUILD/bench/fabric-window" 2 "$@"
	from_client '{ sum += $1 } END { print sum }'
}

measure_vectors() {
	local count bytes

	table auto "Vectors of 64 B, four processes; send/recv"
	for count in 1 4 16 30; do
		bytes=$((64 * count))
		row "$count, sendv/recvv, Gb/s" window "$bytes" "$count" "$count" versus window "$bytes" 0 0
		row "$count, sendv/recv, Gb/s" window "$bytes" "$count" 0 versus window "$bytes" 0 0
		row "$count, send/recvv, Gb/s" window "$bytes" 0 "$count" versus window "$bytes" 0 0
	done
	row "16 in one sendv, Gb/s; in 16 sends" window 1024 16 16 versus window 64 0 0
}
