// Reduces `count` elements of each of several ranks, which lie end to end in `parts`. This rank's own
// are in `values` from `first` on, where the result goes too. ELEMENT and COMBINE come from the host.

KERNEL void combine(GLOBAL ELEMENT *values, GLOBAL ELEMENT *parts, GLOBAL const unsigned int *order,
                    long steps, long own, long first, long count, long span) {
    long start = GLOBAL_X * span, end = start + span < count ? start + span : count;
    for (long at = start; at < end; at++) parts[own * count + at] = values[first + at];
    for (long step = 0; step < steps; step++) {
        GLOBAL ELEMENT *lefts = parts + order[2 * step] * count;
        GLOBAL ELEMENT *rights = parts + order[2 * step + 1] * count;
        for (long at = start; at < end; at++) {
            ELEMENT left = lefts[at], right = rights[at];
            lefts[at] = (ELEMENT)(COMBINE);
        }
    }
    for (long at = start; at < end; at++) values[first + at] = parts[at];
}
