// Follows a launch from the driver's door, where its module is patched, to the GPU, where it gets a place in the ring.
#pragma once
#include <algorithm>
#include <unordered_set>
#include <utility>

#include "drain.h"
#include "modules.h"

// Copies matter only just before a traced launch, so they wait here for the next.
class Copies {
    static constexpr size_t MOST = 1 << 12;
    std::mutex mutex_;
    std::vector<uint64_t> ranges_;

public:
    void add(uint64_t address, uint64_t bytes) {
        std::lock_guard lock(mutex_);
        if (ranges_.size() == 2 * MOST) ranges_.erase(ranges_.begin(), ranges_.begin() + MOST);
        ranges_.insert(ranges_.end(), {address, bytes});
    }
    std::vector<uint64_t> take() {
        std::lock_guard lock(mutex_);
        return std::move(ranges_);
    }
};

class Launches {
    static constexpr uint64_t ANY_NUMBER = UINT64_MAX;
    // The driver call that this thread is in.
    struct Call {
        std::recursive_mutex* turn;
        uint64_t number;
        const char* function;
        bool is_wanted;
        void* graph_data;
        Sanitizer_StreamHandle graph_stream;
    };
    static inline thread_local Call call_{};
    static inline thread_local unsigned depth_ = 0;
    std::mutex mutex_, announcing_;
    // A context's launches take turns, or one might unpatch what another needs.
    std::map<CUcontext, std::recursive_mutex> turns_;
    std::atomic<uint64_t> count_{0};
    // Guarded by the link's `asking`.
    std::unordered_set<std::string> never_traced_;
    // Another context's launch may ask before one with a lower number.
    uint64_t quiet_from_ = 0;

    std::recursive_mutex& turn_of(CUcontext context) {
        std::lock_guard lock(mutex_);
        return turns_[context];
    }

    Answer ask(Message kind, std::vector<uint64_t> numbers, const char* function, const Module* module = nullptr) {
        Link& link = the<Link>();
        uint64_t number = numbers[0];
        std::lock_guard lock(link.asking);
        bool is_quiet = quiet_from_ <= number && number < link.quiet_until;
        if (is_quiet || !link.is_open() || never_traced_.count(function)) return {Answer::Skip};
        uint64_t changes = link.changes;
        link.send(kind, numbers, function);
        Answer answer = link.receive();
        if (answer.verdict == Answer::SendCode) {
            link.send(Message::Code, {module->id}, module->cubin);
            answer = link.receive();
        }
        if (answer.verdict == Answer::SkipFunction) never_traced_.insert(function);
        if (number != ANY_NUMBER) quiet_from_ = number, link.quiet_until = answer.quiet_until;
        if (link.changes != changes) link.quiet_until = 0;
        return answer;
    }

    bool is_wanted(uint64_t number, const char* function) { return ask(Message::Forecast, {number}, function).verdict == Answer::Trace; }

    void* begin_tracing(const Sanitizer_LaunchData& launch, const Answer& answer, bool in_graph) {
        uint64_t entry, bytes;
        if (!SUCCEEDS(sanitizerGetFunctionPcAndSize(launch.module, launch.functionName, &entry, &bytes))) return nullptr;
        auto ticket = the<Drains>().admit(launch, answer, in_graph, !call_.graph_data);
        if (ticket.callback_data)
            the<Link>().send(Message::Launch, {ticket.ring, ticket.tag, entry, uint64_t(launch.device), uint64_t(launch.stream),
                                               launch.clusterDim_x, launch.clusterDim_y, launch.clusterDim_z});
        return ticket.callback_data;
    }

public:
    // While a stream records a graph, launches run nothing, and waiting for the GPU would end the recording.
    std::atomic<int> recordings{0};
    std::atomic<bool> has_handmade_graphs{false};

    // A graph's launch has no function.
    void enter(CUcontext context, const char* function) {
        if (depth_++ > 0) return;
        call_ = {&turn_of(context), ANY_NUMBER, function};
        call_.turn->lock();
        if (!function || recordings > 0) return;
        call_.is_wanted = is_wanted(call_.number = count_++, function);
        for (auto& module : the<Modules>().holding(function, context))
            call_.is_wanted ? the<Modules>().patch(*module) : the<Modules>().unpatch(*module);
    }

    void leave(CUcontext context) {
        if (depth_ == 0 || --depth_ > 0) return;
        if (call_.function && recordings > 0)
            for (auto& module : the<Modules>().holding(call_.function, context)) module->is_in_graph = true;
        // The next graph reuses this one's tags.
        if (call_.graph_data) sanitizerStreamSynchronize(call_.graph_stream), the<Drains>().flush();
        call_.turn->unlock();
        call_ = {};
    }

    // The driver may load a module only when its first kernel is launched.
    void on_load(Module& module) {
        auto& names = module.functions;
        if (call_.is_wanted && std::count(names.begin(), names.end(), call_.function)) the<Modules>().patch(module);
    }

    void fix_modules_of_graphs(CUcontext context) {
        std::lock_guard turn(turn_of(context));
        for (auto& module : the<Modules>().holding(nullptr, context)) {
            if (module->is_fixed || !(module->is_in_graph || has_handmade_graphs)) continue;
            auto may_be_traced = [&](auto& function) { return is_wanted(ANY_NUMBER, function.c_str()); };
            bool is_needed = std::any_of(module->functions.begin(), module->functions.end(), may_be_traced);
            is_needed ? the<Modules>().patch(*module) : the<Modules>().unpatch(*module);
            module->is_fixed = true;
        }
    }

    void on_launch(const Sanitizer_LaunchData& launch, bool in_graph) {
        auto module = the<Modules>().find(launch.module);
        if (!module) return;
        module->is_fixed |= in_graph;
        uint64_t number = call_.function && call_.number != ANY_NUMBER ? std::exchange(call_.number, ANY_NUMBER) : count_++;
        auto copies = the<Copies>().take();
        void* data = nullptr;
        {
            // Nothing of another context's may come between a question and its launch.
            std::lock_guard lock(announcing_);
            Answer answer = ask(Message::Question,
                                {number, module->id, launch.gridDim_x, launch.gridDim_y, launch.gridDim_z, launch.blockDim_x, launch.blockDim_y, launch.blockDim_z},
                                launch.functionName, module.get());
            if (answer.verdict == Answer::Trace && !module->is_patched) {
                the<Link>().send(Message::Failure, {}, "a launch was not traced, since its code could not be patched in time");
            } else if (answer.verdict == Answer::Trace) {
                if (!copies.empty()) the<Link>().send(Message::Copied, copies);
                data = begin_tracing(launch, answer, in_graph);
            }
        }
        if (in_graph && data) call_.graph_data = data, call_.graph_stream = launch.hApiStream;
        if (module->is_patched)
            SUCCEEDS(sanitizerSetLaunchCallbackData(launch.hLaunch, launch.function, launch.hStream, in_graph ? call_.graph_data : data));
        if (!in_graph) the<Modules>().note_launch(*module, launch.hStream);
    }
};
