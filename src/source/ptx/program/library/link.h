// The socket to warpsim. `../protocol.rs` is its other end.
#pragma once
#include <sys/socket.h>
#include <sys/un.h>

#include <cerrno>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <string_view>

#include "calls.h"
#include "lacking.h"

[[gnu::format(printf, 1, 2)]] inline std::string text(const char* format, ...) {
    va_list values;
    va_start(values, format);
    char* made;
    int size = vasprintf(&made, format, values);
    va_end(values);
    require(size >= 0, cudaErrorMemoryAllocation);
    std::string result(made, size);
    free(made);
    return result;
}

inline std::string quoted(std::string_view plain) {
    std::string json = "\"";
    for (unsigned char c : plain)
        if (c < ' ' || c > '~' || c == '"' || c == '\\') json += text("\\u%04x", c);
        else json += char(c);
    return json + '"';
}

inline const char* truth(bool value) { return value ? "true" : "false"; }

template <class T> std::string list_of(const T* numbers, size_t count) {
    std::string json = "[";
    for (size_t i = 0; i < count; i++) json += text("%s%lu", i ? "," : "", uint64_t(numbers[i]));
    return json + ']';
}

struct Reply {
    std::string data;

    // The rest of each line that begins with this name.
    std::vector<const char*> lines(std::string_view name) const {
        std::vector<const char*> found;
        for (size_t start = 0; start < data.size(); start = std::min(data.find('\n', start), data.size()) + 1)
            if (data.compare(start, name.size(), name) == 0 && data[start + name.size()] == ' ')
                found.push_back(&data[start + name.size() + 1]);
        return found;
    }
    const char* value(std::string_view name) const {
        auto found = lines(name);
        return found.empty() ? "0" : found[0];
    }
    uint64_t operator[](std::string_view name) const { return strtoull(value(name), nullptr, 10); }
};

class Link {
    int socket_ = -1;
    pid_t process_ = 0;
    char buffer_[4096];
    std::string_view unread_;

    // Once in each process, and only when it is needed: the shells and tools that a program starts load us too.
    void join() {
        if (socket_ >= 0) close(socket_);
        process_ = getpid(), socket_ = -1, unread_ = {};
        const char* path = getenv("WARPSIM_SOCKET");
        if (!path) return (void)fputs("warpsim: this program must be run by `warpsim exec`\n", stderr);
        sockaddr_un address{AF_UNIX, {}};
        strncpy(address.sun_path, path, sizeof address.sun_path - 1);
        socket_ = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
        if (connect(socket_, reinterpret_cast<sockaddr*>(&address), sizeof address) != 0) lose(errno);
    }

    [[noreturn]] void lose(int reason) {
        if (reason == EFAULT) {
            fputs("warpsim: a copy goes beyond the program's own memory\n", stderr);
            abort();
        }
        fprintf(stderr, "warpsim: the program has lost its link to `warpsim exec`: %s\n", strerror(reason));
        close(std::exchange(socket_, -1));
        fail(cudaErrorUnknown);
    }

    void write(std::string_view rest) {
        while (!rest.empty()) {
            ssize_t sent = send(socket_, rest.data(), rest.size(), MSG_NOSIGNAL);
            if (sent >= 0) rest.remove_prefix(sent);
            else if (errno != EINTR) lose(errno);
        }
    }

    size_t read_some(char* bytes, size_t most) {
        for (;;) {
            ssize_t received = recv(socket_, bytes, most, 0);
            if (received > 0) return received;
            if (received == 0 || errno != EINTR) lose(received == 0 ? ECONNRESET : errno);
        }
    }

    void read(char* bytes, size_t count) {
        size_t done = unread_.copy(bytes, count);
        unread_.remove_prefix(done);
        while (done < count) done += read_some(bytes + done, count - done);
    }

    std::string read_line() {
        for (std::string line;; unread_.remove_prefix(1)) {
            if (unread_.empty()) unread_ = {buffer_, read_some(buffer_, sizeof buffer_)};
            if (unread_[0] == '\n') return unread_.remove_prefix(1), line;
            line += unread_[0];
        }
    }

public:
    // The reply's data goes to `place` if there is one.
    Reply exchange(const std::string& call, std::string_view data = {}, void* place = nullptr) {
        if (process_ != getpid()) join();
        require(socket_ >= 0, cudaErrorNoDevice);
        std::string request = text("%zu %s\n", data.size(), call.c_str());
        if (data.size() <= sizeof buffer_) request += std::exchange(data, {});
        write(request), write(data);
        int code = cudaErrorUnknown;
        size_t size = 0;
        sscanf(read_line().c_str(), "%d %zu", &code, &size);
        Reply reply{std::string(place ? 0 : size, 0)};
        read(place ? static_cast<char*>(place) : reply.data.data(), size);
        check(code);
        return reply;
    }
};

// A kernel's failure shows at the next call that waits for the GPU, and from then on in every call that needs it.
struct Failure {
    cudaError_t code;
    bool is_known;
};
inline Failure failure;

inline void require_sound_device() { require(!failure.is_known, failure.code); }

inline Reply ask(const std::string& call, std::string_view data = {}, void* place = nullptr) {
    require_sound_device();
    return the<Link>().exchange(call, data, place);
}

// Takes a whole sentence without its full stop.
[[noreturn]] inline void lacking(const std::string& message) {
    struct Told : std::set<std::string> {};
    if (the<Told>().insert(message).second)
        the<Link>().exchange(text(R"({"lacking":{"message":%s}})", quoted(message).c_str()));
    fail(cudaErrorNotSupported);
}

[[noreturn]] inline void lacking_feature(const char* feature) {
    lacking(text("The program uses %s, which warpsim lacks", feature));
}

int lacking_call(const char* name) try {
    Inside guard(false);
    lacking(text("The program calls %s, which warpsim lacks", name));
} catch (cudaError_t code) {
    return strncmp(name, "cuda", 4) == 0 ? runtime_error(code) : code;
}

// Set while warpsim holds text that kernels have printed.
inline pid_t process_with_output;

inline void flush_output() {
    if (std::exchange(process_with_output, 0) != getpid()) return;
    std::string output = the<Link>().exchange(R"({"output":{}})").data;
    fwrite(output.data(), 1, output.size(), stdout);
    fflush(stdout);
}

[[gnu::destructor]] static void flush_output_at_exit() try {
    if (!process_with_output) return;
    Inside guard(false);
    flush_output();
} catch (cudaError_t) {
}

// Makes a call that lets the host wait for the GPU.
inline void await(const std::string& call) {
    ask(call);
    flush_output();
    failure.is_known = failure.code != cudaSuccess;
    require_sound_device();
}

inline void await_device() { await(R"({"synchronize":{"stream":null}})"); }
