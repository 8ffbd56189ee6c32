#include "decode/decode.h"

#include "decode/points.h"

void dec_decode(FILE *out, const struct dec_options *options)
{
	struct dec_analysis analysis;

	dec_set_fatal_handler(options->on_fatal);
	dec_analyse(&analysis, options);
	if (options->html_path)
		dec_write_html(options->html_path, &analysis);
	if (options->json)
		dec_write_json(out, &analysis, options->packets);
	else if (!options->html_path)
		dec_write_text(out, &analysis);
	if (fflush(out) || ferror(out))
		dec_fatal("cannot write the output: %m");
	if (analysis.read_error[0])
		dec_fatal("%s cannot be read past frame %s: %s",
			  options->more_path_count
				  ? dec_file_name(&analysis, analysis.damaged_file).text
				  : "the capture",
			  dec_number(analysis.intact_frames).text, analysis.read_error);
	dec_analysis_free(&analysis);
}
