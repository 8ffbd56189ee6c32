# Prints the tables of a section. Each input line is a sample, with these fields between tabs: the
# table, the row, whether the row is reported for each placement, the placement (near, far or
# changed), softnic's figure, and the reference's figure if there is a reference.

function median(values, key, count,    sorted, i, j) {
	for (i = 1; i <= count; i++) {
		for (j = i; j > 1 && sorted[j - 1] > values[key, i]; j--)
			sorted[j] = sorted[j - 1]
		sorted[j] = values[key, i]
	}
	return (sorted[int((count + 1) / 2)] + sorted[int(count / 2) + 1]) / 2
}

function print_line(row, cores, note,    key, count) {
	key = row SUBSEP cores
	count = samples[key]
	printf "  %-50s %-5s %9s", row_title[row], cores,
		count ? sprintf("%.2f", median(ours, key, count)) : "-"
	if ((key, 1) in ratios)
		printf " %9.2f %6.2f", median(theirs, key, count), median(ratios, key, count)
	else
		printf " %9s %6s", "", ""
	printf " %5d%s\n", count, note
}

function print_row(row,    near, far, note) {
	near = placed[row, "near"]
	far = placed[row, "far"]
	if (!is_split[row]) {
		print_line(row, "any", sprintf(" (%d near, %d far)", near, far))
		return
	}
	note = placed[row, "changed"] ? sprintf(" (%d left out)", placed[row, "changed"]) : ""
	if (near)
		print_line(row, "near", far ? "" : note)
	if (far)
		print_line(row, "far", note)
	if (!near && !far)
		print_line(row, "-", note)
}

BEGIN { FS = "\t" }

{
	if (!($1 in row_count))
		tables[++table_count] = $1
	row = $1 SUBSEP $2
	if (!(row in row_title))
		rows[$1, ++row_count[$1]] = row
	row_title[row] = $2
	is_split[row] = $3
	placed[row, $4]++
	key = row SUBSEP ($3 ? $4 : "any")
	at = ++samples[key]
	ours[key, at] = $5 + 0
	if ($6 > 0) {
		theirs[key, at] = $6 + 0
		ratios[key, at] = $5 / $6
	}
}

END {
	for (t = 1; t <= table_count; t++) {
		printf "\n%-52s %-5s %9s %9s %6s %5s\n", tables[t], "cores", "figure", "reference",
			"ratio", "pairs"
		for (r = 1; r <= row_count[tables[t]]; r++)
			print_row(rows[tables[t], r])
	}
}
