#include "cli/exercise/answers.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "cli/exercise/files.h"

struct answer {
	char text[LINE_MAX];
};

/* Return the last answer to @question in @file, without blanks or a comment, and close @file. */
static struct answer read_answer(FILE *file, const struct sn_question *question)
{
	struct answer answer = { "" };
	size_t name_len = strlen(question->name);
	char line[LINE_MAX];

	while (fgets(line, sizeof(line), file)) {
		size_t len = 0;

		for (const char *at = line; *at && *at != '#'; at++)
			if (!isspace((unsigned char)*at))
				line[len++] = *at;
		line[len] = '\0';
		if (!strncasecmp(line, question->name, name_len) && line[name_len] == ':' &&
		    line[name_len + 1])
			memcpy(answer.text, line + name_len + 1, len - name_len);
	}
	fclose(file);
	return answer;
}

static bool parse_number(const char *text, unsigned long long *number)
{
	char *end;

	*number = strtoull(text, &end, strncasecmp(text, "0x", 2) ? 10 : 16);
	return isdigit((unsigned char)text[0]) && !*end;
}

static const char *without_status_prefix(const char *text)
{
	static const char prefix[] = "IBV_WC_";

	return strncasecmp(text, prefix, strlen(prefix)) ? text : text + strlen(prefix);
}

static bool means_the_same(const char *given, const char *right)
{
	unsigned long long given_number, right_number;

	if (parse_number(right, &right_number))
		return parse_number(given, &given_number) && given_number == right_number;
	return !strcasecmp(without_status_prefix(given), without_status_prefix(right));
}

static bool is_number(const char *text)
{
	unsigned long long number;

	return parse_number(text, &number);
}

bool sn_check_answers(const struct sn_exercise *exercise)
{
	bool are_all_right = true;

	for (const struct sn_question *question = exercise->questions; question->name; question++) {
		struct answer given = read_answer(sn_open_student_file(exercise), question);
		struct answer right = read_answer(sn_open_solution(exercise), question);

		if (means_the_same(given.text, right.text)) {
			printf("ok    %s\n", question->name);
			continue;
		}
		are_all_right = false;
		printf("FAIL  %s\n", question->name);
		if (given.text[0] && is_number(right.text) && !is_number(given.text))
			printf("      \"%.100s\" is not a number. Write only the number, as in 26 "
			       "or 0x1a.\n",
			       given.text);
		else if (given.text[0])
			printf("      %.100s is wrong. %s\n", given.text, question->hint);
		else
			printf("      The answer is not written yet. Put it behind \"%s:\" in "
			       "%s.\n",
			       question->name, sn_student_file(exercise).text);
	}
	return are_all_right;
}
