#include "pmu/profile/maps_line.h"

#include <inttypes.h>
#include <sys/sysmacros.h>

bool maps_line_read(FILE *file, struct maps_line *line)
{
    *line = (struct maps_line){line->text, line->capacity, .path = ""};
    if (getline(&line->text, &line->capacity, file) <= 0)
        return false;
    char rights[5];
    unsigned major, minor;
    int path_at = 0;
    line->text[strcspn(line->text, "\n")] = '\0';
    if (sscanf(line->text, "%" SCNx64 "-%" SCNx64 " %4c %" SCNx64 " %x:%x %" SCNu64 " %n",
               &line->start, &line->end, rights, &line->offset, &major, &minor, &line->inode,
               &path_at) == 7) {
        line->device = makedev(major, minor);
        line->is_writable = rights[1] == 'w';
        line->is_code = rights[2] == 'x';
        line->is_shared = rights[3] == 's';
        line->path = path_at ? line->text + path_at : "";
    }
    return true;
}
