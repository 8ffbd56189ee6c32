#include "decode/decode.h"

#include "decode/words.h"

void dec_decode(FILE *out, const struct dec_options *options)
{
	struct dec_story story;

	dec_set_fatal_handler(options->on_fatal);
	dec_story_learn(&story, options);
	if (options->html_path)
		dec_tell_html(options->html_path, &story);
	if (options->json)
		dec_tell_json(out, &story, options->packets);
	else if (!options->html_path)
		dec_tell_text(out, &story);
	if (fflush(out) || ferror(out))
		dec_fatal("cannot write the output: %m");
	if (story.damage[0])
		dec_fatal("the capture cannot be read past frame %s: %s",
			  dec_number(story.census.frames).text, story.damage);
	dec_story_free(&story);
}
