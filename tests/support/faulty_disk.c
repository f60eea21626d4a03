/* Preloaded into a process, this makes the disk under one folder fail at a chosen call.
   It sees SQLite's calls as well as Python's. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static char folder[PATH_MAX];
static atomic_int calls;
static int first, last, code;
char journal[1 << 12][128]; /* "call file", in order */

/* Calls numbered from `from` to `to` fail. Returns how many the last plan saw. */
int plan(const char *under, int from, int to, int error) {
    strcpy(folder, under);
    first = from, last = to, code = error;
    return atomic_exchange(&calls, 0);
}

static int fails_at(const char *call, const char *path) {
    if (!*folder || strncmp(path, folder, strlen(folder))) return 0;
    int number = calls++;
    snprintf(journal[number % (1 << 12)], sizeof *journal, "%s %s", call, strrchr(path, '/') + 1);
    return first <= number && number <= last && (errno = code);
}

static int fails_on(const char *call, int descriptor) {
    char link[40], path[PATH_MAX] = "";
    sprintf(link, "/proc/self/fd/%d", descriptor);
    return *folder && readlink(link, path, sizeof path - 1) > 0 && fails_at(call, path);
}

#define REAL(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))

ssize_t write(int file, const void *data, size_t size) {
    return fails_on("write", file) ? -1 : REAL(write)(file, data, size);
}
ssize_t pwrite64(int file, const void *data, size_t size, off64_t at) {
    return fails_on("write", file) ? -1 : REAL(pwrite64)(file, data, size, at);
}
int fsync(int file) { return fails_on("sync", file) ? -1 : REAL(fsync)(file); }
int fdatasync(int file) { return fails_on("sync", file) ? -1 : REAL(fdatasync)(file); }
int ftruncate64(int file, off64_t size) {
    return fails_on("truncate", file) ? -1 : REAL(ftruncate64)(file, size);
}
int rename(const char *old, const char *new) {
    return fails_at("rename", old) ? -1 : REAL(rename)(old, new);
}
int unlink(const char *path) { return fails_at("unlink", path) ? -1 : REAL(unlink)(path); }
