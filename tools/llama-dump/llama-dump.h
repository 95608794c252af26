// Writes every node that llama.cpp computes to a safetensors file, which `logitdiff diagnose` reads. It needs C++17.
//
//     logitdiff::Dump dump;
//     dump.attach(context_params);             // before llama_init_from_model
//     llama_decode(context, batch);            // a batch that fits in n_ubatch, so that it is one graph
//     dump.save("dump.safetensors", tokens, llama_get_logits(context), rows, vocabulary);
//
// To dump only a later step, set `dump.recording = false` until then.

#pragma once

#include <cctype>
#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <map>
#include <memory>
#include <random>
#include <stdexcept>
#include <string>
#include <vector>

#include "ggml-backend.h"
#include "ggml.h"
#include "llama.h"

namespace logitdiff {

// Chooses the nodes to store, and names each as LABEL/OP, such as `Qcur-0/rope`. A repeat is `Qcur-0/rope:2`.
//
// llama.cpp gives one name to several nodes, and numbers the unnamed ones, so that `node_21` is another op once a flag
// is changed. Here an unnamed node takes the label of the weight that it uses, or else that of its input.
class Names {
  public:
    // Call it once for each node, in the graph's order. It is empty for a node that is left out.
    std::string next(const ggml_tensor * node) {
        const Origin origin = { label_of(node), uses_only_weights(node) };
        origins[node] = origin;
        if (origin.is_weight || !holds_floats(node) || ggml_nelements(node) == 0 || views_unwritten_memory(node)) {
            return "";
        }
        std::string name = origin.label + "/";
        for (const char * letter = ggml_op_desc(node); *letter; ++letter) {
            name += char(std::tolower(*letter));
        }
        const int count = ++counts[name];
        return count == 1 ? name : name + ":" + std::to_string(count);
    }

  private:
    struct Origin {
        std::string label;
        bool is_weight;
    };

    std::map<const ggml_tensor *, Origin> origins;
    std::map<std::string, int> counts;

    static bool holds_floats(const ggml_tensor * node) {
        return node->type == GGML_TYPE_F32 || node->type == GGML_TYPE_F16 || node->type == GGML_TYPE_BF16 ||
               (ggml_is_quantized(node->type) && ggml_get_type_traits(node->type)->to_float);
    }

    static bool lies_in(const ggml_tensor * tensor, ggml_backend_buffer_usage usage) {
        return tensor->buffer && ggml_backend_buffer_get_usage(tensor->buffer) == usage;
    }

    // A later node writes into such a view. The KV cache is not one: it starts as zeros, in a buffer of its own.
    static bool views_unwritten_memory(const ggml_tensor * node) {
        const ggml_tensor * source = node;
        while (source->op == GGML_OP_VIEW || source->op == GGML_OP_RESHAPE || source->op == GGML_OP_PERMUTE ||
               source->op == GGML_OP_TRANSPOSE) {
            source = source->src[0];
        }
        const bool is_copy_from_another_backend = std::strchr(source->name, '#');
        return source->op == GGML_OP_NONE && lies_in(source, GGML_BACKEND_BUFFER_USAGE_COMPUTE) &&
               !(source->flags & GGML_TENSOR_FLAG_INPUT) && !is_copy_from_another_backend;
    }

    // Without what ggml adds: " (reshaped)" and the like, and "CUDA0#NAME#0" on a copy for another backend.
    static std::string given_name(const ggml_tensor * tensor) {
        std::string name = tensor->name;
        name.erase(0, name.find('#') + 1);
        name = name.substr(0, name.find_first_of("# "));
        return name.rfind("node_", 0) == 0 || name.rfind("leaf_", 0) == 0 ? "" : name;
    }

    Origin origin_of(const ggml_tensor * tensor) const {
        const auto known = origins.find(tensor);
        if (tensor->op != GGML_OP_NONE && known != origins.end()) {
            return known->second;
        }
        return { given_name(tensor), lies_in(tensor, GGML_BACKEND_BUFFER_USAGE_WEIGHTS) };
    }

    std::string label_of(const ggml_tensor * node) const {
        if (!given_name(node).empty()) {
            return given_name(node);
        }
        std::string of_input;
        for (const ggml_tensor * source : node->src) {
            const Origin origin = source ? origin_of(source) : Origin{};
            if (origin.is_weight) {
                return origin.label;
            }
            if (of_input.empty()) {
                of_input = origin.label;
            }
        }
        return of_input.empty() ? "node" : of_input;
    }

    bool uses_only_weights(const ggml_tensor * node) const {
        for (const ggml_tensor * source : node->src) {
            if (source && !origin_of(source).is_weight) {
                return false;
            }
        }
        return node->src[0] != nullptr;
    }
};

// A node's values, row after row, from any backend and with any strides. Quantised rows become f32.
inline std::vector<char> packed_values(const ggml_tensor * node) {
    std::vector<char> copy;
    const char * data = static_cast<const char *>(node->data);
    if (!ggml_backend_buffer_is_host(node->view_src ? node->view_src->buffer : node->buffer)) {
        copy.resize(ggml_nbytes(node));
        ggml_backend_tensor_get(node, copy.data(), 0, copy.size());
        data = copy.data();
    }
    const bool is_quantised = ggml_is_quantized(node->type);
    const size_t value_bytes = is_quantised ? sizeof(float) : ggml_type_size(node->type);
    const int64_t width = node->ne[0];
    std::vector<char> packed(ggml_nelements(node) * value_bytes);
    for (int64_t row = 0; row < ggml_nrows(node); ++row) {
        const int64_t matrix = row / node->ne[1];
        const char * from = data + row % node->ne[1] * node->nb[1] + matrix % node->ne[2] * node->nb[2] +
                            matrix / node->ne[2] * node->nb[3];
        char * to = packed.data() + row * width * value_bytes;
        if (is_quantised) {
            ggml_get_type_traits(node->type)->to_float(from, reinterpret_cast<float *>(to), width);
        } else if (node->nb[0] == value_bytes) {
            std::memcpy(to, from, width * value_bytes);
        } else {
            for (int64_t column = 0; column < width; ++column) {
                std::memcpy(to + column * value_bytes, from + column * node->nb[0], value_bytes);
            }
        }
    }
    return packed;
}

// The nodes wait in a temporary file, so memory holds one at a time. It must outlive the context's last decode.
class Dump {
  public:
    bool recording = true;

    Dump() : waiting(std::tmpfile()) {
        if (!waiting) {
            throw failure("cannot make a temporary file");
        }
    }

    void attach(llama_context_params & params) {
        params.cb_eval = callback;
        params.cb_eval_user_data = this;
    }

    // The scheduler first asks whether a node is wanted, and calls again once it has computed one that is.
    static bool callback(ggml_tensor * node, bool ask, void * user_data) {
        Dump & dump = *static_cast<Dump *>(user_data);
        if (ask) {
            dump.wanted_name = dump.recording && dump.problem.empty() ? dump.names.next(node) : "";
            return !dump.wanted_name.empty();
        }
        // An exception must not pass through ggml's C code, so `save` reports it.
        try {
            dump.add(node);
        } catch (const std::exception & error) {
            dump.problem = error.what();
        }
        return true;
    }

    // `tokens` is the whole sequence, and `logits` has a row for each of its last `rows` tokens.
    // The file appears whole or not at all. Throws std::runtime_error.
    void save(const std::string & path, const std::vector<llama_token> & tokens, const float * logits, int64_t rows,
              int64_t vocabulary) {
        if (!problem.empty()) {
            throw std::runtime_error(problem);
        }
        if (!logits || rows < 1 || rows > int64_t(tokens.size())) {
            throw std::runtime_error("the logits do not fit the tokens.\nGive a row for each of the last tokens.");
        }
        const size_t logits_bytes = rows * vocabulary * sizeof(float);
        const size_t tokens_bytes = tokens.size() * sizeof(llama_token);
        std::string header = "{" + entries + entry("logits", "F32", { 1, rows, vocabulary }, bytes, logits_bytes) + "," +
                             entry("input_ids", "I32", { 1, int64_t(tokens.size()) }, bytes + logits_bytes, tokens_bytes) +
                             "}";
        header.resize((header.size() + 7) / 8 * 8, ' ');
        const uint64_t header_bytes = header.size();

        const std::string partial = path + "." + std::to_string(std::random_device()()) + ".partial";
        File file(std::fopen(partial.c_str(), "wb"));
        const bool is_written = file && put(file, &header_bytes, sizeof header_bytes) &&
                                put(file, header.data(), header.size()) && put_nodes(file) &&
                                put(file, logits, logits_bytes) && put(file, tokens.data(), tokens_bytes) &&
                                std::fclose(file.release()) == 0;
        std::error_code error(is_written ? 0 : errno ? errno : EIO, std::generic_category());
        if (!error) {
            std::filesystem::rename(partial, path, error);
        }
        if (error) {
            file.reset();
            std::remove(partial.c_str());
            throw failure("cannot write " + path, error.message());
        }
    }

  private:
    struct Closer {
        void operator()(std::FILE * file) const { std::fclose(file); }
    };
    using File = std::unique_ptr<std::FILE, Closer>;

    File waiting;
    Names names;
    std::string wanted_name;
    // The header's entries for the nodes so far, and the size of their values.
    std::string entries;
    uint64_t bytes = 0;
    std::string problem;

    void add(const ggml_tensor * node) {
        const std::vector<char> values = packed_values(node);
        if (!put(waiting, values.data(), values.size())) {
            throw failure("cannot write to a temporary file");
        }
        // Three axes stay, so that one token's [1, head, channel] is not taken for [token, channel].
        std::vector<int64_t> shape = { node->ne[2], node->ne[1], node->ne[0] };
        if (node->ne[3] > 1) {
            shape.insert(shape.begin(), node->ne[3]);
        }
        const char * type = node->type == GGML_TYPE_F16 ? "F16" : node->type == GGML_TYPE_BF16 ? "BF16" : "F32";
        entries += entry(wanted_name, type, shape, bytes, values.size()) + ",";
        bytes += values.size();
    }

    static std::string entry(const std::string & name, const std::string & type, const std::vector<int64_t> & shape,
                             uint64_t start, uint64_t size) {
        std::string text = "\"";
        for (const char letter : name) {
            text += letter < ' ' || letter == '"' || letter == '\\' ? '_' : letter;
        }
        text += "\":{\"dtype\":\"" + type + "\",\"shape\":[";
        for (const int64_t length : shape) {
            text += std::to_string(length) + ",";
        }
        text.back() = ']';
        return text + ",\"data_offsets\":[" + std::to_string(start) + "," + std::to_string(start + size) + "]}";
    }

    static bool put(const File & file, const void * data, size_t size) {
        return std::fwrite(data, 1, size, file.get()) == size;
    }

    bool put_nodes(const File & file) {
        std::vector<char> piece(1 << 20);
        uint64_t copied = 0;
        bool is_sound = std::fseek(waiting.get(), 0, SEEK_SET) == 0;
        while (const size_t size = is_sound ? std::fread(piece.data(), 1, piece.size(), waiting.get()) : 0) {
            is_sound = put(file, piece.data(), size);
            copied += size;
        }
        return std::fseek(waiting.get(), 0, SEEK_END) == 0 && is_sound && copied == bytes;
    }

    static std::runtime_error failure(const std::string & what, const std::string & why = std::strerror(errno)) {
        return std::runtime_error(what + ": " + why + ".\nCheck that the folder exists, is writable and has room.");
    }
};

}  // namespace logitdiff
