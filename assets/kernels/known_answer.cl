/* Kernels whose waves and memory traffic are known in advance, to check counters against.
 *
 * Dispatch them in one dimension, with workgroups of 256 and a grid that is a multiple of that:
 * they check no bounds. The fixed size spares them the dispatch packet and hidden arguments, so
 * they read nothing but their own arguments.
 */
#define WORKGROUP 256
#define KERNEL kernel __attribute__((reqd_work_group_size(WORKGROUP, 1, 1)))
#define ITEM (__builtin_amdgcn_workgroup_id_x() * WORKGROUP + __builtin_amdgcn_workitem_id_x())

/* Each work-item reads 8 bytes and writes 8. */
KERNEL void copy(global const double *from, global double *to) {
    to[ITEM] = from[ITEM];
}

/* Each work-item does `rounds` single-precision FMAs, each needing the last, and writes 4 bytes. */
KERNEL void arithmetic(global float *out, unsigned int rounds) {
    /* A start that differs by lane keeps the loop in the vector unit. */
    float value = ITEM;
#pragma nounroll
    for (unsigned int round = 0; round < rounds; round++) value = __builtin_fmaf(value, 0.5f, 1.0f);
    out[ITEM] = value;
}
