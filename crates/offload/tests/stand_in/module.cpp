// Modules and launches. The PTX says which kernels exist and how their parameters are laid out.
// What runs is the source that the NVRTC shim appended to it, compiled for the host.
//
// Only parameters that are pointers are translated. A device address inside a struct, an integer
// or device memory is not, so a kernel that follows one faults.

#include <algorithm>
#include <sstream>

#include "driver.h"

namespace {

using stand_in::Dim3;

struct Parameter { size_t offset, bytes; };

struct Function {
    Context* context;
    void* module;
    std::vector<Parameter> parameters;
    // Null if the module carries no source for it.
    const stand_in::HostKernel* host;
};

struct Module {
    Context* context;
    std::string source;
    std::map<std::string, std::vector<Parameter>> entries;
    std::map<std::string, void*> function_handles;
};

auto& modules = *new Handles<Module>;
auto& functions = *new Handles<Function>;

// Parses a list such as `.param .u64 .ptr .align 1 a, .param .align 8 .b8 b[24]`.
Result parse_parameters(const std::string& list, std::vector<Parameter>& parameters) {
    std::istringstream declarations(list);
    size_t end = 0;
    for (std::string declaration; getline(declarations >> std::ws, declaration, ',');) {
        std::istringstream words(declaration);
        size_t bits = 0, alignment = 1, length = 1;
        for (std::string word; words >> word;) {
            // An alignment after the type is that of what a pointer points to.
            if (word == ".align" && bits == 0) words >> alignment;
            sscanf(word.c_str(), ".%*1[bsuf]%zu", &bits);
        }
        sscanf(declaration.c_str(), "%*[^[][%zu", &length);
        REQUIRE(bits >= 8, INVALID_PTX);
        alignment = std::max(alignment, bits / 8);
        parameters.push_back({(end + alignment - 1) / alignment * alignment, bits / 8 * length});
        end = parameters.back().offset + parameters.back().bytes;
    }
    return SUCCESS;
}

Result parse_module(const char* image, Module& module) {
    std::istringstream lines(image);
    std::string code, word;
    for (std::string line; getline(lines, line);) {
        if (line.rfind(stand_in::SOURCE_PREFIX, 0) == 0)
            module.source += line.substr(strlen(stand_in::SOURCE_PREFIX)) + '\n';
        code += line.substr(0, line.find("//")) + '\n';
    }
    for (size_t start; (start = code.find("/*")) != code.npos;) {
        size_t end = code.find("*/", start + 2);
        REQUIRE(end != code.npos, INVALID_PTX);
        code.replace(start, end + 2 - start, " ");
    }
    std::istringstream words(code);
    REQUIRE(words >> word && word == ".version", INVALID_PTX);
    while (words >> word) {
        std::string signature, name, list;
        if (word != ".entry" || !getline(words, signature, '{')) continue;
        size_t open = signature.find('(');
        std::istringstream(signature.substr(0, open)) >> name;
        if (open != signature.npos)
            getline(std::istringstream(signature.substr(open + 1)), list, ')');
        TRY(parse_parameters(list, module.entries[name]));
    }
    return module.entries.empty() && module.source.empty() ? INVALID_PTX : SUCCESS;
}

// Only an `extern "C"` kernel has the same name in the PTX and in the source.
bool is_mangled(const std::string& name) { return name.rfind("_Z", 0) == 0; }

bool same_parameters(const stand_in::HostKernel& host, const std::vector<Parameter>& ptx) {
    return std::equal(ptx.begin(), ptx.end(), host.parameters,
                      host.parameters + host.parameter_count,
                      [](auto& a, auto& b) { return a.bytes == b.bytes; });
}

bool fits(Dim3 size, Dim3 max) {
    return size.x && size.y && size.z && size.x <= max.x && size.y <= max.y && size.z <= max.z;
}

}  // namespace

void destroy_modules(Context* context) {
    modules.remove_if([&](Module& module) { return module.context == context; });
    functions.remove_if([&](Function& function) { return function.context == context; });
}

EXPORT Result cuModuleLoadData(void** out, const char* image) {
    NEED_CONTEXT();
    REQUIRE(out && image, INVALID_VALUE);
    auto module = std::make_shared<Module>();
    module->context = current_context();
    TRY(parse_module(image, *module));
    return store(out, modules.add(module));
}

EXPORT Result cuModuleUnload(void* handle) {
    NEED_CONTEXT();
    auto module = modules.find(handle);
    REQUIRE(module, INVALID_HANDLE);
    TRY(wait_for_context(lock, module->context));
    modules.remove(handle);
    functions.remove_if([&](Function& function) { return function.module == handle; });
    return SUCCESS;
}

EXPORT Result cuModuleGetFunction(void** out, void* handle, const char* name) {
    NEED_CONTEXT();
    auto module = modules.find(handle);
    REQUIRE(module, INVALID_HANDLE);
    REQUIRE(out && name, INVALID_VALUE);
    REQUIRE(module->entries.count(name), NOT_FOUND);
    void*& function_handle = module->function_handles[name];
    if (function_handle) return store(out, function_handle);

    Function function{module->context, handle, module->entries[name], nullptr};
    if (!module->source.empty() && !is_mangled(name)) {
        std::vector<std::string> names;
        for (auto& entry : module->entries)
            if (!is_mangled(entry.first)) names.push_back(entry.first);
        lock.unlock();
        function.host = compile_for_host(module->source, names, name);
        lock.lock();
        REQUIRE(function.host, NOT_SUPPORTED);
        REQUIRE(same_parameters(*function.host, function.parameters), NOT_SUPPORTED);
    }
    function_handle = functions.add(std::make_shared<Function>(function));
    return store(out, function_handle);
}

EXPORT Result cuFuncGetParamInfo(void* handle, size_t index, size_t* offset, size_t* bytes) {
    NEED_CONTEXT();
    auto function = functions.find(handle);
    REQUIRE(function, INVALID_HANDLE);
    REQUIRE(index < function->parameters.size(), INVALID_VALUE);
    if (bytes) *bytes = function->parameters[index].bytes;
    return store(offset, function->parameters[index].offset);
}

EXPORT Result cuFuncGetAttribute(int* out, int attribute, void* handle) {
    enum { MAX_THREADS_PER_BLOCK = 0 };
    NEED_CONTEXT();
    REQUIRE(functions.find(handle), INVALID_HANDLE);
    return store(out, attribute == MAX_THREADS_PER_BLOCK ? THREADS_PER_BLOCK_MAX : 0);
}

EXPORT Result cuLaunchKernel(void* handle, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                             unsigned block_x, unsigned block_y, unsigned block_z,
                             unsigned /* shared_bytes */, void* stream, void** arguments,
                             void** extra) {
    NEED_CONTEXT();
    auto function = functions.find(handle);
    REQUIRE(function && function->context == current_context(), INVALID_HANDLE);
    Dim3 grid{grid_x, grid_y, grid_z}, block{block_x, block_y, block_z};
    REQUIRE(fits(grid, {INT32_MAX, 65535, 65535}) && fits(block, {1024, 1024, 64}), INVALID_VALUE);
    REQUIRE(block_x * block_y * block_z <= THREADS_PER_BLOCK_MAX, INVALID_VALUE);
    const stand_in::HostKernel* host = function->host;
    REQUIRE(host && !extra, NOT_SUPPORTED);

    std::vector<std::vector<char>> values;
    for (size_t i = 0; i < host->parameter_count; i++) {
        REQUIRE(arguments && arguments[i], INVALID_VALUE);
        auto argument = static_cast<char*>(arguments[i]);
        values.emplace_back(argument, argument + host->parameters[i].bytes);
        if (!host->parameters[i].is_pointer) continue;
        auto& address = *reinterpret_cast<uintptr_t*>(values.back().data());
        char* data = translate(address, 0);
        if (address && !data) return enqueue(stream, [] { return ILLEGAL_ADDRESS; });
        address = uintptr_t(data);
    }
    return enqueue(stream, [=]() mutable {
        std::vector<void*> pointers;
        for (auto& value : values) pointers.push_back(value.data());
        return host->run(grid, block, pointers.data()) ? SUCCESS : LAUNCH_FAILED;
    });
}
