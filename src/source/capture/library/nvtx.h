// Tells warpsim when NVTX ranges open and close.
#pragma once
#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>

#include <cwchar>
#include <map>

#include "link.h"

namespace nvtx {

using Domain = nvtxDomainHandle_t;
using Attributes = const nvtxEventAttributes_t*;

inline std::string name_of(const char* text) { return text ? text : ""; }
inline std::string name_of(const wchar_t* text) { return text ? std::string(text, text + wcslen(text)) : ""; }
inline std::string name_of(Attributes range) {
    switch (range ? range->messageType : NVTX_MESSAGE_UNKNOWN) {
        case NVTX_MESSAGE_TYPE_ASCII: return name_of(range->message.ascii);
        case NVTX_MESSAGE_TYPE_UNICODE: return name_of(range->message.unicode);
        case NVTX_MESSAGE_TYPE_REGISTERED: return name_of(reinterpret_cast<const char*>(range->message.registered));
        default: return "";
    }
}

inline void open(const std::string& name) { the<Link>().announce(Message::RangeOpened, {}, name); }

// Pushed ranges nest within a thread and a domain.
inline std::vector<std::string>& stack(Domain domain) {
    thread_local auto* stacks = new std::map<Domain, std::vector<std::string>>;
    return (*stacks)[domain];
}

template <class Name> int push_in(Domain domain, Name name) {
    open(stack(domain).emplace_back(name_of(name)));
    return stack(domain).size() - 1;
}

inline int pop_in(Domain domain) {
    if (stack(domain).empty()) return -1;
    the<Link>().send(Message::RangeClosed, {}, stack(domain).back());
    stack(domain).pop_back();
    return stack(domain).size();
}

struct Started {
    std::mutex mutex;
    std::map<nvtxRangeId_t, std::string> names;
    nvtxRangeId_t count = 0;
};

template <class Name> nvtxRangeId_t start_in(Domain, Name name) {
    Started& started = the<Started>();
    std::lock_guard lock(started.mutex);
    open(started.names[++started.count] = name_of(name));
    return started.count;
}

inline void end_in(Domain, nvtxRangeId_t id) {
    std::lock_guard lock(the<Started>().mutex);
    if (auto range = the<Started>().names.extract(id)) the<Link>().send(Message::RangeClosed, {}, range.mapped());
}

template <class Name> int push(Name name) { return push_in(nullptr, name); }
template <class Name> nvtxRangeId_t start(Name name) { return start_in(nullptr, name); }
inline int pop() { return pop_in(nullptr); }
inline void end(nvtxRangeId_t id) { end_in(nullptr, id); }
template <class Name> const char* keep(Domain, Name name) { return strdup(name_of(name).c_str()); }
template <class Name> const char* make_domain(Name name) { return keep(nullptr, name); }

inline bool install(NvtxGetExportTableFunc_t export_table) {
    auto callbacks = static_cast<const NvtxExportTableCallbacks*>(export_table(NVTX_ETID_CALLBACKS));
    auto set = [&](NvtxCallbackModule module, unsigned id, auto* function) {
        NvtxFunctionTable table;
        unsigned size;
        if (callbacks->GetModuleFunctionTable(module, &table, &size) && id < size && table[id])
            *table[id] = reinterpret_cast<NvtxFunctionPointer>(function);
    };
    if (!callbacks) return false;
    set(NVTX_CB_MODULE_CORE, NVTX_CBID_CORE_RangePushA, &push<const char*>);
    set(NVTX_CB_MODULE_CORE, NVTX_CBID_CORE_RangePushW, &push<const wchar_t*>);
    set(NVTX_CB_MODULE_CORE, NVTX_CBID_CORE_RangePushEx, &push<Attributes>);
    set(NVTX_CB_MODULE_CORE, NVTX_CBID_CORE_RangePop, &pop);
    set(NVTX_CB_MODULE_CORE, NVTX_CBID_CORE_RangeStartA, &start<const char*>);
    set(NVTX_CB_MODULE_CORE, NVTX_CBID_CORE_RangeStartW, &start<const wchar_t*>);
    set(NVTX_CB_MODULE_CORE, NVTX_CBID_CORE_RangeStartEx, &start<Attributes>);
    set(NVTX_CB_MODULE_CORE, NVTX_CBID_CORE_RangeEnd, &end);
    set(NVTX_CB_MODULE_CORE2, NVTX_CBID_CORE2_DomainRangePushEx, &push_in<Attributes>);
    set(NVTX_CB_MODULE_CORE2, NVTX_CBID_CORE2_DomainRangePop, &pop_in);
    set(NVTX_CB_MODULE_CORE2, NVTX_CBID_CORE2_DomainRangeStartEx, &start_in<Attributes>);
    set(NVTX_CB_MODULE_CORE2, NVTX_CBID_CORE2_DomainRangeEnd, &end_in);
    set(NVTX_CB_MODULE_CORE2, NVTX_CBID_CORE2_DomainRegisterStringA, &keep<const char*>);
    set(NVTX_CB_MODULE_CORE2, NVTX_CBID_CORE2_DomainRegisterStringW, &keep<const wchar_t*>);
    set(NVTX_CB_MODULE_CORE2, NVTX_CBID_CORE2_DomainCreateA, &make_domain<const char*>);
    set(NVTX_CB_MODULE_CORE2, NVTX_CBID_CORE2_DomainCreateW, &make_domain<const wchar_t*>);
    return true;
}

}  // namespace nvtx
