/* Simulates remote storage: opening a file under $SLOW_FOLDER takes 20 ms. For LD_PRELOAD. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void delay(const char *path) {
    const char *folder = getenv("SLOW_FOLDER");
    if (folder && path && strncmp(path, folder, strlen(folder)) == 0) usleep(20000);
}

#define SLOW(name) \
    int name(const char *path, int flags, ...) { \
        static int (*real)(const char *, int, ...); \
        if (!real) real = dlsym(RTLD_NEXT, #name); \
        va_list rest; \
        va_start(rest, flags); \
        int mode = va_arg(rest, int); \
        va_end(rest); \
        delay(path); \
        return real(path, flags, mode); \
    }

SLOW(open)
SLOW(open64)
