#include "cli/executable.h"

#include <fcntl.h>
#include <link.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "softnic/util/util.h"

/* The ELF header of this program, by the name that the linker gives it. */
extern const ElfW(Ehdr) own_header __asm__("__ehdr_start");

struct image {
	const char *bytes;
	size_t len_bytes;
	ElfW(Ehdr) header;
};

/* Return the @len_bytes at @offset of @image, or NULL if they are not all within it. */
static const char *bytes_at(const struct image *image, uint64_t offset, uint64_t len_bytes)
{
	return offset <= image->len_bytes && len_bytes <= image->len_bytes - offset
		       ? image->bytes + offset
		       : NULL;
}

/* Copy the entry @index of the table at @offset to @entry. Returns false if there is none. */
static bool read_entry(const struct image *image, uint64_t offset, size_t index, void *entry,
		       size_t entry_bytes)
{
	const char *table = bytes_at(image, offset, (index + 1) * entry_bytes);

	if (table)
		memcpy(entry, table + index * entry_bytes, entry_bytes);
	return table;
}

static void read_segments(struct sn_executable *file, const struct image *image)
{
	ElfW(Phdr) segment;

	for (size_t i = 0; i < image->header.e_phnum && !file->is_truncated; i++) {
		if (!read_entry(image, image->header.e_phoff, i, &segment, sizeof(segment))) {
			file->is_truncated = true;
			return;
		}

		const char *bytes = bytes_at(image, segment.p_offset, segment.p_filesz);

		file->is_truncated = segment.p_type == PT_LOAD && segment.p_filesz && !bytes;
		if (segment.p_type == PT_INTERP && bytes)
			memcpy(file->linker, bytes, sn_min(segment.p_filesz, PATH_MAX - 1));
	}
}

/* The message is searched for in two parts, so that this program does not contain it itself. */
static bool has_libibverbs_message(const char *text, size_t len_bytes)
{
	static const char start[] = "libibverbs: ", rest[] = "Fatal: couldn't allocate device for";
	const char *end = text + len_bytes;

	for (const char *at = text; (at = memmem(at, end - at, rest, strlen(rest))); at++)
		if (at - text >= (ptrdiff_t)strlen(start) &&
		    !memcmp(at - strlen(start), start, strlen(start)))
			return true;
	return false;
}

/* A stripped program has no symbols, but keeps its messages. Only .rodata is read, to be quick. */
static bool has_own_libibverbs(const struct image *image)
{
	static const char wanted[] = ".rodata";
	const ElfW(Ehdr) *header = &image->header;
	ElfW(Shdr) names, section;

	if (!read_entry(image, header->e_shoff, header->e_shstrndx, &names, sizeof(names)))
		return false;
	for (size_t i = 0; i < header->e_shnum &&
			   read_entry(image, header->e_shoff, i, &section, sizeof(section));
	     i++) {
		const char *name =
			bytes_at(image, names.sh_offset + section.sh_name, sizeof(wanted));
		const char *text = bytes_at(image, section.sh_offset, section.sh_size);

		if (name && text && !memcmp(name, wanted, sizeof(wanted)))
			return has_libibverbs_message(text, section.sh_size);
	}
	return false;
}

static void read_image(struct sn_executable *file, struct image *image)
{
	memcpy(file->line, image->bytes, sn_min(image->len_bytes, SN_FIRST_LINE_BYTES));
	memcpy(&image->header, file->line, sizeof(image->header));
	file->is_elf = !memcmp(image->header.e_ident, ELFMAG, SELFMAG);
	file->is_truncated = file->is_elf && image->len_bytes < sizeof(image->header);
	file->is_native = file->is_elf && image->header.e_machine == own_header.e_machine &&
			  image->header.e_ident[EI_CLASS] == own_header.e_ident[EI_CLASS];
	if (!file->is_native)
		return;
	read_segments(file, image);
	file->has_own_libibverbs = has_own_libibverbs(image);
}

void sn_executable_read(struct sn_executable *file)
{
	int fd = open(file->path, O_RDONLY | O_CLOEXEC);
	struct stat status;

	if (fd < 0)
		return;
	if (!fstat(fd, &status)) {
		void *bytes = mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);

		/* An empty file cannot be mapped. */
		file->is_readable = bytes != MAP_FAILED || !status.st_size;
		if (bytes != MAP_FAILED) {
			read_image(file,
				   &(struct image){ .bytes = bytes, .len_bytes = status.st_size });
			munmap(bytes, status.st_size);
		}
	}
	close(fd);
}

const char *sn_own_linker_name(void)
{
	static struct sn_executable self;

	strcpy(self.path, "/proc/self/exe");
	sn_executable_read(&self);
	return basename(self.linker);
}

const char *sn_executable_linking_fault(const struct sn_executable *file)
{
	if (file->is_truncated)
		return "is a truncated ELF file; build or copy it again";
	/* The dynamic linker names no linker either, but runs a program with the preload. */
	if (file->is_native && !file->linker[0] &&
	    strcmp(basename(file->path), sn_own_linker_name()) != 0)
		return "is statically linked, so it ignores LD_PRELOAD and gets no device; link it "
		       "dynamically. Programs that it starts do get the device";
	if (file->has_own_libibverbs)
		return "has libibverbs.a linked in, which loads no provider, so it gets no device; "
		       "link it with libibverbs.so";
	return NULL;
}
