# shellcheck shell=bash
# Many QPs, several threads, and more processes than cores.
# shellcheck disable=SC2016 # single quotes hold awk's fields

with_idle_qps() { # COMMAND...
	local PRELOAD=$PRELOAD:$BUILD/bench/.libs/idle-qps.so
	"$@"
}

idle_qp_bytes() {
	with_idle_qps perftest "" ib_send_lat -s 8 -n 5 >/dev/null
	from_client '$1 == "bytes_per_qp" { print $2 }'
}

measure_qps() {
	local link latency

	for link in udp auto; do
		latency=(perftest "--link $link" ib_send_lat -s 8 -n 20000)
		table "$link" "Many QPs, $(link_name "$link"); one QP"
		row "1,024 active, ib_write_bw, 64 KiB, Gb/s" \
			perftest "--link $link" ib_write_bw -s 65536 -n 16 -q 1024 -t 8 \
			versus perftest "--link $link" ib_write_bw -s 65536 -n 16384
		row "16,000 idle, ib_send_lat, us" with_idle_qps "${latency[@]}" versus "${latency[@]}"
	done
	table any "Memory"
	row "bytes of an idle QP, with queues of 1" idle_qp_bytes
}

write_threads() { # THREADS BYTES UNIT
	run_alone "${SOFTNIC_RUN[@]}" -- "$BUILD/bench/write-threads" "$1" "$2"
	from_client "\$2 == \"$3\" { print \$1 }"
}

measure_threads() {
	table auto "Two threads on one device, in total; one thread"
	row "WRITEs of 8 B, M/s" write_threads 2 8 M/s versus write_threads 1 8 M/s
	row "WRITEs of 64 KiB, Gb/s" write_threads 2 65536 Gb/s versus write_threads 1 65536 Gb/s
}

# all_to_all LINK RANKS BYTES EXCHANGES: prints microseconds. The link tcp is Open MPI's own.
all_to_all() {
	local launcher=("${SOFTNIC_RUN[@]}" --link "$1" --middleware ucx -- mpirun)

	[[ $1 != tcp ]] || launcher=(mpirun --mca pml ob1 --mca btl 'self,tcp'
		--oversubscribe --bind-to none --mca mpi_yield_when_idle 1)
	run_alone "${launcher[@]}" --allow-run-as-root -np "$2" "$SCRATCH/all-to-all" "$3" "$4"
	from_client '$2 == "us" { print $1 }'
}

mpi_row() { # TITLE LINK RANKS BYTES EXCHANGES
	[[ -x $SCRATCH/all-to-all ]] || mpicc -O2 -o "$SCRATCH/all-to-all" "$SOURCE/all_to_all.c"
	# The cores move during a long job, so the rows of 64 ranks use every pair.
	table "$(if (($3 < 64)); then echo "$2"; else echo any; fi)" "$3 MPI ranks, $(link_name "$2"); Open MPI over TCP"
	row "$1" all_to_all "${@:2}" versus all_to_all tcp "${@:3}"
}

measure_mpi_8() {
	local link

	for link in udp auto; do
		mpi_row "all to all, 64 B to each, us" "$link" 8 64 500
		mpi_row "all to all, 32 KiB to each, us" "$link" 8 32768 150
	done
}

measure_mpi_64() {
	mpi_row "all to all, 32 KiB to each, us" auto 64 32768 8
}
