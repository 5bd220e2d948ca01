// Packs or unpacks a layout. Each thread moves `span` bytes of the packed form, `unit` at a time.

typedef struct { long start, offset, stride, count, item_bytes, first, rows; } Row;

#define MOVE(TYPE) \
    for (long done = 0; done < length; done += sizeof(TYPE)) \
        *(GLOBAL TYPE *)(destination + done) = *(GLOBAL const TYPE *)(source + done)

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
        // And along that node's runs.
        long count = rows[row].count, run = rows[row].item_bytes, stride = rows[row].stride;
        for (; item < count && at < end; item++, place += stride, within = 0) {
            long length = run - within < end - at ? run - within : end - at;
            GLOBAL const char *source = from + (packs ? place + within : at);
            GLOBAL char *destination = to + (packs ? at : place + within);
            if (unit == 16) MOVE(uint4);
            else if (unit == 8) MOVE(long);
            else if (unit == 4) MOVE(int);
            else MOVE(char);
            at += length;
        }
    }
}
