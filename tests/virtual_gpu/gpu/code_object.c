/* Names the code that a dispatch runs, from the ELF image that ROCr loaded into GPU memory. */
#include "../virtual_gpu.h"

#include <elf.h>

/* An image begins on a page, with its header. ROCr's own kernels have none. */
static uint64_t find_image(const struct gpu *gpu, uint64_t address) {
    for (uint64_t page = address - address % PAGE_BYTES;; page -= PAGE_BYTES) {
        const Elf64_Ehdr *header = translate(gpu, page, address - page + sizeof *header);
        if (!header) return 0;
        bool is_elf = !memcmp(header->e_ident, ELFMAG, SELFMAG);
        if (is_elf && header->e_machine == EM_AMDGPU) return page;
    }
}

/* The table that the dynamic section gives for this tag. ROCr has checked the image already. */
static const void *dynamic_table(const char *image, Elf64_Sxword tag) {
    const Elf64_Ehdr *header = (const void *)image;
    const Elf64_Phdr *segments = (const void *)(image + header->e_phoff);
    for (int index = 0; index < header->e_phnum; index++) {
        if (segments[index].p_type != PT_DYNAMIC) continue;
        const Elf64_Dyn *entry = (const void *)(image + segments[index].p_vaddr);
        for (; entry->d_tag != DT_NULL; entry++) {
            if (entry->d_tag == tag) return image + entry->d_un.d_ptr;
        }
    }
    return NULL;
}

const char *symbol_at(const struct gpu *gpu, uint64_t address) {
    uint64_t base = find_image(gpu, address);
    if (!base) return NULL;
    const char *image = translate(gpu, base, sizeof(Elf64_Ehdr));
    const Elf64_Sym *symbols = dynamic_table(image, DT_SYMTAB);
    const char *names = dynamic_table(image, DT_STRTAB);
    const Elf64_Word *hash_table = dynamic_table(image, DT_HASH);
    if (!symbols || !names || !hash_table) return NULL;
    /* The table has a chain entry for each symbol, and its second word counts them. */
    for (Elf64_Word index = 1; index < hash_table[1]; index++) {
        if (base + symbols[index].st_value == address) return names + symbols[index].st_name;
    }
    return NULL;
}
