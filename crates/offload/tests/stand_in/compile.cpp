// Compiles a module's source for the host. The objects are cached beside the library, named by a
// hash of their text, because every rank of every test compiles the same kernels.

#include <dlfcn.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/file.h>
#include <sys/wait.h>
#include <unistd.h>

#include <fstream>
#include <sstream>

#include "driver.h"

namespace {

// Hidden visibility keeps a kernel named like a libc function from resolving to that function.
constexpr char COMMAND[] =
    "g++ -std=c++17 -O1 -ffp-contract=off -fno-strict-aliasing -fno-builtin -w -shared -fPIC "
    "-fvisibility=hidden -o \"$0.new\" \"$0.cpp\" && mv \"$0.new\" \"$0.so\"";

// Makes `stem`.so unless it exists. The lock lets one process compile while the others wait.
void build_object(const std::string& stem, const std::string& text) {
    int fd = open((stem + ".lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    while (flock(fd, LOCK_EX) != 0 && errno == EINTR) {}
    if (access((stem + ".so").c_str(), F_OK) != 0) {
        std::ofstream(stem + ".cpp") << text;
        const char* argv[] = {"sh", "-c", COMMAND, stem.c_str(), nullptr};
        pid_t child;
        if (posix_spawnp(&child, "sh", nullptr, nullptr, const_cast<char**>(argv), environ) == 0)
            while (waitpid(child, nullptr, 0) < 0 && errno == EINTR) {}
    }
    close(fd);
}

}  // namespace

const stand_in::HostKernel* compile_for_host(const std::string& source,
                                             const std::vector<std::string>& names,
                                             const std::string& name) {
    std::ostringstream text;
    text << "// " << COMMAND << '\n' << std::ifstream(STAND_IN_DIR "/prelude.h").rdbuf();
    text << "#undef EXPORT\n" << source;
    for (auto& each : names)
        text << "extern \"C\" [[gnu::visibility(\"default\")]] const auto stand_in_kernel_" << each
             << " = stand_in::Describe<&" << each << ">::kernel;\n";
    auto stem = STAND_IN_DIR "/kernels/" + std::to_string(std::hash<std::string>()(text.str()));
    build_object(stem, text.str());

    void* object = dlopen((stem + ".so").c_str(), RTLD_NOW);
    void* kernel = object ? dlsym(object, ("stand_in_kernel_" + name).c_str()) : nullptr;
    if (!kernel) fprintf(stderr, "stand-in driver: cannot run %s: %s\n", name.c_str(), dlerror());
    return static_cast<const stand_in::HostKernel*>(kernel);
}
