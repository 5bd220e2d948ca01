// Packs or unpacks a layout. Each thread moves `span` bytes of the packed form, `unit` at a time.

typedef struct { long start, offset, stride, count, item_bytes, first, rows; } Row;

// `length` bytes, whose units are `step` apart on the scattered side.
#define MOVE(TYPE) do { \
    GLOBAL const TYPE *source = (GLOBAL const TYPE *)(from + (packs ? place + within : at)); \
    GLOBAL TYPE *destination = (GLOBAL TYPE *)(to + (packs ? at : place + within)); \
    long units = length / (long)sizeof(TYPE), apart = step / (long)sizeof(TYPE); \
    if (apart == 1) for (long k = 0; k < units; k++) destination[k] = source[k]; \
    else if (packs) for (long k = 0; k < units; k++) destination[k] = source[k * apart]; \
    else for (long k = 0; k < units; k++) destination[k * apart] = source[k]; \
} while (0)

KERNEL void walk(GLOBAL const char *from, GLOBAL char *to, GLOBAL const Row *rows, long origin,
                 long bytes, long span, int unit, int packs) {
    long at = GLOBAL_X * span, end = at + span < bytes ? at + span : bytes;
    while (at < end) {
        // Down the tree, to the run that holds byte `at`.
        long row = 0, place = origin, within = at, item;
        for (;;) {
            item = within < rows[row].item_bytes ? 0 : within / rows[row].item_bytes;
            within -= item * rows[row].item_bytes;
            place += rows[row].offset + item * rows[row].stride;
            if (rows[row].rows == 0) break;
            long low = rows[row].first, high = low + rows[row].rows;
            while (high - low > 1) {
                long middle = (low + high) / 2;
                if (rows[middle].start <= within) low = middle; else high = middle;
            }
            row = low;
            within -= rows[row].start;
        }
        // And along that node's runs. Those of one unit each, as in a column, make one loop.
        long count = rows[row].count, run = rows[row].item_bytes, stride = rows[row].stride;
        long step = unit;
        if (run == unit) run *= count - item, count = item + 1, step = stride;
        for (; item < count && at < end; item++, place += stride, within = 0) {
            long length = run - within < end - at ? run - within : end - at;
            if (unit == 16) MOVE(uint4);
            else if (unit == 8) MOVE(long);
            else if (unit == 4) MOVE(int);
            else MOVE(char);
            at += length;
        }
    }
}
