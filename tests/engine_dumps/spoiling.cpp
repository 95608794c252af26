// llama-dump with a callback around its own, which spoils some nodes before they are stored and used.
//
// SPOILED_NODES names a file that llama_cpp.py writes. For each node it has a line "NAME COUNT", and then COUNT sources
// (int32), scales and offsets (float32). A count of 0 skips the op: the node becomes its first input.

#include <cstdlib>
#include <fstream>

#include "llama-dump.h"

namespace spoiling {

struct Change {
    std::vector<int32_t> sources;
    std::vector<float> scales, offsets;
};

std::map<std::string, Change> changes;
logitdiff::Names names;
const Change * coming_change;
std::vector<char> input;

template <typename Value> void read(std::istream & file, std::vector<Value> & values, size_t count) {
    values.resize(count);
    file.read(reinterpret_cast<char *>(values.data()), count * sizeof(Value));
}

void apply(const Change & change, ggml_tensor * node) {
    GGML_ASSERT(node->type == GGML_TYPE_F32 && ggml_is_contiguous(node));
    if (change.sources.empty()) {
        GGML_ASSERT(input.size() == ggml_nbytes(node));
        ggml_backend_tensor_set(node, input.data(), 0, input.size());
        return;
    }
    std::vector<float> right(ggml_nelements(node)), wrong(right.size());
    GGML_ASSERT(change.sources.size() == right.size());
    ggml_backend_tensor_get(node, right.data(), 0, ggml_nbytes(node));
    for (size_t index = 0; index < wrong.size(); ++index) {
        wrong[index] = right[change.sources[index]] * change.scales[index] + change.offsets[index];
    }
    ggml_backend_tensor_set(node, wrong.data(), 0, ggml_nbytes(node));
}

bool callback(ggml_tensor * node, bool ask, void * dump) {
    if (ask && static_cast<logitdiff::Dump *>(dump)->recording) {
        const auto found = changes.find(names.next(node));
        coming_change = found == changes.end() ? nullptr : &found->second;
        // The op may write over its input.
        if (coming_change && coming_change->sources.empty()) {
            input = logitdiff::packed_values(node->src[0]);
        }
    } else if (!ask && coming_change) {
        apply(*coming_change, node);
    }
    return logitdiff::Dump::callback(node, ask, dump);
}

llama_context * init_from_model(llama_model * model, llama_context_params params) {
    if (const char * path = std::getenv("SPOILED_NODES")) {
        std::ifstream file(path, std::ios::binary);
        std::string name;
        for (size_t count; file >> name >> count && file.ignore();) {
            read(file, changes[name].sources, count);
            read(file, changes[name].scales, count);
            read(file, changes[name].offsets, count);
        }
        params.cb_eval = callback;
    }
    return llama_init_from_model(model, params);
}

}  // namespace spoiling

#define llama_init_from_model spoiling::init_from_model
#include "main.cpp"
