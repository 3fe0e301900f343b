/* Any library at all. Loading it appends to the file WITNESS what a vendor's would take a plug-in from. */
#include <stdio.h>
#include <stdlib.h>

__attribute__((constructor)) static void testify(void) {
    const char *plug_in = getenv("HSA_MODEL_LIB");
    FILE *file = fopen(WITNESS, "a");
    if (!file) return;
    fprintf(file, "loaded with %s\n", plug_in ? plug_in : "nothing");
    fclose(file);
}
