// A shim around the real NVRTC, so compile errors and logs are real. The PTX and the "CUBIN" are
// one text: the real PTX, then the -D options and the source as comments for the driver to run.

#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <sstream>
#include <string>
#include <vector>

#include "kernel.h"

namespace {

enum { SUCCESS = 0, INVALID_INPUT = 3, INVALID_PROGRAM = 4 };

struct Program {
    void* real;
    std::string source;
    // Each ends with a NUL, or is empty where the real NVRTC produced nothing.
    std::string ptx, cubin;
};

template <class Result = int, class... Arguments>
Result call_real(const char* name, Arguments... arguments) {
    // NVRTC opens its builtins by soname, which finds a library that is already loaded.
    static void* library = dlopen(REAL_BUILTINS, RTLD_NOW) ? dlopen(REAL_NVRTC, RTLD_NOW) : nullptr;
    void* function = library ? dlsym(library, name) : nullptr;
    if (!function) {
        fprintf(stderr, "stand-in NVRTC: %s\n", dlerror());
        abort();
    }
    return reinterpret_cast<Result (*)(Arguments...)>(function)(arguments...);
}

std::string define_lines(int count, const char* const* options) {
    std::string lines;
    for (int i = 0; i < count; i++) {
        for (const char* flag : {"-D", "--define-macro"}) {
            if (strncmp(options[i], flag, strlen(flag)) != 0) continue;
            std::string macro = options[i] + strlen(flag);
            if (macro.empty() && i + 1 < count) macro = options[i + 1];
            macro.erase(0, macro.find_first_not_of("= "));
            size_t equals = macro.find('=');
            if (equals == macro.npos) macro += " 1";
            else macro[equals] = ' ';
            lines += "#define " + macro + "\n";
        }
    }
    return lines;
}

int get_size(Program* program, std::string Program::*image, size_t* bytes) {
    if (!program || !bytes) return program ? INVALID_INPUT : INVALID_PROGRAM;
    *bytes = (program->*image).size();
    return SUCCESS;
}

int get(Program* program, std::string Program::*image, char* out) {
    if (!program || !out) return program ? INVALID_INPUT : INVALID_PROGRAM;
    (program->*image).copy(out, std::string::npos);
    return SUCCESS;
}

}  // namespace

EXPORT int nvrtcVersion(int* major, int* minor) { return call_real(__func__, major, minor); }
EXPORT const char* nvrtcGetErrorString(int code) { return call_real<const char*>(__func__, code); }

EXPORT int nvrtcCreateProgram(Program** out, const char* source, const char* name, int header_count,
                              const char* const* headers, const char* const* header_names) {
    if (!out) return INVALID_PROGRAM;
    void* real;
    int result = call_real(__func__, &real, source, name, header_count, headers, header_names);
    if (result == SUCCESS) *out = new Program{real, source, {}, {}};
    return result;
}

EXPORT int nvrtcDestroyProgram(Program** program) {
    if (!program || !*program) return INVALID_PROGRAM;
    int result = call_real(__func__, &(*program)->real);
    delete *program;
    *program = nullptr;
    return result;
}

EXPORT int nvrtcCompileProgram(Program* program, int count, const char* const* options) {
    if (!program) return INVALID_PROGRAM;
    if (count < 0 || (count > 0 && !options)) return INVALID_INPUT;
    program->ptx = program->cubin = "";
    // NVRTC's cache lives in the driver's private interface, and it crashes when that is missing.
    std::vector<const char*> all(options, options + count);
    all.push_back("--no-cache");
    if (int error = call_real(__func__, program->real, count + 1, all.data())) return error;

    size_t ptx_bytes, cubin_bytes;
    if (int error = call_real("nvrtcGetPTXSize", program->real, &ptx_bytes)) return error;
    if (int error = call_real("nvrtcGetCUBINSize", program->real, &cubin_bytes)) return error;
    std::string text(ptx_bytes, '\0');
    if (int error = call_real("nvrtcGetPTX", program->real, text.data())) return error;
    text.resize(strlen(text.c_str()));

    std::istringstream source(define_lines(count, options) + program->source);
    for (std::string line; getline(source, line);) text += '\n' + (stand_in::SOURCE_PREFIX + line);
    program->ptx = text + '\n' + '\0';
    // A virtual architecture such as compute_90 has no CUBIN.
    if (cubin_bytes > 0) program->cubin = program->ptx;
    return SUCCESS;
}

EXPORT int nvrtcGetProgramLogSize(Program* program, size_t* bytes) {
    return program ? call_real(__func__, program->real, bytes) : INVALID_PROGRAM;
}

EXPORT int nvrtcGetProgramLog(Program* program, char* log) {
    return program ? call_real(__func__, program->real, log) : INVALID_PROGRAM;
}

EXPORT int nvrtcGetPTXSize(Program* p, size_t* out) { return get_size(p, &Program::ptx, out); }
EXPORT int nvrtcGetPTX(Program* p, char* out) { return get(p, &Program::ptx, out); }
EXPORT int nvrtcGetCUBINSize(Program* p, size_t* out) { return get_size(p, &Program::cubin, out); }
EXPORT int nvrtcGetCUBIN(Program* p, char* out) { return get(p, &Program::cubin, out); }
