#include "binary/demangle.h"

#include "base/buffer.h"
#include "binary/binary.h"

#include <ctype.h>
#include <libiberty/demangle.h>
#include <setjmp.h>

/* The demangler keeps about 70 bytes on the stack for each byte of a name. */
enum { LONGEST_MANGLED_NAME = 16384, LONGEST_DEMANGLED_NAME = 1 << 20 };
enum { MOST_CUTS = 8 };

struct demangled_text {
    struct buffer text;
    jmp_buf too_long;
    bool gave_up; /* The name grew too long, so no other way is tried. */
};

typedef int demangler(const char *name, int options, demangle_callbackref add_piece, void *context);

/* Back references let a short name stand for gigabytes, and the demanglers have no other way to be stopped. */
static void add_piece(const char *piece, size_t size, void *context)
{
    struct demangled_text *out = context;
    out->gave_up = out->text.count + size > LONGEST_DEMANGLED_NAME;
    if (out->gave_up)
        longjmp(out->too_long, 1);
    buffer_append(&out->text, piece, size);
}

static char *run_demangler(demangler *run, const char *name, int options, struct demangled_text *out)
{
    out->text = (struct buffer){};
    if (setjmp(out->too_long) == 0) {
        if (!out->gave_up && run(name, options, add_piece, out))
            return buffer_string(&out->text);
    }
    vector_deinit(&out->text);
    return nullptr;
}

static char *demangle_cxx(const char *name, int options, struct demangled_text *out)
{
    /* Without the last flag it refuses names over 1,024 bytes, which templates often make. */
    return run_demangler(cplus_demangle_v3_callback, name, options | DMGL_ANSI | DMGL_NO_RECURSE_LIMIT, out);
}

/* Tries the name with `ending` in place of all from a `mark` on. A cut in the wrong place does not parse. */
static char *demangle_cut(const char *name, const char *mark, const char *ending, int options,
                          struct demangled_text *out)
{
    char *text = nullptr;
    const char *cut = name;
    for (int cuts = 0; !text && cuts < MOST_CUTS && (cut = strstr(cut + 1, mark)); cuts++) {
        AUTO_FREE char *shorter = memory_printf("%.*s%s", (int)(cut - name), name, ending);
        text = demangle_cxx(shorter, options, out);
    }
    return text;
}

/* libiberty fails on many constraints and decltypes of C++20, but what comes before them still names the function.
 * Q starts a requires-clause, and EE closes a function template's arguments and its scope. */
static char *demangle_in_part(const char *name, struct demangled_text *out)
{
    static const char *const template_parameters[] = {"Tk", "Tn", "Tt"};
    char *text = demangle_cut(name, "Q", "", DMGL_PARAMS, out);
    text = text ? text : demangle_cxx(name, 0, out);
    text = text ? text : demangle_cut(name, "Q", "EE", 0, out);
    for (size_t i = 0; !text && i < ARRAY_COUNT(template_parameters); i++)
        text = demangle_cut(name, template_parameters[i], "3...EE", 0, out);
    return text;
}

static char *demangle_plain(const char *name)
{
    if (strlen(name) > LONGEST_MANGLED_NAME)
        return nullptr;
    if (name[1] == 'D')
        return dlang_demangle(name, DMGL_PARAMS | DMGL_ANSI | DMGL_DLANG);
    /* Rust's legacy names are valid C++ names too, so Rust goes first. */
    struct demangled_text out = {};
    char *text = run_demangler(rust_demangle_callback, name, DMGL_PARAMS | DMGL_ANSI, &out);
    text = text ? text : demangle_cxx(name, DMGL_PARAMS, &out);
    return text ? text : demangle_in_part(name, &out);
}

char *demangle(const char *name)
{
    if (!is_mangled(name) && strncmp(name, "_D", 2) != 0 && strncmp(name, "_GLOBAL_", 8) != 0)
        return nullptr;
    const char *suffix = strchr(name, '@');
    if (!suffix)
        return demangle_plain(name);
    AUTO_FREE char *plain = memory_printf("%.*s", (int)(suffix - name), name);
    AUTO_FREE char *text = demangle_plain(plain);
    return text ? memory_printf("%s%s", text, suffix) : nullptr;
}

static bool drop_suffix(struct bytes *name, const char *suffix)
{
    size_t size = strlen(suffix);
    bool present = name->size > size && memcmp(name->data + name->size - size, suffix, size) == 0;
    if (present)
        name->size -= size;
    return present;
}

static bool drop_number(struct bytes *name)
{
    struct bytes rest = *name;
    while (rest.size && isdigit(rest.data[rest.size - 1]))
        rest.size--;
    bool present = rest.size < name->size && drop_suffix(&rest, ".");
    if (present)
        *name = rest;
    return present;
}

/* Drops the last suffix that a compiler added, and returns the flag that it stands for; 0 if there is none. */
static uint8_t drop_compiler_suffix(struct bytes *name)
{
    static const char *const clones[] = {".part",     ".isra",  ".constprop", ".llvm",
                                         ".lto_priv", ".clone", ".__uniq",    ".specialized"};
    struct bytes rest = *name;
    bool numbered = drop_number(&rest);
    uint8_t flag = drop_suffix(&rest, ".cold") || drop_suffix(&rest, ".__part") ? SYMBOL_COLD : 0;
    if (!flag && drop_suffix(&rest, ".localalias"))
        flag = SYMBOL_CLONE;
    for (size_t i = 0; !flag && numbered && i < ARRAY_COUNT(clones); i++)
        if (drop_suffix(&rest, clones[i]))
            flag = SYMBOL_CLONE;
    /* A bare number tells static or nested functions apart, but in "main._omp_fn.0" it is part of the name. */
    if (!flag && numbered && (rest.data[rest.size - 1] == 'E' || !memchr(rest.data, '.', rest.size)))
        flag = SYMBOL_CLONE;
    if (flag)
        *name = rest;
    return flag;
}

struct bytes symbol_base_name(const char *name)
{
    struct bytes base = bytes_of_string(name);
    while (drop_compiler_suffix(&base))
        continue;
    return base;
}

static bool is_veneer(const char *name)
{
    struct bytes rest = bytes_of_string(name);
    if (drop_suffix(&rest, "_veneer") || drop_suffix(&rest, "_from_arm") || drop_suffix(&rest, "_from_thumb"))
        return true;
    bool from_lld =
        bytes_start_with(rest, "__AArch64") || bytes_start_with(rest, "__ARM") || bytes_start_with(rest, "__Thumb");
    return from_lld && strstr(name, "Thunk_");
}

uint8_t symbol_flags_of_name(const char *name)
{
    uint8_t flags = name[0] == '_' && name[1] == '_' && is_veneer(name) ? SYMBOL_VENEER : 0;
    if (!strchr(name, '.'))
        return flags;
    struct bytes base = bytes_of_string(name);
    for (uint8_t flag; (flag = drop_compiler_suffix(&base));)
        flags |= flag;
    return flags;
}
